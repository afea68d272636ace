// GridSample and the fused warps: picks a sampler, and shares its items among tasks.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/core/visit.h"

#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/packed_sampler-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/pixel_sampler-inl.h"
#include "cpp_ops/cpu/pointwise.h"
#include "cpp_ops/cpu/tile_sampler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Plans one item ahead, so that the sampler can prefetch.
template <class T, int kRank, int kTaps>
HWY_NOINLINE void Gather(const SampleJob& job, const Items& items, int64_t begin, int64_t end) {
  const TileSampler<T, kRank, kTaps> sampler(job);
  PlanFor<T, kRank, kTaps> plans[2];
  Work work(job, items.At(begin), plans[begin % 2]);
  for (int64_t index = begin + 1; index <= end; ++index) {
    const Work next = index < end ? Work(job, items.At(index), plans[index % 2]) : work;
    sampler.Apply(work, next);
    work = next;
  }
}

template <class T, int kRank, int kTaps>
void SampleByGathering(const SampleJob& job, Host& host) {
  const Items items = Items::ForGathering(job, PlanFor<T, kRank, kTaps>::kCapacity, kLanes);
  ParallelRanges(host, items.Count(), items.Grain(),
                 [&](int64_t begin, int64_t end) { Gather<T, kRank, kTaps>(job, items, begin, end); });
}

template <class T, int kRank, int kTaps>
void SampleByPacking(const SampleJob& job, PackedSampler<T, kRank, kTaps>& packed, Host& host) {
  using PlanType = PlanFor<T, kRank, kTaps>;
  const Items items = Items::ForPacking(job, PlanType::kCapacity, kLanes);
  ParallelRanges(host, items.Count(), items.Grain(), [&](int64_t begin, int64_t end) HWY_ATTR {
    PackedGroup* group = packed.Acquire();
    if (group == nullptr) return Gather<T, kRank, kTaps>(job, items, begin, end);
    PlanType plan;
    for (int64_t index = begin; index < end; ++index) {
      const Work work(job, items.At(index), plan);
      if (packed.Pays(job, work.end_channel - work.first_channel)) {
        packed.Apply(work, *group);
      } else {
        TileSampler<T, kRank, kTaps>(job).Apply(work, work);
      }
    }
    packed.Release(*group);
  });
}

template <class T, int kRank, int kTaps>
void SampleChannelsLast(const SampleJob& job, Host& host) {
  using PlanType = PlanFor<T, kRank, kTaps>;
  const Items items = Items::ForChannelsLast(job, PlanType::kCapacity, kLanes);
  const PixelSampler<T, kRank, kTaps> sampler(job);
  ParallelRanges(host, items.Count(), items.Grain(), [&](int64_t begin, int64_t end) HWY_ATTR {
    PlanType plan;
    for (int64_t index = begin; index < end; ++index) {
      const Work work(job, items.At(index), plan);
      if constexpr (kTaps > 1) plan.FindCoverage(work.tile);
      sampler.Apply(work);
    }
  });
}

template <class T, int kRank, int kTaps>
void Sample(const SampleJob& job, Host& host) {
  if (job.channels_last) return SampleChannelsLast<T, kRank, kTaps>(job, host);
  if constexpr (kTaps > 1 && !std::is_same_v<T, double>) {
    if (PackedSampler<T, kRank, kTaps>::Pays(job, job.channels)) {
      PackedSampler<T, kRank, kTaps> packed(job, host);
      if (packed.HasRoom()) return SampleByPacking(job, packed, host);
    }
  }
  SampleByGathering<T, kRank, kTaps>(job, host);
}

}  // namespace

void Run(const SampleJob& job, Host& host) {
  if (!FitsVectorKernels(job)) return RunPointwise(job, host);
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    constexpr int kRank = decltype(rank)::value;
    constexpr int kTaps = decltype(taps)::value;
    const auto sample = [&](auto zero) { Sample<decltype(zero), kRank, kTaps>(job, host); };
    if constexpr (kTaps == 1) {
      VisitBits(job.type, sample);
    } else {
      VisitInterpolated(job.type, sample);
    }
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
