// The ways to run a sampler, and the choice among them. The kernels only obey it, and tests can force each way.
#pragma once

#include <algorithm>
#include <type_traits>

#include "cpp_ops/core/jobs.h"
#include "cpp_ops/cpu/tuning.h"

namespace ortops::cpu {

// Each but the first has a file of its name. From kStencils on they are for planar images, and from kGathered on they
// give a sampler the same bits, except cubic squares.
enum class Strategy : uint8_t {
  kScalar,
  kChannelsLast,
  kFixedPoint,
  kStencils,
  kGathered,
  kPacked,
  kInterleaved,
  kStepped,
  kShuffled,
  kSquares,
  kRolling,
  kPermuted
};

// Which kernels are compiled, for an instruction set with `lanes` floats in a vector.
constexpr bool HasPacked(size_t element_bytes, int taps) { return taps == 1 ? element_bytes == 4 : element_bytes <= 4; }
constexpr bool HasInterleaved(size_t element_bytes, int taps, int rank, int64_t lanes) {
  return HasPacked(element_bytes, taps) && (taps <= 2 || rank == 2) && lanes > 4;
}
constexpr bool HasStepped(bool float64, int taps, int64_t lanes) {
  return taps == 1 ? lanes > 4 : taps == 2 && !float64 && lanes == 8;
}
constexpr int64_t PackedWidth(int64_t channels, int taps, int64_t lanes) {
  return lanes == 16 && taps == 2 && channels <= lanes / 2 ? lanes / 2 : lanes;
}

// The bytes that all of a job's packs may take.
constexpr int64_t PackBudget(int64_t input_bytes, int64_t output_bytes) {
  return std::clamp(input_bytes, kPackAllowance, kUnnoticedPackBytes + output_bytes / kOutputPerPackByte);
}
inline int64_t OutputBytes(const SampleJob& job) {
  return job.batch * job.channels * job.out.pixels * static_cast<int64_t>(SizeOf(job.type));
}
inline int64_t PackBudget(const SampleJob& job) { return PackBudget(InputBytes(job), OutputBytes(job)); }

struct PackSize {
  int64_t pixels, pixel_bytes;
};

// Of one pack of kPacked. It has fewer pixels than the image if it moves, and none if the budget allows no useful one.
PackSize SizeOfPack(const SampleJob& job, int64_t lanes);

// The rows of RoiAlign's images that its pack holds at one time.
int64_t RowsPerBand(const RoiAlignJob& job, int64_t lanes);
double CountSamples(const RoiAlignJob& job);  // of one channel

// The channels of a planar image that LocalCorrelation's pack holds at one time.
int64_t PackedChannels(const CorrelationJob& job, int64_t lanes);

// Whether the strategy gives the right result, however slowly. All but the samplers are gathered or packed.
bool CanRun(Strategy strategy, const SampleJob& job, int64_t lanes);
bool CanRun(Strategy strategy, const SampleGradJob& job, int64_t lanes);
bool CanRun(Strategy strategy, const RoiAlignJob& job, int64_t lanes);
bool CanRun(Strategy strategy, const DeformConvJob& job, int64_t lanes);
bool CanRun(Strategy strategy, const ResizeJob& job, int64_t lanes);
bool CanRun(Strategy strategy, const CorrelationJob& job, int64_t lanes);

// The fastest of those. It depends on nothing but its arguments, and on no pixel.
Strategy ChooseStrategy(const SampleJob& job, int64_t lanes);
Strategy ChooseStrategy(const SampleGradJob& job, int64_t lanes);
Strategy ChooseStrategy(const RoiAlignJob& job, int64_t lanes);
Strategy ChooseStrategy(const DeformConvJob& job, int64_t lanes);
Strategy ChooseStrategy(const ResizeJob& job, int64_t lanes);
Strategy ChooseStrategy(const CorrelationJob& job, int64_t lanes);

template <class AnyJob>
inline constexpr bool kHasStrategies = std::is_same_v<AnyJob, SampleJob> || std::is_same_v<AnyJob, SampleGradJob> ||
                                       std::is_same_v<AnyJob, RoiAlignJob> || std::is_same_v<AnyJob, DeformConvJob> ||
                                       std::is_same_v<AnyJob, ResizeJob> || std::is_same_v<AnyJob, CorrelationJob>;

}  // namespace ortops::cpu
