// GridSample and the fused warps, by a given strategy. Tasks share the items, and plan one ahead so that the kernels
// can prefetch. Gathering stands in wherever a pack is not to be had or does not pay.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/sample.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/scalar/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

PackSize SizeOfInterleaved(const SampleJob& job, const Tile& tile) {
  const auto pixel_bytes = static_cast<int64_t>(job.channels * SizeOf(job.type));
  if (tile.rows == 1) return {std::min(job.in.pixels, kSharedCacheBytes / pixel_bytes), pixel_bytes};  // it can move
  return {job.in.pixels * (tile.stacked && !SharesImage(job) ? tile.rows : 1), pixel_bytes};
}

template <class PlanType>
void RunPlanar(const SampleJob& job, Strategy strategy, Host& host) {
  const Items items(job, strategy, PlanType::kCapacity, kLanes);
  GatheredKernel gathered = FindGatheredKernel(job);
#if HWY_TARGET <= HWY_AVX2
  if (strategy == Strategy::kPermuted) gathered.apply = ApplyPermuted;
#endif
  PackKernel from_pack = nullptr;
  const auto run = [&](int64_t begin, int64_t end, Pack* pack = nullptr) {
    PlanType plans[2];
    const auto planned = [&](int64_t index) {
      Item item = items.At(index);
      plans[index % 2].Make(job, item.tile);
      item.plan = &plans[index % 2];
      item.upcoming = items.Upcoming(job, index + 1);
      return item;
    };
    for (Item item = planned(begin), next = item; begin < end; item = next) {
      if (++begin < end) next = planned(begin);
      const Outcome outcome = pack != nullptr ? from_pack(job, item, next, *pack) : Outcome::kDeclined;
      if (outcome == Outcome::kDeclined) gathered.apply(job, item, next);
      if (outcome == Outcome::kHasNaN) gathered.mask_nan(job, item);
    }
  };
  const bool is_packed = strategy == Strategy::kPacked;
  if (!is_packed && strategy != Strategy::kInterleaved)
    return ParallelRanges(host, items.Count(), items.Grain(), [&](int64_t begin, int64_t end) {
      run(begin, end);
      hwy::FlushStream();
    });
  from_pack = is_packed ? FindPackedKernel(job) : FindInterleavedKernel(job);
  PackPool packs(job, is_packed ? SizeOfPack(job, kLanes) : SizeOfInterleaved(job, items.At(0).tile), host);
  ParallelRanges(host, items.Count(), items.Grain(), [&](int64_t begin, int64_t end) {
    Pack* pack = packs.Acquire();
    run(begin, end, pack);
    hwy::FlushStream();
    if (pack != nullptr) PackPool::Release(*pack);
  });
}

}  // namespace

void RunWith(Strategy strategy, const SampleJob& job, Host& host) {
  if (strategy == Strategy::kScalar) return RunScalar(job, host);
  if (strategy == Strategy::kChannelsLast) return RunChannelsLast(job, host);
  if (strategy == Strategy::kStencils) return RunStencils(job, host);
#if HWY_TARGET <= HWY_AVX2
  if (strategy == Strategy::kFixedPoint) return RunFixedPoint(job, host);
  if (strategy == Strategy::kStepped) return RunStepped(job, host);
  if (strategy == Strategy::kRolling) return RunRolling(job, host);
  if (strategy == Strategy::kShuffled) return RunShuffled(job, host);
#endif
#if HWY_TARGET == HWY_AVX3
  if (strategy == Strategy::kSquares) return RunSquares(job, host);
#endif
  VisitSampler(job, [&](auto zero, auto rank, auto taps) {
    RunPlanar<PlanFor<decltype(zero), rank(), taps()>>(job, strategy, host);
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
