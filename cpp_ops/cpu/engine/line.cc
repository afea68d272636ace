#include "cpp_ops/cpu/engine/line.h"

#include <cmath>

namespace ortops::cpu {
namespace {

// An output with fewer taps repeats its last and shares out that weight, because one of 0 would turn Inf into NaN.
template <class Real>
Real SharedWeight(const AxisTaps<Real>& taps, int64_t output, int64_t k) {
  const bool is_repeated = taps.counts != nullptr && k + 1 == taps.counts[output];
  return is_repeated ? taps.Weight(output, k) / static_cast<Real>(taps.most - k) : taps.Weight(output, k);
}

}  // namespace

template <class Real>
Line<Real>::Line(const Stage& stage, const Geometry& geometry, const RowKernels& kernels, Workspace& workspace)
    : stage_(stage),
      geometry_(geometry),
      kernels_(kernels),
      workspace_(workspace),
      x_(MakeTaps<Real>(stage, geometry.x, workspace)),
      depth_(MakeTaps<Real>(stage, geometry.depth, workspace)),
      depth_span_((depth_.Span(0, depth_.length).second - 1) * geometry.depth.in_stride + 1) {
  if (HasFiniteInput(stage)) EvenOut(x_);
  word_vectors_ = CountWordVectors();
  pass_ = Choose();
}

template <class Real>
double Line<Real>::InputsPerPixel() const {
  if (x_.length == 1) return static_cast<double>((x_.End(0) - x_.Low(0) - 1) * geometry_.x.in_stride + depth_span_);
  return std::fabs(x_.Step()) * static_cast<double>(geometry_.x.in_stride);
}

template <class Real>
bool Line<Real>::WantsPlanes() const {
  return depth_.length > 1 && geometry_.x.out_stride == 1 && geometry_.channels != Channels::kPlanes && !stage_.softmax;
}

// What the two passes need that take their taps straight from the input.
template <class Real>
bool Line<Real>::ShrinksInAnyOrder() const {
  return kernels_.shuffles && stage_.arithmetic == Arithmetic::kAnyOrder && stage_.before.empty() && x_.most >= 2 &&
         x_.most <= kMostLookedUpTaps && x_.counts == nullptr && x_.spacing == 1 && x_.length >= kernels_.lanes &&
         depth_.weights == nullptr && depth_.length <= 4 && std::fabs(x_.Step()) >= kShrinkingStep;
}

// As RowKernels::words takes it, or 0 if that pass does not serve.
template <class Real>
int64_t Line<Real>::CountWordVectors() const {
  const int64_t lanes = kernels_.lanes;
  const auto size = static_cast<int64_t>(SizeOf(stage_.in_type));
  if (size > 2 || geometry_.x.in_stride > 2 || !HasFiniteInput(stage_) || !ShrinksInAnyOrder()) return 0;
  const auto bytes_of = [&](int64_t pixels) { return ((pixels - 1) * geometry_.x.in_stride + depth_span_) * size; };
  const auto fits = [&](int64_t elements, int64_t bytes) {
    const int64_t later = DivideUp(elements - (elements % depth_.length == 0 ? depth_.length : 1), depth_.length);
    int64_t gap = 0;
    for (int64_t i = later; i < x_.length; ++i) gap = std::max(gap, std::abs(x_.first[i] - x_.first[i - later]));
    return bytes_of(gap + x_.most) <= bytes && bytes <= bytes_of(geometry_.x.in);
  };
  return lanes == kWordLanes && fits(lanes, 8 * lanes) ? 2 : fits(4, 16) ? 1 : 0;
}

// The loads may start before the piece, but stay inside the row.
template <class Real>
void Line<Real>::ListWords(Piece<Real>& piece) {
  ElementTaps<Real>& table = piece.elements;
  const auto size = static_cast<int64_t>(SizeOf(stage_.in_type));
  const int64_t lanes = word_vectors_ > 1 ? kernels_.lanes : 4;  // that share a load
  const int64_t last = std::max(piece.span - word_vectors_ * 4 * lanes / size, -piece.in_offset);
  table.bases = workspace_.Take<int32_t>(table.stride);
  for (int64_t i = 0; i < table.stride; i += lanes) {
    const int64_t base = std::min<int64_t>(*std::min_element(table.indices + i, table.indices + i + lanes), last);
    std::fill_n(table.bases + i, lanes, static_cast<int32_t>(base * size));
  }
}

// A fourth tap with a weight of 0 would turn Inf into NaN. A row of 16 pixels holds any run.
template <class Real>
bool Line<Real>::FitsRuns() const {
  const DataType type = stage_.in_type;
  const int64_t stride = geometry_.x.in_stride;
  const bool is_small = !IsFloating(type) && SizeOf(type) <= 2;
  if (!is_small && (x_.most == 3 || (type != DataType::kFloat32 && type != DataType::kFloat64))) return false;
  const double step = std::fabs(x_.Step());
  return ShrinksInAnyOrder() && stride <= 4 && depth_span_ <= stride && geometry_.x.in >= 16 &&
         geometry_.x.in * stride <= INT32_MAX && step >= (stride > 2 ? kShrinkingStep : GatheredStep(kernels_.lanes));
}

template <class Real>
void Line<Real>::ListRuns(Piece<Real>& piece, int64_t first_input, const int64_t* channels) {
  const AxisTaps<Real> x = x_;
  const auto size = static_cast<int64_t>(SizeOf(stage_.in_type));
  const int64_t lanes = kernels_.lanes * 4 / int64_t{sizeof(Real)};
  const int64_t stride = geometry_.x.in_stride;
  const int64_t taps = x.most == 2 ? 2 : 4;
  const int64_t padded = DivideUp(piece.pixels, lanes) * lanes;
  auto* starts = workspace_.Take<int32_t>(padded);
  auto* weights = workspace_.Take<Real>(padded * taps);
  const int64_t last = (x.last * stride + depth_span_ - RunBytes(taps * stride * size) / size) / stride;
  const auto is_edge = [&](int64_t i) { return x.first[piece.first + i] < 0 || x.first[piece.first + i] > last; };
  int64_t edge_count = 0;
  for (int64_t first = 0; first < padded; first += lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t i = piece.first + std::min(first + lane, piece.pixels - 1);
      starts[first + lane] = static_cast<int32_t>((std::clamp<int64_t>(x.first[i], 0, last) - first_input) * stride);
      for (int64_t k = 0; k < taps; ++k)
        weights[first * taps + k * lanes + lane] = k < x.most ? x.weights[i * x.most + k] : 0;
    }
  }
  for (int64_t i = 0; i < piece.pixels; ++i) edge_count += is_edge(i) ? 1 : 0;
  auto* edges = workspace_.Take<int64_t>(edge_count);
  for (int64_t i = 0, listed = 0; listed < edge_count; ++i) {
    if (is_edge(i)) edges[listed++] = i;
  }
  // Pixels with cache lines of their own keep the memory busy alone.
  const double apart = InputsPerPixel() * static_cast<double>(size);
  const bool prefetches = stage_.in_elements * size > kCachedBytes && apart <= kCacheLine;
  const auto prefetched = static_cast<int64_t>(prefetches ? apart * static_cast<double>(lanes) : 0);
  piece.runs = {x,        piece.first,  piece.pixels, first_input, stride,  taps,  depth_.length,
                channels, PlanePitch(), prefetched,   starts,      weights, edges, edge_count};
}

// The window moves on when the next pixel's taps leave it, and keeps what it has of them.
template <class Real>
void Line<Real>::ListTurns(Piece<Real>& piece, int64_t first_input, const int64_t* channels) {
  const int64_t stride = geometry_.x.in_stride;
  const int64_t block = 4 * kernels_.lanes;  // the most columns that are turned together
  const int64_t columns =
      std::min(std::max(kTurnedColumns, 3 * ((x_.most - 1) * stride + depth_span_) + block), piece.span);
  const int64_t group = TurnedGroup(std::is_integral_v<Real>, kernels_.lanes);
  std::vector<TurnedRun>& runs = piece.turned_runs;
  runs.reserve(DivideUp(piece.pixels, group) + 2 * piece.span / columns);
  int64_t begin = 0;  // of the columns in the window
  int64_t end = 0;
  for (int64_t x = piece.first; x < piece.first + piece.pixels; ++x) {
    const int64_t low = (x_.first[x] - first_input) * stride;
    const int64_t high = low + (x_.Count(x) - 1) * stride + depth_span_;
    if (low < begin || high > end) {
      const int64_t start = low < begin ? std::max<int64_t>(high - columns, 0) : low;
      const int64_t kept = low < begin ? 0 : std::max<int64_t>(end - low, 0);
      const int64_t room = columns - kept;
      const int64_t left = piece.span - start - kept;
      const int64_t added = left <= room ? left : low < begin ? room : room - room % block;
      runs.push_back({x, x, start, start - begin, kept, added});
      begin = start, end = start + kept + added;
    } else if ((x - piece.first) % group == 0) {
      runs.push_back({x, x, begin, 0, 0, 0});
    }
    ++runs.back().end;
  }
  const int64_t pitch = MakesPlanes() ? PlanePitch() : 0;
  piece.turned = {x_,         piece.first, piece.pixels,  first_input,
                  piece.span, stride,      depth_.length, channels,
                  pitch,      columns,     runs.data(),   runs.data() + runs.size()};
}

template <class Real>
XPass Line<Real>::Choose() const {
  const StageAxis& depth = geometry_.depth;
  const bool whole_pixels = IsPlain(depth) && depth.in_stride == 1;
  if (whole_pixels && IsPlain(geometry_.x) && geometry_.x.in_stride == depth.kept) return XPass::kNone;
  if (word_vectors_ > 0) return XPass::kWords;
  if (FitsRuns()) return XPass::kRuns;
  const bool is_uneven = x_.counts != nullptr && stage_.arithmetic != Arithmetic::kAnyOrder;
  const bool many_taps = Taps() > kMostLookedUpTaps || is_uneven || (std::is_integral_v<Real> && Mixes());
  // With a row in each lane, no lane is idle.
  const int64_t narrowest = many_taps ? kernels_.lanes : NarrowestPixel(kernels_.lanes * 4 / int64_t{sizeof(Real)});
  if (whole_pixels && depth.kept >= narrowest) return XPass::kPixels;
  if (many_taps && !std::is_same_v<Real, double>) return XPass::kTurned;
  const auto tapped =
      static_cast<double>(depth.kept * Taps() * SparsestRow(kernels_.lanes * 4 / int64_t{sizeof(Real)}));
  const bool is_dense = InputsPerPixel() <= tapped && x_.length * depth.kept * Taps() > kMostFetchedTaps;
  if (!many_taps && (is_dense || !stage_.before.empty())) return XPass::kLookUp;
  return whole_pixels && depth.kept > 1 ? XPass::kPixels : XPass::kFetch;
}

template <class Real>
void Line<Real>::ListPixels(Piece<Real>& piece, int64_t first_input) {
  RowList<Real> list(piece.pixels, x_.most, false, workspace_);
  const int64_t stride = geometry_.x.in_stride;
  // As from a ring that starts at the piece's first input, and never wraps.
  list.ListWrites({x_, 0, 0, Turn::kShared, INT64_MAX, stride}, piece.first, piece.first + piece.pixels,
                  {first_input, 0});
  piece.pixel_taps = list.Taps();
}

template <class Real>
void Line<Real>::ListElements(Piece<Real>& piece, int64_t first_input) {
  const AxisTaps<Real> x = x_;
  const AxisTaps<Real> depth = depth_;
  const int64_t length = piece.pixels * depth.length;
  const int64_t stride = DivideUp(length, kernels_.lanes) * kernels_.lanes;
  const int64_t x_stride = geometry_.x.in_stride;
  ElementTaps<Real>& table = piece.elements = {length,
                                               stride,
                                               Taps(),
                                               workspace_.Take<int32_t>(Taps() * stride),
                                               Mixes() ? workspace_.Take<Real>(Taps() * stride) : nullptr,
                                               nullptr,
                                               nullptr};
  for (int64_t tap = 0; tap < Taps(); ++tap) {
    const int64_t k = tap / depth.most;
    int32_t* indices = table.indices + tap * stride;
    Real* weights = Mixes() ? table.weights + tap * stride : nullptr;
    for (int64_t c = 0; c < depth.length; ++c) {
      const int64_t inner = std::min(tap % depth.most, depth.Count(c) - 1);
      const int64_t offset = depth.Tap(c, inner) * geometry_.depth.in_stride - first_input * x_stride;
      const Real weight = SharedWeight(depth, c, inner);
      const auto list = [&](const AxisTaps<Real>& taps) {
        for (int64_t i = piece.first, at = c; at < length; ++i, at += depth.length) {
          const int64_t own = taps.counts != nullptr ? std::min(k, taps.counts[i] - 1) : k;
          indices[at] = static_cast<int32_t>(taps.Tap(i, own) * x_stride + offset);
          if (weights != nullptr) weights[at] = weight * SharedWeight(taps, i, own);
        }
      };
      // The usual table gets a copy of the loop without its tests.
      const bool is_usual = x.counts == nullptr && x.first != nullptr && x.weights != nullptr && weights != nullptr;
      is_usual ? list({x.length, x.most, x.last, x.spacing, x.first, nullptr, x.weights}) : list(x);
    }
    std::fill(indices + length, indices + stride, indices[length - 1]);
    if (weights != nullptr) std::fill(weights + length, weights + stride, 0);
  }
  if (pass_ != XPass::kLookUp) return;
  const int64_t vectors = Taps() * stride / (kernels_.lanes * 4 / int64_t{sizeof(Real)});
  table.bases = workspace_.Take<int32_t>(vectors);
  table.reaches = workspace_.Take<uint8_t>(vectors);
  kernels_.Of<Real>().classify(table);
}

template <class Real>
void Line<Real>::Cut(int64_t elements, int64_t fewest_pixels, int64_t span) {
  const int64_t lanes = kernels_.lanes;
  const int64_t stride = geometry_.x.in_stride;
  const double fitting = std::min(static_cast<double>(span) / std::max(InputsPerPixel(), 1.0), 0x1p30);
  const int64_t most =
      std::clamp<int64_t>(static_cast<int64_t>(fitting), 1, std::max(elements / depth_.length, fewest_pixels));
  int64_t pixels = DivideUp(x_.length, DivideUp(x_.length, most));
  if (pixels > 2 * lanes) pixels = DivideUp(pixels, lanes) * lanes;
  const int64_t listed = pass_ == XPass::kTurned || pass_ == XPass::kRuns ? depth_.length : 0;
  auto* channels = workspace_.Take<int64_t>(listed);
  for (int64_t c = 0; c < listed; ++c) channels[c] = depth_.Low(c) * geometry_.depth.in_stride;

  pieces_.reserve(DivideUp(x_.length, pixels));
  for (int64_t first = 0; first < x_.length; first += pixels) {
    Piece<Real>& piece = pieces_.emplace_back();
    piece.first = first;
    piece.pixels = std::min(pixels, x_.length - first);
    const auto [low, end] = x_.Span(first, first + piece.pixels);
    piece.in_offset = low * stride;
    piece.span = (end - 1 - low) * stride + depth_span_;
    most_span_ = std::max(most_span_, piece.span);
    if (x_.first == nullptr && first > 0 && piece.pixels == pixels) {  // its tables are the first's
      piece = pieces_[0];
      piece.first = first;
      piece.in_offset = low * stride;
    } else if (pass_ == XPass::kPixels) {
      ListPixels(piece, low);
    } else if (pass_ == XPass::kTurned) {
      ListTurns(piece, low, channels);
    } else if (pass_ == XPass::kRuns) {
      ListRuns(piece, low, channels);
    } else if (pass_ != XPass::kNone) {
      Require(piece.span <= INT32_MAX, "the taps of one pixel lie 2^31 elements or more apart");
      ListElements(piece, low);
      if (pass_ == XPass::kWords) ListWords(piece);
    }
  }
}

template class Line<float>;
template class Line<double>;
template class Line<int32_t>;

}  // namespace ortops::cpu
