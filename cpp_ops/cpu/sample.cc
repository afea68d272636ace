// GridSample and the fused warps: shares tiles and channels among tasks.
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

// The items of a job, in the order image, group of channels, tile.
class Items {
 public:
  Items(const SampleJob& job, const Tiling& tiling, int64_t group)
      : job_(job),
        tiling_(tiling),
        group_(group),
        groups_(DivideUp(job.channels, group)),
        count_(DivideUp(job.batch, tiling.Stacked()) * groups_ * tiling.PerImage()) {}

  template <class Body>
  void ParallelRanges(Host& host, const Body& body) const {
    cpu::ParallelRanges(host, count_, 2 * kTaskElements / (tiling_.Points() * group_), body);
  }

  template <class PlanType>
  Work<PlanType> MakePlan(int64_t index, PlanType& plan) const {
    const int64_t plane = index / tiling_.PerImage();
    const Tile tile = tiling_.At(plane / groups_ * tiling_.Stacked(), index % tiling_.PerImage());
    plan.Make(job_, tile);

    const int64_t first_channel = plane % groups_ * group_;
    return {tile, first_channel, std::min(first_channel + group_, job_.channels), &plan};
  }

 private:
  const SampleJob& job_;
  const Tiling& tiling_;
  int64_t group_, groups_, count_;
};

// Plans one item ahead, so that the sampler can prefetch.
template <class T, int kRank, int kTaps>
HWY_NOINLINE void Gather(const TileSampler<T, kRank, kTaps>& sampler, const Items& items, int64_t begin, int64_t end) {
  PlanFor<T, kRank, kTaps> plans[2];
  auto work = items.MakePlan(begin, plans[begin % 2]);
  for (int64_t index = begin + 1; index <= end; ++index) {
    const auto next = index < end ? items.MakePlan(index, plans[index % 2]) : work;
    sampler.Apply(work, next);
    work = next;
  }
}

// Small images share a tile, and with it the cost of starting a plan and a pass.
template <class PlanType>
Tiling StackedTiling(const SampleJob& job, int64_t run_points) {
  Tiling tiling(job, run_points, PlanType::kCapacity);
  tiling.Stack(std::min<int64_t>(512, PlanType::kCapacity), DivideUp(job.out.pixels, kLanes) * kLanes);
  return tiling;
}

template <class T, int kRank, int kTaps>
void SampleChannelsLast(const SampleJob& job, Host& host) {
  using PlanType = PlanFor<T, kRank, kTaps>;
  const Tiling tiling = StackedTiling<PlanType>(job, 512);
  const Items items(job, tiling, job.channels);
  const PixelSampler<T, kRank, kTaps> sampler(job);
  items.ParallelRanges(host, [&](int64_t begin, int64_t end) HWY_ATTR {
    PlanType plan;
    for (int64_t index = begin; index < end; ++index) {
      const auto work = items.MakePlan(index, plan);
      if constexpr (kTaps > 1) plan.FindCoverage(work.tile);
      sampler.Apply(work);
    }
  });
}

template <class T, int kRank, int kTaps>
void SampleByGathering(const SampleJob& job, Host& host) {
  // With few channels the plan should stay near the first-level cache; with many, long runs stream better.
  const Tiling tiling = StackedTiling<PlanFor<T, kRank, kTaps>>(job, job.channels > 4 ? 2048 : 1024);
  // Where tiles are too few to share among threads, channels are shared too, at the price of planning again.
  constexpr int64_t kEnoughTasks = 32;
  const bool all_channels = job.batch / tiling.Stacked() * tiling.PerImage() >= kEnoughTasks;
  const int64_t group = all_channels ? job.channels : std::max<int64_t>(32, kTaskElements / tiling.Points());
  const Items items(job, tiling, std::min(group, job.channels));
  const TileSampler<T, kRank, kTaps> sampler(job);
  items.ParallelRanges(host, [&](int64_t begin, int64_t end) { Gather(sampler, items, begin, end); });
}

template <class T, int kRank, int kTaps>
void SampleByPacking(const SampleJob& job, PackedSampler<T, kRank, kTaps>& packed, Host& host) {
  using PlanType = PlanFor<T, kRank, kTaps>;
  const Tiling tiling(job, 1024, PlanType::kCapacity);
  const Items items(job, tiling, kLanes);
  const TileSampler<T, kRank, kTaps> sampler(job);
  items.ParallelRanges(host, [&](int64_t begin, int64_t end) HWY_ATTR {
    PackedGroup* group = packed.Acquire();
    if (group == nullptr) return Gather(sampler, items, begin, end);
    PlanType plan;
    for (int64_t index = begin; index < end; ++index) {
      const auto work = items.MakePlan(index, plan);
      if (packed.Pays(job, work.end_channel - work.first_channel)) {
        packed.Apply(work, *group);
      } else {
        sampler.Apply(work, work);
      }
    }
    packed.Release(*group);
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
