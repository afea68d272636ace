// GridSample and the fused warps: shares tiles and channels among tasks.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/direct_nearest-inl.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/packed_sampler-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/pointwise.h"
#include "cpp_ops/cpu/tile_sampler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// The items of a job, in the order image, group of channels, tile.
class Items {
 public:
  struct Item {
    Tiling::Cursor tile;
    int64_t first_channel;
  };

  Items(const SampleJob& job, const Tiling& tiling, int64_t group)
      : job_(job), tiling_(tiling), group_(group), groups_(DivideUp(job.channels, group)) {}

  template <class Body>
  void ParallelRanges(Host& host, const Body& body) const {
    const int64_t grain = 2 * kTaskElements / (tiling_.Points() * group_);
    cpu::ParallelRanges(host, job_.batch * groups_ * tiling_.PerImage(), grain, body);
  }

  Item At(int64_t index) const {
    const int64_t plane = index / tiling_.PerImage();
    return {tiling_.CursorAt(plane / groups_, index % tiling_.PerImage()), plane % groups_ * group_};
  }

  // Stays on the last image when there is no next one.
  Item After(Item item) const {
    if (tiling_.Advance(item.tile)) return item;
    item.first_channel = item.first_channel + group_ < job_.channels ? item.first_channel + group_ : 0;
    if (item.first_channel == 0 && item.tile.n + 1 < job_.batch) ++item.tile.n;
    return item;
  }

  Tile TileOf(const Item& item) const { return tiling_.At(item.tile); }

  template <class PlanType>
  Work<PlanType> MakePlan(const Item& item, PlanType& plan) const {
    plan.Make(job_, TileOf(item));
    return {TileOf(item), item.first_channel, std::min(item.first_channel + group_, job_.channels), &plan};
  }

 private:
  const SampleJob& job_;
  const Tiling& tiling_;
  int64_t group_, groups_;
};

// Plans one item ahead, so that the sampler can prefetch.
template <class T, int kRank, int kTaps>
HWY_NOINLINE void Gather(const TileSampler<T, kRank, kTaps>& sampler, const Items& items, int64_t begin, int64_t end) {
  PlanFor<T, kRank, kTaps> plans[2];
  Items::Item item = items.At(begin);
  auto work = items.MakePlan(item, plans[begin % 2]);
  item = items.After(item);
  for (int64_t index = begin + 1; index <= end; ++index) {
    const auto next = index < end ? items.MakePlan(item, plans[index % 2]) : work;
    item = items.After(item);
    sampler.Apply(work, next, items.TileOf(item));
    work = next;
  }
}

template <class T, int kRank, int kTaps>
void SampleByGathering(const SampleJob& job, Host& host) {
  // With few channels the plan should stay in the first-level cache; with many, long runs stream better.
  const int64_t points = job.channels > 4 && !job.channels_last ? 2048 : 512;
  const Tiling tiling(job, points, PlanFor<T, kRank, kTaps>::kCapacity);
  // Where tiles are too few to share among threads, channels are shared too, at the price of planning again.
  constexpr int64_t kEnoughTasks = 32;
  const bool all_channels = job.channels_last || job.batch * tiling.PerImage() >= kEnoughTasks;
  const int64_t group = all_channels ? job.channels : std::max<int64_t>(32, kTaskElements / tiling.Points());
  const Items items(job, tiling, std::min(group, job.channels));
  const TileSampler<T, kRank, kTaps> sampler(job);
  items.ParallelRanges(host, [&](int64_t begin, int64_t end) { Gather(sampler, items, begin, end); });
}

template <class T, int kRank, int kTaps>
void SampleByPacking(const SampleJob& job, PackedSampler<T, kRank, kTaps>& packed, Host& host) {
  using PlanType = PlanFor<T, kRank, kTaps>;
  const Tiling tiling(job, 512, PlanType::kCapacity);
  const Items items(job, tiling, packed.Depth());
  const TileSampler<T, kRank, kTaps> sampler(job);
  items.ParallelRanges(host, [&](int64_t begin, int64_t end) HWY_ATTR {
    PackedGroup* group = packed.Acquire();
    if (group == nullptr) return Gather(sampler, items, begin, end);
    PlanType plan;
    Items::Item item = items.At(begin);
    for (int64_t index = begin; index < end; ++index, item = items.After(item)) {
      const auto work = items.MakePlan(item, plan);
      if (packed.Pays(job, work.end_channel - work.first_channel)) {
        packed.Apply(work, *group);
      } else {
        sampler.Apply(work, work, work.tile);
      }
    }
    packed.Release(*group);
  });
}

template <class T, int kRank, int kTaps>
void Sample(const SampleJob& job, Host& host) {
  if constexpr (kTaps == 1 && kRank == 2 && kGathers) {
    if (SuitsDirectNearest(job)) return SampleNearestDirectly<T>(job, host);
  }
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
