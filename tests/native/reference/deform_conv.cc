// DeformConv. A tap's place is one addition in the arithmetic's type, so it is exact here and only the sums round.
#include "tests/native/reference/reference.h"

namespace ortops::testing {
namespace {

struct Sum {
  double value = 0, magnitude = 0;
};

Sum Sample(const double* plane, const Shape& size, const double (&place)[2]) {
  Sum sum;
  for (int k = 0; k < 2; ++k) {
    if (!(place[k] > -1 && place[k] < static_cast<double>(size[k]))) return sum;
  }
  for (const double y : {std::floor(place[0]), std::floor(place[0]) + 1}) {
    for (const double x : {std::floor(place[1]), std::floor(place[1]) + 1}) {
      if (y < 0 || x < 0 || y >= static_cast<double>(size[0]) || x >= static_cast<double>(size[1])) continue;
      const double pixel = plane[static_cast<int64_t>(y) * size[1] + static_cast<int64_t>(x)];
      sum.value += (1 - std::fabs(place[0] - y)) * (1 - std::fabs(place[1] - x)) * pixel;
      sum.magnitude += std::fabs(pixel);
    }
  }
  return sum;
}

// The samples of one output point, in the order of the weights.
std::vector<Sum> SampleTaps(const Case& call, const std::vector<double>& pixels, int64_t n, int64_t point) {
  const ImageView in(call.inputs[0].shape, false);
  const Array& offsets = call.inputs[2];
  const Array& mask = call.inputs[4];
  const ImageView out(offsets.shape, false);
  const Shape kernel = call.Integers("kernel_shape");
  const Shape strides = call.Integers("strides");
  const Shape dilations = call.Integers("dilations");
  const Shape pads = call.Integers("pads");
  const int64_t offset_groups = call.Integer("offset_group");
  const int64_t taps = Product(kernel);
  std::vector<Sum> samples;
  for (int64_t row = 0; row < in.channels * taps; ++row) {
    const int64_t moved = (n * offset_groups + row / taps * offset_groups / in.channels) * taps + row % taps;
    const int64_t tap[] = {row % taps / kernel[1], row % kernel[1]};
    double place[2];
    for (int k = 0; k < 2; ++k) {
      const int64_t undeformed = out.Index(point, 1 - k) * strides[k] + tap[k] * dilations[k] - pads[k];
      place[k] = static_cast<double>(undeformed) + offsets.Get((2 * moved + k) * out.pixels + point);
      if (offsets.type != DataType::kFloat64) place[k] = static_cast<float>(place[k]);
    }
    const Sum sample = Sample(&pixels[in.At(n, row / taps, 0)], in.spatial, place);
    const double factor = mask.given ? mask.Get(moved * out.pixels + point) : 1;
    samples.push_back({sample.value * factor, sample.magnitude * std::fabs(factor)});
  }
  return samples;
}

}  // namespace

Expected DeformConvReference(const Case& call) {
  const std::vector<double> pixels = Values(call.inputs[0]);
  const std::vector<double> weights = Values(call.inputs[1]);
  Shape shape = call.inputs[2].shape;
  shape[1] = call.inputs[1].shape[0];
  const ImageView out(shape, false);
  const int64_t depth = call.inputs[1].Count() / out.channels;
  const int64_t group_features = out.channels / call.Integer("group");
  std::vector<Range> ranges(Product(shape));
  for (int64_t n = 0; n < out.batch; ++n) {
    for (int64_t point = 0; point < out.pixels; ++point) {
      const std::vector<Sum> samples = SampleTaps(call, pixels, n, point);
      for (int64_t m = 0; m < out.channels; ++m) {
        const double bias = call.inputs[3].given ? call.inputs[3].Get(m) : 0;
        Sum sum{bias, std::fabs(bias)};
        for (int64_t k = 0; k < depth; ++k) {
          const Sum& sample = samples[m / group_features * depth + k];
          sum.value += weights[m * depth + k] * sample.value;
          sum.magnitude += std::fabs(weights[m * depth + k]) * sample.magnitude;
        }
        Range& range = ranges[out.At(n, m, point)] = Range::Of(sum.value);
        if (std::isfinite(sum.value)) range.Widen(UnitTolerance(call.inputs[0].type) * sum.magnitude);
      }
    }
  }
  return {{shape, std::move(ranges)}};
}

}  // namespace ortops::testing
