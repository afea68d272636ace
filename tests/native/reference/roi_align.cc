// RoiAlign. A bin's samples form a lattice, so each pixel's weight is a product over the axes.
#include <map>

#include "tests/native/reference/reference.h"

namespace ortops::testing {
namespace {

// Rounding may put a sample on either side of -1 or of the length. Its weight is then doubtful.
struct Weight {
  double sure = 0, doubtful = 0;
};

// A bin along one axis.
struct Bin {
  std::map<int64_t, Weight> weights;  // by pixel; 0 for one that only rounding could make a tap
  double error = 0;                   // of the samples' places, in pixels
  bool lost = false;                  // rounding could put them anywhere
};

Bin FindBin(double start, double size, double count, double error, int64_t length) {
  const auto end = static_cast<double>(length);
  const bool outside = std::max(start, start + size) + error < -1 || std::min(start, start + size) - error > end;
  if (outside || !std::isfinite(start + size) || !(count >= 1 && count <= 0x1p24)) return {};
  if (!(error < 0.25)) return {{}, 0, true};
  Bin bin{{}, error};
  const double step = size / count;
  const auto pixel = [&](double x) { return static_cast<int64_t>(std::clamp(x, 0.0, end - 1)); };
  const auto index_at = [&](double x) { return static_cast<int64_t>(std::clamp((x - start) / step, 0.0, count)); };
  const bool skips = step > 0.5;  // over the millions of samples that can lie outside
  const int64_t stop = skips ? index_at(end + 2 + step) : static_cast<int64_t>(count);
  for (int64_t i = skips ? index_at(-2) : 0; i < stop; ++i) {
    const double x = start + (static_cast<double>(i) + 0.5) * step;
    if (x + error < -1 || x - error > end) continue;
    const bool sure = x - error >= -1 && x + error <= end;
    for (int64_t k = pixel(x - error); k <= std::min(pixel(x + error) + 1, length - 1); ++k) {
      const double weight = std::max(0.0, 1 - std::fabs(std::clamp(x, 0.0, end - 1) - static_cast<double>(k)));
      (sure ? bin.weights[k].sure : bin.weights[k].doubtful) += weight / count;
    }
  }
  return bin;
}

// The number of samples jumps with a bin's size, so that size is rounded as in ONNX's own arithmetic.
template <class Real>
std::vector<Bin> FindBins(const Case& call, double first, double second, int64_t bins, int64_t length) {
  const bool shifted = call.Text("coordinate_transformation_mode") == "half_pixel";
  const auto scale = static_cast<Real>(call.Number("spatial_scale"));
  const auto place = [&](double corner) { return static_cast<Real>(corner) * scale - (shifted ? Real{0.5} : Real{0}); };
  const Real start = place(first);
  Real extent = place(second) - start;
  if (!shifted && extent < 1) extent = 1;
  const double size = extent / static_cast<Real>(bins);
  const int64_t ratio = call.Integer("sampling_ratio");
  std::vector<Bin> found;
  for (int64_t i = 0; i < bins; ++i) {
    const double before = static_cast<double>(i) * size;
    const double error =
        UnitTolerance(call.inputs[0].type) / 2 * (std::fabs(start) + std::fabs(before) + std::fabs(size));
    found.push_back(
        FindBin(start + before, size, ratio > 0 ? static_cast<double>(ratio) : std::ceil(size), error, length));
  }
  return found;
}

Range Average(const Bin& rows, const Bin& columns, const double* plane, int64_t width, double largest,
              double rounding) {
  const auto is_empty = [](const Bin& bin) { return !bin.lost && bin.weights.empty(); };
  if (is_empty(rows) || is_empty(columns)) return {};
  if (rows.lost || columns.lost) return {-largest * (1 + rounding), largest * (1 + rounding), true};
  const double error = rows.error + columns.error;
  Range sum;
  for (const auto& [y, row] : rows.weights) {
    for (const auto& [x, column] : columns.weights) {
      Range value = Range::Of(plane[y * width + x]);
      const double sure = row.sure * column.sure;
      sum.Add(sure, value, error + rounding);
      value.Include({});
      sum.Add((row.sure + row.doubtful) * (column.sure + column.doubtful) - sure, value);
    }
  }
  const auto taps = static_cast<double>(rows.weights.size() + columns.weights.size());
  sum.Widen((2 * error + rounding * std::sqrt(taps)) * largest);
  return sum;
}

}  // namespace

Expected RoiAlignReference(const Case& call) {
  const ImageView in(call.inputs[0].shape, false);
  const std::vector<double> values = Values(call.inputs[0]);
  const double largest = LargestFinite(values);
  const Array& rois = call.inputs[1];
  const Shape shape = {rois.shape[0], in.channels, call.Integer("output_height"), call.Integer("output_width")};
  const auto find_bins = rois.type == DataType::kFloat64 ? FindBins<double> : FindBins<float>;
  std::vector<Range> ranges;
  for (int64_t r = 0; r < shape[0]; ++r) {
    const std::vector<Bin> columns = find_bins(call, rois.Get(4 * r), rois.Get(4 * r + 2), shape[3], in.Length(0));
    const std::vector<Bin> rows = find_bins(call, rois.Get(4 * r + 1), rois.Get(4 * r + 3), shape[2], in.Length(1));
    for (int64_t c = 0; c < in.channels; ++c) {
      const double* plane = &values[in.At(static_cast<int64_t>(call.inputs[2].Get(r)), c, 0)];
      for (const Bin& row : rows) {
        for (const Bin& column : columns) {
          ranges.push_back(Average(row, column, plane, in.Length(0), largest, UnitTolerance(rois.type)));
        }
      }
    }
  }
  return {{shape, std::move(ranges)}};
}

}  // namespace ortops::testing
