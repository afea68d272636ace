#include "cpp_ops/cpu/engine/pass.h"

namespace ortops::cpu {
namespace {

// What the two passes need that take their taps straight from the input.
template <class Real>
bool ShrinksInAnyOrder(const LineAxes<Real>& line) {
  return line.kernels.shuffles && line.stage.arithmetic == Arithmetic::kAnyOrder && line.stage.before.empty() &&
         line.x.most >= 2 && line.x.most <= kMostLookedUpTaps && line.x.counts == nullptr && line.x.spacing == 1 &&
         line.x.length >= line.kernels.lanes && line.depth.weights == nullptr && line.depth.length <= 4 &&
         std::fabs(line.x.Step()) >= kShrinkingStep;
}

// A fourth tap with a weight of 0 would turn Inf into NaN. A row of 16 pixels holds any run.
template <class Real>
bool FitsRuns(const LineAxes<Real>& line) {
  const DataType type = line.stage.in_type;
  const int64_t stride = line.geometry.x.in_stride;
  const bool is_small = !IsFloating(type) && SizeOf(type) <= 2;
  if (!is_small && (line.x.most == 3 || (type != DataType::kFloat32 && type != DataType::kFloat64))) return false;
  if (stride == 1 && line.x.length < kFewestRunOutputs) return false;
  const double step = std::fabs(line.x.Step());
  return ShrinksInAnyOrder(line) && stride <= 4 && line.depth_span <= stride && line.geometry.x.in >= 16 &&
         line.geometry.x.in * stride <= INT32_MAX &&
         step >= (stride > 2 ? kShrinkingStep : GatheredStep(line.kernels.lanes));
}

// How many rows fetching resizes for each row of the output. A look-up comes after they are mixed.
double MixedRows(const Stage& stage, const Geometry& geometry) {
  double rows = 1;
  for (const StageAxis& axis : geometry.outer) {
    if (!Mixes(axis.filter) && axis.halved < 0) continue;
    const double step = std::max(static_cast<double>(axis.in) / static_cast<double>(axis.resized), 1.0);
    const double new_rows = axis.filter > AxisFilter::kCubic ? step : std::min(step, 2.0);
    rows *= stage.arithmetic == Arithmetic::kCorners ? 2 : new_rows;  // corners share none
  }
  return rows;
}

}  // namespace

template <class Real>
int64_t CountWordVectors(const LineAxes<Real>& line) {
  const int64_t lanes = line.kernels.lanes;
  const auto size = static_cast<int64_t>(SizeOf(line.stage.in_type));
  if (size > 2 || line.geometry.x.in_stride > 2 || !HasFiniteInput(line.stage) || !ShrinksInAnyOrder(line)) return 0;
  const auto bytes_of = [&](int64_t pixels) {
    return ((pixels - 1) * line.geometry.x.in_stride + line.depth_span) * size;
  };
  const auto fits = [&](int64_t elements, int64_t bytes) {
    const int64_t later =
        DivideUp(elements - (elements % line.depth.length == 0 ? line.depth.length : 1), line.depth.length);
    int64_t gap = 0;
    for (int64_t i = later; i < line.x.length; ++i)
      gap = std::max(gap, std::abs(line.x.first[i] - line.x.first[i - later]));
    return bytes_of(gap + line.x.most) <= bytes && bytes <= bytes_of(line.geometry.x.in);
  };
  return lanes == kWordLanes && fits(lanes, 8 * lanes) ? 2 : fits(4, 16) ? 1 : 0;
}

template <class Real>
XPass ChoosePass(const LineAxes<Real>& line, int64_t word_vectors) {
  const StageAxis& depth = line.geometry.depth;
  const bool whole_pixels = IsPlain(depth) && depth.in_stride == 1;
  if (whole_pixels && IsPlain(line.geometry.x) && line.geometry.x.in_stride == depth.kept) return XPass::kNone;
  if (word_vectors > 0) return XPass::kWords;
  if (FitsRuns(line)) return XPass::kRuns;
  const bool is_uneven = line.x.counts != nullptr && line.stage.arithmetic != Arithmetic::kAnyOrder;
  const bool many_taps = line.Taps() > kMostLookedUpTaps || is_uneven || (std::is_integral_v<Real> && line.Mixes());
  // With a row in each lane, no lane is idle, if there are as many rows.
  int64_t rows = 1;
  for (const StageAxis& axis : line.geometry.outer) rows *= IsPlain(axis) ? axis.kept : axis.in;
  const int64_t lanes = line.kernels.lanes;
  const int64_t narrowest =
      many_taps ? std::min(kPixelTapCost * rows, lanes) : NarrowestPixel(lanes * 4 / int64_t{sizeof(Real)});
  if (whole_pixels && depth.kept >= narrowest) return XPass::kPixels;
  if (many_taps && !std::is_same_v<Real, double>) return XPass::kTurned;
  // Taps along two axes are no run, so a look-up would gather each, as fetching does without a copy of the row.
  const bool has_corners = line.x.most > 1 && line.depth.most > 1;
  const int64_t run = has_corners ? 1 : line.Taps();
  const double inputs = std::max(line.InputsPerPixel(), has_corners ? static_cast<double>(line.depth_span) : 0);
  const auto tapped =
      static_cast<double>(depth.kept * run * SparsestRow(line.kernels.lanes * 4 / int64_t{sizeof(Real)}));
  const auto fetched =
      static_cast<double>(line.x.length * depth.kept * line.Taps()) * MixedRows(line.stage, line.geometry);
  const bool is_dense = inputs <= tapped && fetched > kMostFetchedTaps;
  if (!many_taps && (is_dense || !line.stage.before.empty())) return XPass::kLookUp;
  return whole_pixels && depth.kept > 1 ? XPass::kPixels : XPass::kFetch;
}

template int64_t CountWordVectors(const LineAxes<float>&);
template int64_t CountWordVectors(const LineAxes<double>&);
template int64_t CountWordVectors(const LineAxes<int32_t>&);
template XPass ChoosePass(const LineAxes<float>&, int64_t);
template XPass ChoosePass(const LineAxes<double>&, int64_t);
template XPass ChoosePass(const LineAxes<int32_t>&, int64_t);

}  // namespace ortops::cpu
