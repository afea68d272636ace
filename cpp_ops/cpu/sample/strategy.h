// The ways to run a sampler, and the choice among them. The kernels only obey it, and tests can force each way.
#pragma once

#include "cpp_ops/core/jobs.h"

namespace ortops::cpu {

// Each but the first has a file of its name in apply/. The last three are for planar images, and give the same bits.
enum class Strategy : uint8_t { kScalar, kChannelsLast, kGathered, kPacked, kInterleaved };

// Which kernels are compiled, for an instruction set with `lanes` floats in a vector.
constexpr bool HasPacked(bool float64, int taps) { return taps > 1 && !float64; }
constexpr bool HasInterleaved(bool float64, int taps, int rank, int64_t lanes) {
  return HasPacked(float64, taps) && (taps == 2 || rank == 2) && lanes > 4;
}

// Whether the strategy gives the right result, however slowly.
bool CanRun(Strategy strategy, const SampleJob& job, int64_t lanes);

// The fastest of those. It depends on nothing but its arguments, and on no pixel.
Strategy ChooseStrategy(const SampleJob& job, int64_t lanes);

}  // namespace ortops::cpu
