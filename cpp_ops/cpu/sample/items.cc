#include "cpp_ops/cpu/sample/items.h"

#include "cpp_ops/cpu/tuning.h"

namespace ortops::cpu {

Items::Items(const SampleJob& job, Strategy strategy, int64_t capacity, int64_t lanes)
    : tiling_(job, strategy == Strategy::kChannelsLast ? kOnePassPoints : capacity, capacity),
      channels_(job.channels),
      group_(strategy == Strategy::kPacked
                 ? std::min(SizeOfPack(job, lanes).pixel_bytes / int64_t{sizeof(float)}, channels_)
                 : channels_),
      groups_first_(SharesImage(job)),
      is_scattered_(InputBytes(job) > kCachedBytes && IsScattered(job)) {
  // Small images share a tile, and with it the cost of starting a plan and a pass.
  const int64_t image_points = DivideUp(job.out.pixels, lanes) * lanes;
  if (strategy != Strategy::kPacked) tiling_.Stack(std::min(kOnePassPoints, capacity), image_points);
  const bool is_in_place = strategy == Strategy::kGathered || strategy == Strategy::kPermuted;
  if (is_in_place && job.batch / tiling_.Stacked() * tiling_.PerImage() < kEnoughTiles) {
    group_ = std::min(channels_, std::max(kChannelsPerPlan, kTaskElements / tiling_.Points()));
  }
  if (strategy == Strategy::kGathered && tiling_.PerImage() > 1 &&
      job.in.pixels <= kSparsePixelsPerPoint * job.out.pixels && is_scattered_) {
    // Each tile reads all over its planes, so the next must still find them in the cache.
    const auto plane_bytes = static_cast<int64_t>(job.in.pixels * SizeOf(job.type));
    group_ = std::clamp<int64_t>(kSharedCacheBytes / plane_bytes, 1, group_);
  }
  groups_ = DivideUp(channels_, group_);
  stacks_ = DivideUp(job.batch, tiling_.Stacked());
  count_ = stacks_ * groups_ * tiling_.PerImage();
}

int64_t Items::Grain() const { return kSampleTaskElements / (tiling_.Points() * group_); }

Item Items::At(int64_t index) const {
  const int64_t plane = index / tiling_.PerImage();
  const int64_t first_channel = (groups_first_ ? plane / stacks_ : plane % groups_) * group_;
  const int64_t stack = groups_first_ ? plane % stacks_ : plane / groups_;
  return {tiling_.At(stack * tiling_.Stacked(), index % tiling_.PerImage()), first_channel,
          std::min(first_channel + group_, channels_), index, is_scattered_};
}

}  // namespace ortops::cpu
