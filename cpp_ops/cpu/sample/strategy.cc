#include "cpp_ops/cpu/sample/strategy.h"

#include "cpp_ops/core/filters.h"
#include "cpp_ops/cpu/sample/apply/packs.h"
#include "cpp_ops/cpu/scalar/scalar.h"

namespace ortops::cpu {
namespace {

// A narrow image's windows reach pixels that are not packed.
bool CanPack(const SampleJob& job, int64_t lanes) {
  const int taps = TapCount(job.sampling.mode);
  return HasPacked(job.type == DataType::kFloat64, taps) && job.in.size[0] >= taps &&
         job.in.pixels <= INT32_MAX / lanes;
}

// The points that read each image.
int64_t PointsPerImage(const SampleJob& job) { return job.out.pixels * (SharesImage(job) ? job.batch : 1); }

bool PackingPays(const SampleJob& job, int64_t lanes) {
  return job.channels >= FewestPackedChannels(lanes) && job.in.pixels <= kPackedPixelsPerPoint * job.out.pixels &&
         job.out.pixels >= kFewestPackedBlocks * lanes &&
         job.in.pixels * lanes * int64_t{sizeof(float)} <= PackBudget(job);
}

// A window that is wider than the image reads past the pack, which BlendColumns makes harmless for a single column.
bool CanInterleave(const SampleJob& job, int64_t lanes) {
  const int taps = TapCount(job.sampling.mode);
  return HasInterleaved(job.type == DataType::kFloat64, taps, job.rank, lanes) && job.channels >= 2 &&
         job.channels <= 4 && (job.in.size[0] >= taps || job.in.size[0] == 1);
}

bool InterleavingPays(const SampleJob& job, int64_t lanes) {
  const int64_t saving = job.channels * (PointsPerImage(job) + kGatherStartBlocks * lanes);
  if (job.batch * job.out.pixels < kFewestInterleavedPoints || kInterleavingCost * job.in.pixels > saving) return false;
  // The pack must stay in the cache. It can follow runs of points through a larger image, but not patches. For those,
  // windows of four rows save enough to bear a larger pack.
  const int64_t most = job.rank == 2 && TapCount(job.sampling.mode) == 2 ? kSharedCacheBytes : kStreamingBytes;
  return job.in.pixels * job.channels * static_cast<int64_t>(SizeOf(job.type)) <= most || !SuitsPatches(job);
}

}  // namespace

bool CanRun(Strategy strategy, const SampleJob& job, int64_t lanes) {
  if (strategy == Strategy::kScalar) return true;
  if (!FitsVectorKernels(job) || job.channels_last != (strategy == Strategy::kChannelsLast)) return false;
  if (strategy == Strategy::kPacked) return CanPack(job, lanes);
  return strategy != Strategy::kInterleaved || CanInterleave(job, lanes);
}

Strategy ChooseStrategy(const SampleJob& job, int64_t lanes) {
  if (!FitsVectorKernels(job)) return Strategy::kScalar;
  if (job.channels_last) return Strategy::kChannelsLast;
  if (CanPack(job, lanes) && PackingPays(job, lanes)) return Strategy::kPacked;
  if (CanInterleave(job, lanes) && InterleavingPays(job, lanes)) return Strategy::kInterleaved;
  return Strategy::kGathered;
}

}  // namespace ortops::cpu
