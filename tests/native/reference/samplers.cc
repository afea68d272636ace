#include <numeric>
#include <tuple>

#include "tests/native/reference/footprint.h"
#include "tests/native/reference/reference.h"

namespace ortops::testing {
namespace {

struct Pixels {
  explicit Pixels(const Array& array)
      : values(Values(array)),
        largest(LargestFinite(values)),
        non_finite(!std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); })) {}

  Range Sample(const Footprint& footprint, int64_t first, int64_t stride) const {
    if (footprint.lost) return {-kLargestGain * largest, kLargestGain * largest, non_finite};
    return SamplingRules::Sample(footprint, &values[first], stride, largest);
  }

  std::vector<double> values;
  double largest;
  bool non_finite;
};

int64_t OutputBatch(const Array& image, const Array& coordinates) {
  return image.shape[0] == 1 ? coordinates.shape[0] : image.shape[0];
}

Shape OutputSize(const Case& call) {
  if (call.Is("WindowSample")) return {call.inputs[1].shape[1], call.inputs[2].shape[0]};
  if (!call.Is("MatrixWarp")) return ImageView(call.inputs[1].shape, !call.Flag("planar_grid")).spatial;
  const std::vector<double> size = Values(call.inputs[2]);
  return {size.begin(), size.end()};
}

// What one point adds to one channel of dX.
void Scatter(const Footprint& footprint, bool nearest, double gradient, Range* pixels, int64_t stride) {
  const bool tie = nearest && footprint.readings.size() > 1;
  const double size = std::isfinite(gradient) ? std::fabs(gradient) : 0;
  for (const std::vector<Tap>& taps : footprint.readings) {
    for (const Tap& tap : taps) {
      Range term = Range::Of(gradient);
      const bool certain = !tie && &taps == footprint.readings.data();
      if (!certain) term.Include({});
      Range& pixel = pixels[tap.pixel * stride];
      pixel.Add(certain || tie ? tap.weight : 0, term, footprint.tolerance);
      pixel.Widen(footprint.tolerance * size);
    }
  }
}

}  // namespace

Expected SampleReference(const Case& call) {
  const Pixels image(call.inputs[0]);
  const ImageView in(call.inputs[0].shape, call.Flag("channels_last"));
  const Shape shape =
      ImageShapeOf(OutputBatch(call.inputs[0], call.inputs[1]), in.channels, OutputSize(call), in.channels_last);
  const ImageView out(shape, in.channels_last);
  const SamplingRules rules(call, call.inputs[0].type, call.inputs[1].type, image.non_finite);
  const std::vector<Point> points = FindPoints(call, in, out);
  std::vector<Range> ranges(Product(shape));
  for (int64_t n = 0; n < out.batch; ++n) {
    for (int64_t p = 0; p < out.pixels; ++p) {
      const Footprint footprint = rules.Find(points[n * out.pixels + p], in.spatial);
      for (int64_t c = 0; c < out.channels; ++c) {
        ranges[out.At(n, c, p)] = image.Sample(footprint, in.At(n, c, 0), in.At(0, 0, 1));
      }
    }
  }
  return {{shape, std::move(ranges)}};
}

Expected SampleGradReference(const Case& call) {
  const Pixels gradient(call.inputs[0]);
  const Pixels image(call.inputs[1]);
  const Array& grid = call.inputs[2];
  const ImageView out(call.inputs[0].shape, call.Flag("channels_last"));
  const ImageView in(call.inputs[1].shape, out.channels_last);
  const ImageView grid_view(grid.shape, !call.Flag("planar_grid"));
  const UnitSystem units(call);
  const SamplingRules rules(call, call.inputs[1].type, grid.type, true);
  const std::vector<Point> points = FindPoints(call, in, out);
  const int64_t stride = in.At(0, 0, 1);

  const auto grid_gradient = [&](const Footprint& footprint, int64_t n, int64_t p, int k) {
    if (footprint.lost) return Range{-kInfinity, kInfinity, image.non_finite || gradient.non_finite};
    const double scale = units.PixelsPerUnit(in.Length(k));
    Range allowed = Range::Nothing();
    for (const std::vector<Tap>& taps : footprint.readings) {
      Range sum;
      for (int64_t c = 0; c < in.channels; ++c) {
        const double factor = gradient.values[out.At(n, c, p)];
        if (!std::isfinite(factor)) return Range{-kInfinity, kInfinity, true};
        for (const Tap& tap : taps) {
          sum.Add(factor * scale * tap.slope[k], Range::Of(image.values[in.At(n, c, tap.pixel)]), kInfinity);
        }
        // A slope is a difference of taps, so it changes faster than a value does.
        sum.Widen(footprint.tolerance * rules.TapsPerAxis() * image.largest * std::fabs(factor) * scale);
      }
      allowed.Include(sum);
    }
    return allowed;
  };

  std::vector<Range> image_ranges(image.values.size());
  std::vector<Range> grid_ranges(grid.Count());
  double lost_points = 0;
  for (int64_t n = 0; n < out.batch; ++n) {
    for (int64_t p = 0; p < out.pixels; ++p) {
      const Point& point = points[n * out.pixels + p];
      Footprint footprint = rules.Find(point, in.spatial);
      for (int k = 0; k < in.Rank() && call.wanted[1] && !rules.Nearest(); ++k) {
        if (std::isfinite(point[k].x)) grid_ranges[grid_view.At(n, k, p)] = grid_gradient(footprint, n, p, k);
      }
      lost_points += footprint.lost ? 1 : 0;
      if (rules.Nearest()) footprint.tolerance = UnitTolerance(call.inputs[1].type);  // its sums are rounded too
      for (int64_t c = 0; c < in.channels && call.wanted[0] && !footprint.lost; ++c) {
        Scatter(footprint, rules.Nearest(), gradient.values[out.At(n, c, p)], &image_ranges[in.At(n, c, 0)], stride);
      }
    }
  }
  if (lost_points > 0) {
    for (Range& range : image_ranges) {
      range.Add(lost_points * kLargestGain, {-gradient.largest, gradient.largest, gradient.non_finite});
    }
  }
  return {{call.inputs[1].shape, std::move(image_ranges)}, {grid.shape, std::move(grid_ranges)}};
}

Expected AttentionReference(const Case& call) {
  const auto& given = call.inputs;
  const auto [value, level_sizes, locations, weights, level_points] =
      std::tie(given[0], given[1], given[2], given[3], given[4]);
  const Pixels image(value);
  const std::vector<double> sizes = Values(level_sizes);
  const UnitSystem units(call);
  const SamplingRules rules(call, value.type, locations.type, image.non_finite);
  const int64_t heads = value.shape[2];
  const int64_t channels = value.shape[3];
  const int64_t queries = weights.shape[1];
  const int64_t rank = level_sizes.shape[1];
  const Shape shape = {OutputBatch(value, locations), queries, heads, channels};
  std::vector<Range> ranges(Product(shape));
  int64_t at = 0;  // in `weights`
  for (int64_t row = 0; row < shape[0] * queries * heads; ++row) {
    at %= weights.Count();
    int64_t first_pixel = row / (queries * heads) % value.shape[0] * value.shape[1];
    for (auto level = sizes.begin(); level != sizes.end(); level += rank) {
      const Shape spatial(level, level + rank);
      const int64_t count = level_points.given ? static_cast<int64_t>(level_points.Get((level - sizes.begin()) / rank))
                                               : weights.shape[4];
      for (int64_t p = 0; p < count; ++p, ++at) {
        Point point;
        for (int64_t k = 0; k < rank; ++k) {
          const double location = locations.Get(at * rank + k);
          point[k] = PositionOf(units, location, std::fabs(location), spatial[rank - 1 - k]);
        }
        const Footprint footprint = rules.Find(point, spatial);
        const double weight = weights.Get(at);
        for (int64_t c = 0; c < channels; ++c) {
          Range sample = image.Sample(footprint, (first_pixel * heads + row % heads) * channels + c, heads * channels);
          if (rules.Nearest()) sample.Widen(UnitTolerance(value.type) * image.largest);  // the sum is still rounded
          ranges[row * channels + c].Add(weight, sample);
        }
      }
      first_pixel += Product(spatial);
    }
  }
  return {{shape, std::move(ranges)}};
}

Expected CorrelationReference(const Case& call) {
  const Pixels image(call.inputs[0]);
  const Pixels features(call.inputs[1]);
  const Array& given_points = call.inputs[2];
  const ImageView in(call.inputs[0].shape, !call.Flag("planar_image"));
  const ImageView queries(call.inputs[1].shape, !call.Flag("planar_features"));
  const int64_t per_query = call.inputs[3].given ? call.inputs[3].shape[0] : given_points.shape[2];
  const Shape shape = {OutputBatch(call.inputs[0], given_points), given_points.shape[1], per_query};
  const ImageView out({shape[0], 1, shape[1], shape[2]}, false);
  const bool non_finite = image.non_finite || features.non_finite;
  const SamplingRules rules(call, call.inputs[0].type, given_points.type, non_finite);
  std::vector<Range> ranges;
  for (const Point& point : FindPoints(call, in, out)) {
    const auto at = static_cast<int64_t>(ranges.size());
    const int64_t n = at / out.pixels;
    const auto feature = [&](int64_t c) { return features.values[queries.At(n, c, at % out.pixels / per_query)]; };
    double largest = 0;  // of a pixel's product with the feature
    double padding = 0;
    for (int64_t c = 0; c < in.channels; ++c) {
      if (std::isfinite(feature(c))) largest += std::fabs(feature(c)) * image.largest;
      if (call.Flag("multiply_padding") && in.pixels > 0) padding += 0 * feature(c);
    }
    const Footprint footprint = rules.Find(point, in.spatial);
    Range allowed = Range::Nothing();
    if (footprint.lost) allowed = {-kLargestGain * largest, kLargestGain * largest, non_finite};
    for (const std::vector<Tap>& taps : footprint.readings) {
      Range sum = Range::Of(padding);
      for (const Tap& tap : taps) {
        double product = 0;
        for (int64_t c = 0; c < in.channels; ++c) product += image.values[in.At(n, c, tap.pixel)] * feature(c);
        sum.Add(tap.weight, Range::Of(product), footprint.tolerance);
      }
      sum.Widen((footprint.tolerance + (taps.empty() ? 0 : UnitTolerance(call.inputs[0].type))) * largest);
      allowed.Include(sum);
    }
    ranges.push_back(allowed);
  }
  return {{shape, std::move(ranges)}};
}

}  // namespace ortops::testing
