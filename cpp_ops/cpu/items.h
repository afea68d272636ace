// Cuts a sampler's job into items, in the order image, group of channels, tile.
#pragma once

#include <cstdint>

#include "cpp_ops/cpu/tiling.h"

namespace ortops::cpu {

// Some channels of one tile.
struct Item {
  Tile tile;
  int64_t first_channel, end_channel;
  int64_t index;
};

// Where a channel starts, in elements: in image `n` of the input, and in a row of a tile of the output.
inline int64_t ChannelStart(const SampleJob& job, int64_t n, int64_t c) {
  return n * job.in.batch_stride + c * job.in.channel_stride;
}
inline int64_t OutputStart(const SampleJob& job, const Tile& tile, int64_t c, int64_t row) {
  return tile.RowImage(row) * job.out.batch_stride + c * job.out.channel_stride +
         tile.RowStart(row) * job.out.pixel_stride;
}

// How many elements ahead a sampler that writes several planes at once prefetches them.
inline int64_t OutputLead(const SampleJob& job, const Tile& tile) {
  if (tile.stacked) return tile.rows * job.out.batch_stride;
  return tile.IsPatch() ? 3 * tile.pitch : 192;
}

class Items {
 public:
  // `capacity` is the points that a plan holds, in blocks of `lanes`.
  static Items ForGathering(const SampleJob& job, int64_t capacity, int64_t lanes);
  static Items ForPacking(const SampleJob& job, int64_t capacity, int64_t lanes);
  static Items ForInterleaving(const SampleJob& job, int64_t capacity, int64_t lanes);
  static Items ForChannelsLast(const SampleJob& job, int64_t capacity, int64_t lanes);

  int64_t Count() const { return count_; }
  int64_t Stacked() const { return tiling_.Stacked(); }  // the most images in a tile
  int64_t Grain() const;                                 // of a task
  Item At(int64_t index) const;

 private:
  Items(const SampleJob& job, const Tiling& tiling, int64_t group);

  Tiling tiling_;
  int64_t channels_, group_, groups_, count_;
};

}  // namespace ortops::cpu
