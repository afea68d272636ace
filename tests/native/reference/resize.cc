// The Resize operators, one axis after another.
#include "tests/native/reference/footprint.h"
#include "tests/native/reference/reference.h"
#include "tests/native/reference/terms.h"

namespace ortops::testing {
namespace {

std::vector<Axis> ReadAxes(const Shape& in, const Array& target, const Array& coordinate_scales) {
  std::vector<Axis> axes;
  bool any_changes = false;
  for (int k = 0; k < target.Count(); ++k) {
    const auto length = static_cast<double>(in[k]);
    double scale = target.Get(k);
    double out = std::floor(target.type == DataType::kFloat32 ? static_cast<float>(length * scale) : length * scale);
    if (target.type == DataType::kInt64) {
      out = target.Get(k);
      scale = coordinate_scales.given && coordinate_scales.Get(k) > 0 ? coordinate_scales.Get(k) : out / length;
    }
    axes.push_back({in[k], static_cast<int64_t>(out), scale, out == length});
    any_changes = any_changes || out != length;
  }
  for (Axis& axis : axes) {
    if (target.type == DataType::kFloat32 && any_changes) axis.copied = false;
  }
  return axes;
}

// Under nearest, an output has one term for each pixel that it may copy. Under linear, a pixel that rounding
// could make a tap has weight 0.
std::vector<Term> FindTerms(const Case& call, const Axis& axis) {
  const std::string transformation = call.Text("coordinate_transformation_mode");
  const std::string nearest_mode = call.Text("nearest_mode");
  const auto last = static_cast<double>(axis.in - 1);
  int exponent = 0;
  const bool exact = std::frexp(axis.scale, &exponent) == 0.5 && transformation != "align_corners" &&
                     static_cast<double>(axis.out) == axis.scale * (last + 1) && axis.in + axis.out < 250'000;
  const double tie_width = nearest_mode.empty() ? 0 : 1e-6;  // ONNX Runtime's
  const double error = exact ? 0 : UnitTolerance(DataType::kFloat32) * (last + 1) / 2 + tie_width;
  std::vector<Term> terms;
  for (int64_t i = 0; i < axis.out; ++i) {
    const auto pixel = [&](double at) { return static_cast<int64_t>(std::clamp(at, 0.0, last)); };
    const double source = Source<double>(transformation, axis, i);
    if (axis.copied) {
      terms.push_back({i, i, 1});
    } else if (!nearest_mode.empty()) {
      const int64_t highest = pixel(Round(nearest_mode, source + error));
      for (int64_t k = pixel(Round(nearest_mode, source - error)); k <= highest; ++k) terms.push_back({k, i, 1});
    } else {
      for (int64_t k = pixel(source - error); k <= std::min(pixel(source + error) + 1, axis.in - 1); ++k) {
        terms.push_back({k, i, std::max(0.0, 1 - std::fabs(std::clamp(source, 0.0, last) - static_cast<double>(k)))});
      }
    }
  }
  return terms;
}

bool HasFloatCoordinates(const Case& call) { return call.Is("Resize2D") || call.Reduces(); }

// Such coordinates are part of the contract, so only the weights may be rounded, however long the axis is.
std::vector<Term> FindTermsAtFloatCoordinates(const Case& call, const Axis& axis) {
  const std::string transformation = call.Text("coordinate_transformation_mode");
  const bool cubic = call.Text("mode") == "cubic";
  const bool excludes = cubic && call.Flag("exclude_outside");
  const double a = call.Number("cubic_coeff_a");
  const double error = UnitTolerance(call.inputs[0].type) * (cubic ? 1 + std::fabs(a) : 0.5);
  const auto last = static_cast<double>(axis.in - 1);
  std::vector<Term> terms;
  for (int64_t i = 0; i < axis.out; ++i) {
    double source = axis.copied || axis.scale == 1 ? static_cast<double>(i) : Source<float>(transformation, axis, i);
    if (!cubic) source = std::clamp(source, 0.0, last);
    const size_t first = terms.size();
    double sum = 0;
    for (int k = cubic ? -1 : 0; k <= (cubic ? 2 : 1); ++k) {
      const double tap = std::floor(source) + k;
      if (excludes && (tap < 0 || tap > last)) continue;
      const double weight = cubic ? Keys(a, std::fabs(source - tap)) : 1 - std::fabs(source - tap);
      terms.push_back({static_cast<int64_t>(std::clamp(tap, 0.0, last)), i, weight, error});
      sum += weight;
    }
    for (size_t k = first; k < terms.size(); ++k) {
      terms[k].weight /= sum;
      terms[k].error /= std::fabs(sum);
    }
  }
  return terms;
}

// Forward, `image` has the axes' input lengths; backward, their output lengths.
Expected Resize(const Case& call, const std::vector<Axis>& axes, bool backward) {
  const bool nearest = call.Is("ResizeNearest");
  const std::vector<double> values = Values(call.inputs[0]);
  const auto rank = static_cast<int>(axes.size());
  const auto longest = static_cast<double>(std::max({axes[0].in, axes[1].in, axes.back().in}));
  const double weight_error = HasFloatCoordinates(call) ? 0 : UnitTolerance(call.inputs[0].type) * longest;
  const double largest = LargestFinite(values);
  const double tolerance = nearest ? 0 : weight_error * largest;
  ExpectedOutput image{call.inputs[0].shape, {}};
  for (const double value : values) {
    image.ranges.push_back(Range::Of(value));
    if (backward) image.ranges.back().Widen(tolerance);  // a sum of many gradients has the error of each
  }
  // Shrinking axes go first, so that nothing in between is larger than both ends.
  for (int step = 0; step < 2 * rank; ++step) {
    const Axis& axis = axes[step % rank];
    const int64_t from_length = backward ? axis.out : axis.in;
    const int64_t to_length = backward ? axis.in : axis.out;
    if ((to_length < from_length) != (step < rank)) continue;
    const auto dimension = image.shape.begin() + step % rank + (call.Flag("channels_last") ? 1 : 2);
    const int64_t outer = Product({image.shape.begin(), dimension});
    const int64_t inner = Product({dimension + 1, image.shape.end()});
    *dimension = to_length;
    std::vector<Range> next(Product(image.shape), nearest ? Range::Nothing() : Range{});
    const std::vector<Term> terms =
        HasFloatCoordinates(call) ? FindTermsAtFloatCoordinates(call, axis) : FindTerms(call, axis);
    for (int64_t o = 0; o < outer; ++o) {
      for (const Term& term : terms) {
        const Range* from = &image.ranges[(o * from_length + (backward ? term.out : term.in)) * inner];
        Range* to = &next[(o * to_length + (backward ? term.in : term.out)) * inner];
        for (int64_t i = 0; i < inner; ++i) {
          nearest ? to[i].Include(from[i]) : to[i].Add(term.weight, from[i], weight_error + term.error);
          to[i].Widen(term.error * largest);
        }
      }
    }
    image.ranges = std::move(next);
  }
  for (Range& range : image.ranges) range.Widen(tolerance);
  return {std::move(image)};
}

}  // namespace

Expected ResizeReference(const Case& call) {
  const ImageView in(call.inputs[0].shape, call.Flag("channels_last"));
  const Array coordinate_scales = call.Is("ResizeTrilinear") ? call.inputs[2] : Array{};
  return Resize(call, ReadAxes(in.spatial, call.inputs[1], coordinate_scales), false);
}

Expected ResizeGradReference(const Case& call) {
  const std::vector<double> size = Values(call.inputs[1]);
  return Resize(call, ReadAxes({size.begin(), size.end()}, call.inputs[2], call.inputs[3]), true);
}

}  // namespace ortops::testing
