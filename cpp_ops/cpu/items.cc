#include "cpp_ops/cpu/items.h"

#include "cpp_ops/cpu/parallel.h"

namespace ortops::cpu {
namespace {

// Small images share a tile, and with it the cost of starting a plan and a pass.
Tiling StackedTiling(const SampleJob& job, int64_t run_points, int64_t capacity, int64_t lanes) {
  Tiling tiling(job, run_points, capacity);
  tiling.Stack(std::min<int64_t>(512, capacity), DivideUp(job.out.pixels, lanes) * lanes);
  return tiling;
}

}  // namespace

Items::Items(const SampleJob& job, const Tiling& tiling, int64_t group)
    : tiling_(tiling),
      channels_(job.channels),
      group_(std::min(group, channels_)),
      groups_(DivideUp(channels_, group_)),
      count_(DivideUp(job.batch, tiling.Stacked()) * groups_ * tiling.PerImage()) {}

Items Items::ForGathering(const SampleJob& job, int64_t capacity, int64_t lanes) {
  const Tiling tiling = StackedTiling(job, capacity, capacity, lanes);
  // Where tiles are too few to share among threads, channels are shared too, at the price of planning again.
  constexpr int64_t kEnoughTasks = 32;
  const bool all_channels = job.batch / tiling.Stacked() * tiling.PerImage() >= kEnoughTasks;
  return {job, tiling, all_channels ? job.channels : std::max<int64_t>(32, kTaskElements / tiling.Points())};
}

Items Items::ForPacking(const SampleJob& job, int64_t capacity, int64_t lanes) {
  return {job, Tiling(job, capacity, capacity), lanes};
}

Items Items::ForInterleaving(const SampleJob& job, int64_t capacity, int64_t lanes) {
  return {job, StackedTiling(job, capacity, capacity, lanes), job.channels};
}

Items Items::ForChannelsLast(const SampleJob& job, int64_t capacity, int64_t lanes) {
  return {job, StackedTiling(job, 512, capacity, lanes), job.channels};
}

int64_t Items::Grain() const { return 2 * kTaskElements / (tiling_.Points() * group_); }

Item Items::At(int64_t index) const {
  const int64_t plane = index / tiling_.PerImage();
  const int64_t first_channel = plane % groups_ * group_;
  return {tiling_.At(plane / groups_ * tiling_.Stacked(), index % tiling_.PerImage()), first_channel,
          std::min(first_channel + group_, channels_), index};
}

}  // namespace ortops::cpu
