// What the gathered strategy prefetches. The hardware's prefetchers lose track of gathers, and one line that comes from
// memory unannounced costs as much as twenty blocks.
#pragma once

#include "cpp_ops/cpu/sample/items.h"

namespace ortops::cpu {

// What the next pass will touch, in bytes from what this one touches.
struct Hints {
  intptr_t to_block, to_output;
  intptr_t to_corners[2];  // of the window at offset 0
  // The sweep walks through an input plane in the order of memory, ahead of the gathers, so many bytes with each block.
  // It misses no line, but reaches only the outer caches.
  intptr_t sweep, sweep_step;
  int64_t lane_step = 1;  // between the sparse points that are asked for
};

// Follows the passes over one item.
class Lookahead {
 public:
  enum class Density : uint8_t {
    kNone,    // prefetching would only cost time
    kDense,   // neighbouring points share cache lines
    kSparse,  // most points have lines of their own
  };

  // `next` is applied after `item`.
  Lookahead(const SampleJob& job, int64_t lanes, const Item& item, const Item& next);

  Density PointDensity() const { return density_; }
  Hints ForChannel(int64_t channel) const;

 private:
  const SampleJob& job_;
  const Item& item_;
  const Item& next_;
  int64_t element_size_;
  Density density_;
  int64_t corners_[2];
  int64_t sweep_step_ = 0;    // 0 for no sweep
  int64_t sweep_start_ = -1;  // in elements, for channel 0; or -1 to start with the next pass's plane
};

}  // namespace ortops::cpu
