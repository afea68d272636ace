#include "tests/native/reference/position.h"

#include <cmath>
#include <functional>

#include "tests/native/reference/range.h"

namespace ortops::testing {
namespace {

using Locator = std::function<Position(int64_t n, int64_t point, int k)>;

struct Sum {
  double value = 0, magnitude = 0;

  // A normalized base is itself a difference, so its rounding error does not shrink near 0.
  void Add(double factor, double base = 1) {
    value += factor * base;
    magnitude += std::fabs(factor) * std::max(std::fabs(base), 1.0);
  }
};

// PyTorch's pixel coordinate at the grid's precision, if fusing its multiply-add makes no difference; else NaN.
template <class Real>
double TorchPixel(double coordinate, int64_t length, bool align_corners) {
  const Real shifted = static_cast<Real>(coordinate) + 1;
  const Real scale = static_cast<Real>(align_corners ? length - 1 : length) / 2;
  const Real after = align_corners ? 0 : -0.5;
  const Real pixel = shifted * scale + after;
  return pixel == std::fma(shifted, scale, after) ? pixel : std::nan("");
}

Locator GridLocator(const Case& call, const ImageView& in) {
  const Array& grid = call.inputs[call.Is("GridSampleGrad") ? 2 : 1];
  const auto torch_pixel =
      HasDoubleCoordinates(call, call.inputs[0].type, grid.type) ? TorchPixel<double> : TorchPixel<float>;
  return [&grid, &in, torch_pixel, units = UnitSystem(call), view = ImageView(grid.shape, !call.Flag("planar_grid")),
          align_corners = call.Flag("align_corners"), nearest = call.Text("mode") == "nearest",
          reflects = call.Text("padding_mode") == "reflection"](int64_t n, int64_t point, int k) {
    const double coordinate = grid.Get(view.At(n, k, point));
    const Position position = PositionOf(units, coordinate, std::fabs(coordinate), in.Length(k));
    const double x = torch_pixel(coordinate, in.Length(k), align_corners);
    const bool few_bits = std::fabs(x) < 0x1p16 && std::floor(x * 64) == x * 64;  // so reflecting it is exact
    const bool exact = nearest ? few_bits || (!reflects && std::fabs(x) < 0x1p22) : few_bits && x == position.x;
    return exact ? Position{x, position.magnitude, true} : position;
  };
}

Locator FieldLocator(const Case& call, const ImageView& in, const ImageView& out) {
  const Array& field = call.inputs[1];
  const std::vector<double> coefficients =
      call.inputs[2].given ? Values(call.inputs[2]) : std::vector<double>{1, 1, 0, 1, 1, 0, 1, 1, 0};
  return [&field, &in, &out, coefficients, units = UnitSystem(call),
          view = ImageView(field.shape, !call.Flag("planar_grid")), displacement = call.Flag("displacement"),
          reversed = call.Flag("reverse_components")](int64_t n, int64_t point, int k) {
    const double* row = &coefficients[size_t{3} * k];
    Sum sum;
    sum.Add(row[0] * field.Get(view.At(n, reversed ? in.Rank() - 1 - k : k, point)));
    if (displacement) sum.Add(row[1], units.Base(out.Index(point, k), out.Length(k)));
    sum.Add(row[2]);
    return PositionOf(units, sum.value, sum.magnitude, in.Length(k));
  };
}

// Without offsets, `points` holds each point.
Locator WindowLocator(const Case& call, const Array& points, const Array& offsets, const ImageView& in,
                      const ImageView& out) {
  return [&points, &offsets, &in, &out, units = UnitSystem(call)](int64_t n, int64_t point, int k) {
    const int64_t at = n % points.shape[0] * out.pixels + point;
    Sum sum;
    sum.Add(points.Get((offsets.given ? at / out.Length(0) : at) * in.Rank() + k));
    if (offsets.given) sum.Add(offsets.Get(out.Index(point, 0) * in.Rank() + k));
    return PositionOf(units, sum.value, sum.magnitude, in.Length(k));
  };
}

Locator MatrixLocator(const Case& call, const ImageView& in, const ImageView& out) {
  const Shape& shape = call.inputs[1].shape;
  const double guard = std::get<float>(call.attributes.at("divisor_guard"));
  return [&shape, &in, &out, guard, matrix = Values(call.inputs[1]), units = UnitSystem(call),
          zeros = call.Text("padding_mode") == "zeros"](int64_t n, int64_t point, int k) {
    const int rank = in.Rank();
    const auto product = [&](int row) {
      const double* entries = &matrix[((shape[0] == 1 ? 0 : n) * shape[1] + row) * shape[2]];
      Sum sum{0, 1e-30};  // for what underflows
      for (int j = 0; j < rank; ++j) sum.Add(entries[j], units.Base(out.Index(point, j), out.Length(j)));
      sum.Add(entries[rank]);
      return sum;
    };
    const Position anywhere{0, kInfinity};
    Sum sum = product(k);
    // Whether terms that overflow give NaN or Inf depends on their order. Only zero padding hides that.
    if (!(sum.magnitude < 1e30) && (!zeros || std::isfinite(sum.value))) return anywhere;
    if (shape[1] > rank) {
      const Sum divisor = product(rank);
      const double size = std::fabs(divisor.value);
      if (!(divisor.magnitude < 1e30) || std::fabs(size - guard) < 1e-5 * divisor.magnitude) return anywhere;
      if (size > guard) {
        sum.value /= divisor.value;
        sum.magnitude = (sum.magnitude + std::fabs(sum.value) * divisor.magnitude) / size;
      }
    }
    return PositionOf(units, sum.value, sum.magnitude, in.Length(k));
  };
}

}  // namespace

bool HasDoubleCoordinates(const Node& node, DataType image, DataType coordinates) {
  return coordinates == DataType::kFloat64 || (image == DataType::kFloat64 && node.Text("mode") != "nearest");
}

Position PositionOf(const UnitSystem& units, double coordinate, double magnitude, int64_t length) {
  if (std::isnan(coordinate)) return {-kInfinity, 0, true};
  if (std::isinf(coordinate) && std::isinf(magnitude)) return {coordinate, 0, true};
  const double scale = units.PixelsPerUnit(length);
  // The cap keeps a huge coordinate finite, and so apart from an infinite one.
  const auto capped = [](double value) { return std::clamp(value, -1e300, 1e300); };
  return {units.ToPixel(capped(coordinate), length), capped(magnitude) * scale + (units.InPixels() ? 0 : scale)};
}

std::vector<Point> FindPoints(const Case& call, const ImageView& in, const ImageView& out) {
  const Locator locate = call.Is("MatrixWarp")         ? MatrixLocator(call, in, out)
                         : call.Is("FieldWarp")        ? FieldLocator(call, in, out)
                         : call.Is("WindowSample")     ? WindowLocator(call, call.inputs[1], call.inputs[2], in, out)
                         : call.Is("LocalCorrelation") ? WindowLocator(call, call.inputs[2], call.inputs[3], in, out)
                                                       : GridLocator(call, in);
  std::vector<Point> points(out.batch * out.pixels);
  for (int64_t i = 0; i < out.batch * out.pixels; ++i) {
    for (int k = 0; k < in.Rank(); ++k) points[i][k] = locate(i / out.pixels, i % out.pixels, k);
  }
  return points;
}

}  // namespace ortops::testing
