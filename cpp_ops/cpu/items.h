// Cuts a sampler's job into items, in the order image, group of channels, tile.
#pragma once

#include <cstdint>

#include "cpp_ops/cpu/tiling.h"

namespace ortops::cpu {

// Some channels of one tile.
struct Item {
  Tile tile;
  int64_t first_channel, end_channel;
};

class Items {
 public:
  // `capacity` is the points that a plan holds, in blocks of `lanes`.
  static Items ForGathering(const SampleJob& job, int64_t capacity, int64_t lanes);
  static Items ForPacking(const SampleJob& job, int64_t capacity, int64_t lanes);
  static Items ForChannelsLast(const SampleJob& job, int64_t capacity, int64_t lanes);

  int64_t Count() const { return count_; }
  int64_t Grain() const;  // of a task
  Item At(int64_t index) const;

 private:
  Items(const SampleJob& job, const Tiling& tiling, int64_t group);

  Tiling tiling_;
  int64_t channels_, group_, groups_, count_;
};

}  // namespace ortops::cpu
