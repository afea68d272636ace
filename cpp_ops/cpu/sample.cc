// GridSample and the fused warps: picks a sampler, and shares its items among tasks.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/core/visit.h"

#include "cpp_ops/cpu/interleaved_sampler-inl.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/packed_sampler-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/pixel_sampler-inl.h"
#include "cpp_ops/cpu/pointwise.h"
#include "cpp_ops/cpu/tile_sampler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class T, int kRank, int kTaps>
HWY_NOINLINE void Gather(const SampleJob& job, const Items& items, int64_t begin, int64_t end) {
  const TileSampler<T, kRank, kTaps> sampler(job);
  ForEachWork<PlanFor<T, kRank, kTaps>>(
      job, items, begin, end, [&](const auto& work, const auto& next) HWY_ATTR { sampler.Apply(work, next); });
}

template <class T, int kRank, int kTaps>
void SampleByGathering(const SampleJob& job, Host& host) {
  const Items items = Items::ForGathering(job, PlanFor<T, kRank, kTaps>::kCapacity, kLanes);
  ParallelRanges(host, items.Count(), items.Grain(),
                 [&](int64_t begin, int64_t end) { Gather<T, kRank, kTaps>(job, items, begin, end); });
}

template <class T, int kRank, int kTaps, class Packer>
HWY_NOINLINE void SampleCopy(const SampleJob& job, const Items& items, int64_t begin, int64_t end, PackedGroup& group) {
  const Packer sampler(job);
  const TileSampler<T, kRank, kTaps> gatherer(job);
  ForEachWork<PlanFor<T, kRank, kTaps>>(job, items, begin, end, [&](const auto& work, const auto& next) HWY_ATTR {
    const Outcome outcome = sampler.Apply(work, next, group);
    if (outcome == Outcome::kDeclined) gatherer.Apply(work, next);
    if (outcome == Outcome::kHasNaN) gatherer.MaskNaN(work);
  });
}

// Samples channels-last copies, if the sampler gains from that and there is room. Gathering gives the same bits, so it
// can stand in for any task or item.
template <class T, int kRank, int kTaps, class Packer>
bool TryPacking(const SampleJob& job, Host& host) {
  if (!Packer::Pays(job)) return false;
  const Items items = Packer::Cut(job);
  PackedGroups groups(job, Packer::SizeOfGroup(job, items), host);
  if (groups.Empty()) return false;
  ParallelRanges(host, items.Count(), items.Grain(), [&](int64_t begin, int64_t end) HWY_ATTR {
    PackedGroup* group = groups.Acquire();
    if (group == nullptr) return Gather<T, kRank, kTaps>(job, items, begin, end);
    SampleCopy<T, kRank, kTaps, Packer>(job, items, begin, end, *group);
    PackedGroups::Release(*group);
  });
  return true;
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
    if (TryPacking<T, kRank, kTaps, PackedSampler<T, kRank, kTaps>>(job, host)) return;
    if constexpr ((kTaps == 2 || kRank == 2) && kLanes > 4) {
      if (TryPacking<T, kRank, kTaps, InterleavedSampler<T, kRank, kTaps>>(job, host)) return;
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
