// Cuts a sampler's job into items, in the order image, group of channels, tile. Where the batch shares one image, the
// groups come first, so that each is packed once.
#pragma once

#include "cpp_ops/cpu/sample/strategy.h"
#include "cpp_ops/cpu/sample/upcoming.h"

namespace ortops::cpu {

// Some channels of one tile.
struct Item {
  Tile tile;
  int64_t first_channel, end_channel;
  int64_t index;
  bool is_scattered = false;       // the job's points, in an input that is large enough for that to matter
  const void* plan = nullptr;      // the tile's, once it is made: the PlanFor the job's type, rank and filter
  UpcomingCoordinates upcoming{};  // NOLINT(*-redundant-member-init): or GCC wants it in every list
};

class Items {
 public:
  // `capacity` is the points that a plan holds, in blocks of `lanes`.
  Items(const SampleJob& job, Strategy strategy, int64_t capacity, int64_t lanes);

  int64_t Count() const { return count_; }
  int64_t Grain() const;  // of a task
  Item At(int64_t index) const;

  // What to fetch once the item `planned` has its plan.
  UpcomingCoordinates Upcoming(const SampleJob& job, int64_t planned) const {
    if (!UpcomingCoordinates::AreFetched(job.source) || planned + kCoordinateLead >= count_) return {};
    return {job, At(planned + kCoordinateLead).tile};
  }

 private:
  Tiling tiling_;
  int64_t channels_, group_, groups_, stacks_, count_;
  bool groups_first_, is_scattered_;
};

}  // namespace ortops::cpu
