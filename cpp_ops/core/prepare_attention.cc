#include <tuple>

#include "cpp_ops/core/image_shape.h"
#include "cpp_ops/core/prepare.h"

namespace ortops {
namespace {

void CheckLevels(const Tensor& level_sizes, int64_t pixels, Padding padding) {
  const auto* sizes = static_cast<const int64_t*>(level_sizes.data);
  const int64_t rank = level_sizes.shape[1];
  int64_t left = pixels;
  for (int64_t level = 0; level < level_sizes.shape[0]; ++level) {
    const Shape size(sizes + level * rank, sizes + (level + 1) * rank);
    RequireNotNegative("level_sizes", size);
    RequirePixelsOrZeros("a level", size, padding);
    if (IsEmpty(size)) continue;
    int64_t product = 1;
    for (const int64_t length : size) {
      Require(length <= left / product, "level_sizes passes value's ", pixels, " pixels at the level ", size,
              ", but must add up to them");
      product *= length;
    }
    left -= product;
  }
  Require(left == 0, "level_sizes holds ", pixels - left, " pixels, but must add up to value's ", pixels);
}

void CheckLevelPoints(const Tensor& level_points, int64_t levels, int64_t points) {
  const Shape counts = ReadSizes("level_points", level_points, levels);
  int64_t left = points;
  for (const int64_t count : counts) left = count > 0 && count <= left ? left - count : -1;
  Require(left == 0, "level_points is ", counts, ", but must be positive and add up to the ", points,
          " points of locations");
}

}  // namespace

Job PrepareDeformableAttention(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const auto& [value, level_sizes, locations, weights, level_points] =
      std::tie(inputs[0], inputs[1], inputs[2], inputs[3], inputs[4]);
  Require(value.shape.size() == 4, "value has shape ", value.shape, ", but must have rank 4: [N, S, heads, C]");
  Require(level_sizes.shape.size() == 2 && (level_sizes.shape[1] == 2 || level_sizes.shape[1] == 3),
          "level_sizes has shape ", level_sizes.shape, ", but must be [L, 2] or [L, 3]");
  Require(locations.shape.size() == (level_points.given ? 5 : 6), "locations has shape ", locations.shape,
          level_points.given ? ", but beside level_points must have rank 5: [N, Q, heads, points, r]"
                             : ", but must have rank 6: [N, Q, heads, L, P, r]");
  AttentionJob job{};
  job.type = value.type;
  job.location_type = locations.type;
  job.rank = static_cast<int>(level_sizes.shape[1]);
  job.sampling = attributes.sampling;
  job.units = attributes.units;
  job.batch = CommonBatch("value", value.shape[0], "locations", locations.shape[0]);
  job.shared_value = value.shape[0] != job.batch;
  job.shared_locations = locations.shape[0] != job.batch;
  job.pixels = value.shape[1];
  job.heads = value.shape[2];
  job.channels = value.shape[3];
  job.queries = locations.shape[1];
  job.levels = level_sizes.shape[0];
  const int64_t last_points = locations.shape[locations.shape.size() - 2];
  Shape expected = {locations.shape[0], job.queries, job.heads, job.levels, last_points, job.rank};
  if (level_points.given) expected.erase(expected.begin() + 3);
  RequireShape("locations", locations.shape, expected);
  expected.pop_back();
  RequireShape("weights", weights.shape, expected);
  if (level_points.given) CheckLevelPoints(level_points, job.levels, last_points);
  CheckLevels(level_sizes, job.pixels, job.sampling.padding);

  const Buffer output = outputs.Make(0, job.type, {job.batch, job.queries, job.heads, job.channels});
  if (output.data == nullptr || IsEmpty(weights.shape) || job.pixels == 0) return Zero(output);
  job.points = level_points.given ? last_points : job.levels * last_points;
  job.level_points = level_points.given ? static_cast<const int64_t*>(level_points.data) : nullptr;
  job.level_sizes = static_cast<const int64_t*>(level_sizes.data);
  job.value = value.data;
  job.locations = locations.data;
  job.weights = weights.data;
  job.output = output.data;
  return job;
}

}  // namespace ortops
