// Neighbouring threads of a warp that share sums. The order of the additions depends only on the team's size.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cuda_ops/launch.h"

namespace ortops::cuda {

inline constexpr int kWarpThreads = 32;

// `size` is a power of two, and `lane` is the item's number modulo that. Every member must make the same calls.
class Team {
 public:
  ORTOPS_DEVICE Team(int lane, int size) : lane_(lane), size_(size) {}

  // Returns true in one member, where `value` is then the team's sum.
  template <class Real>
  ORTOPS_DEVICE bool Sum(Real& value) {
#ifdef __CUDACC__
    const uint32_t members = ~0U >> (kWarpThreads - size_) << (threadIdx.x % kWarpThreads - lane_);
    ORTOPS_ROLLED
    for (int distance = size_ / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(members, value, distance);
    return lane_ == 0;
#else
    // On the host the members run one after another, so each leaves its terms for the last.
    struct Terms {
      std::array<Real, kWarpThreads> of_lane;
      int count;
    };
    thread_local std::vector<Terms> sums;
    if (calls_ == sums.size()) sums.emplace_back();
    Terms& terms = sums[calls_++];
    terms.of_lane.at(lane_) = value;
    if (++terms.count < size_) return false;
    for (int distance = size_ / 2; distance > 0; distance /= 2) {
      for (int i = 0; i < distance; ++i) terms.of_lane[i] += terms.of_lane[i + distance];
    }
    terms.count = 0;
    value = terms.of_lane[0];
    return true;
#endif
  }

 private:
  int lane_, size_;
  size_t calls_ = 0;
};

}  // namespace ortops::cuda
