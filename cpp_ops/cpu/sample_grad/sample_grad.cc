// GridSampleGrad: a pass over the tiles for dgrid, then a pass over slabs of the image for dX. Each task owns its slab,
// and plans again the tiles that the first pass saw reach it, so no sum is shared between threads. Packed, it sums a
// few planes at a time in a channels-last pack, where a tap is one addition for all of them.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample_grad/sample_grad.cc"
#include <hwy/foreach_target.h>

#include <atomic>

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/sample_grad/grid_grad-inl.h"
#include "cpp_ops/cpu/sample_grad/image_grad-inl.h"
#include "cpp_ops/cpu/scalar/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// The host does not say how many threads it has, so count the tasks that run at one time.
class WorkerCount {
 public:
  void Enter() {
    const int64_t now = ++active_;
    for (int64_t seen = most_; seen < now && !most_.compare_exchange_weak(seen, now);) {
    }
  }
  void Leave() { --active_; }
  int64_t Most() const { return most_; }

 private:
  std::atomic<int64_t> active_{0}, most_{1};
};

template <class T, int kRank, int kTaps>
class SampleGradient {
 public:
  SampleGradient(Strategy strategy, const SampleGradJob& job, Host& host)
      : job_(job),
        host_(host),
        tiling_(job, kGradientPoints, PlanType::kCapacity),
        tiles_(job.batch * tiling_.PerImage()),
        reach_(host, job.image_grad != nullptr ? tiles_ : 0),
        pack_width_(strategy != Strategy::kPacked                 ? 0
                    : job.channels < FewestPackedChannels(kLanes) ? 4
                                                                  : kLanes),
        sums_(MakeSums()),
        scatter_(job, sums_) {}

  void Compute() {
    const int64_t grain = kTaskElements / (tiling_.Points() * job_.channels);
    ParallelRanges(host_, tiles_, grain, [&](int64_t begin, int64_t end) { VisitTiles(begin, end); });
    if (job_.image_grad == nullptr) return;
    // A tile is planned again for each slab that it reaches, so make no more slabs than the threads need.
    const int64_t slabs = std::min(DivideUp(workers_.Most(), job_.batch), job_.in.size[kRank - 1]);
    const int64_t slab_grain = slabs > 1 ? 1 : grain / tiling_.PerImage();
    ParallelEach(host_, job_.batch * slabs, slab_grain,
                 [&](int64_t i) { FillSlab(i / slabs, SlabAt(i % slabs, slabs)); });
  }

 private:
  using Real = RealFor<T>;
  using PlanType = PlanFor<T, kRank, kTaps>;
  static constexpr bool kNative = std::is_same_v<T, Real>;

  Real* MakeSums() const {
    if (pack_width_ > 0) return ScratchArray<Real>(host_, job_.batch * job_.in.pixels * pack_width_);
    if (kNative || job_.image_grad == nullptr) return static_cast<Real*>(job_.image_grad);
    return ScratchArray<Real>(host_, job_.batch * job_.in.batch_stride);
  }

  void VisitTiles(int64_t begin, int64_t end) {
    workers_.Enter();
    PlanType plan;
    for (int64_t index = begin; index < end; ++index) {
      const Tile tile = tiling_.At(index);
      if (kTaps == 1 || job_.grid_grad == nullptr) {
        plan.Make(job_, tile);
      } else if constexpr (kTaps > 1) {
        GridGradient<T, kRank, kTaps>(job_).Compute(tile, plan);
      }
      if (job_.image_grad != nullptr) reach_[index] = scatter_.Reach(plan, tile);
    }
    workers_.Leave();
  }

  Slab SlabAt(int64_t index, int64_t slabs) const {
    const int64_t layers = job_.in.size[kRank - 1];
    const int64_t layer_pixels = job_.in.pixels / layers;
    return {index * layers / slabs * layer_pixels, (index + 1) * layers / slabs * layer_pixels};
  }

  // Calls body(first element, count) for each contiguous part of a slab.
  template <class Body>
  void ForEachPart(int64_t n, Slab slab, const Body& body) const {
    for (int64_t c = 0; c < (job_.channels_last ? 1 : job_.channels); ++c) {
      body(job_.in.At(n, c, slab.begin), slab.Size() * job_.in.pixel_stride);
    }
  }

  // Calls scatter(plan, tile, whether its reach lies within the slab).
  template <class Scatter>
  void ForEachTile(int64_t n, Slab slab, const Scatter& scatter) const {
    PlanType plan;
    for (int64_t index = n * tiling_.PerImage(); index < (n + 1) * tiling_.PerImage(); ++index) {
      const Slab reach = reach_[index];
      if (reach.end <= slab.begin || reach.begin >= slab.end) continue;
      const Tile tile = tiling_.At(index);
      plan.Make(job_, tile);
      plan.FindCoverage(tile);
      scatter(plan, tile, reach.begin >= slab.begin && reach.end <= slab.end);
    }
  }

  template <int64_t kWidth>
  void FillThroughPack(int64_t n, Slab slab) const {
    float* pack = sums_ + n * job_.in.pixels * kWidth;
    for (int64_t first = 0; first < job_.channels; first += kWidth) {
      const int64_t channels = std::min(kWidth, job_.channels - first);
      std::fill_n(pack + slab.begin * kWidth, slab.Size() * kWidth, 0.0F);
      ForEachTile(n, slab, [&](const PlanType& plan, const Tile& tile, bool contained) {
        scatter_.template ScatterPacked<kWidth>(plan, tile, slab, contained, first, channels, pack);
      });
      PixelsToPlanes<kWidth>(pack + slab.begin * kWidth, slab.Size(), channels, job_.in.pixels,
                             static_cast<T*>(job_.image_grad) + job_.in.At(n, first, slab.begin));
    }
  }

  void FillSlab(int64_t n, Slab slab) const {
    if constexpr (kTaps > 1 && HasPacked(sizeof(T), kTaps)) {
      if (pack_width_ > 0) return pack_width_ == 4 ? FillThroughPack<4>(n, slab) : FillThroughPack<kLanes>(n, slab);
    }
    ForEachPart(n, slab, [&](int64_t first, int64_t count) { std::fill_n(sums_ + first, count, Real{0}); });
    ForEachTile(n, slab, [&](const PlanType& plan, const Tile& tile, bool contained) {
      scatter_.Scatter(plan, tile, slab, contained);
    });
    if constexpr (!kNative) {
      ForEachPart(n, slab, [&](int64_t first, int64_t count) HWY_ATTR {
        ConvertRow(sums_ + first, count, static_cast<T*>(job_.image_grad) + first);
      });
    }
  }

  const SampleGradJob& job_;
  Host& host_;
  Tiling tiling_;
  int64_t tiles_;
  Table<Slab> reach_;
  int64_t pack_width_;  // or 0
  Real* sums_;
  ImageGradient<T, kRank, kTaps> scatter_;
  WorkerCount workers_;
};

}  // namespace

void RunWith(Strategy strategy, const SampleGradJob& job, Host& host) {
  if (strategy == Strategy::kScalar) return RunScalar(job, host);
  if (job.sampling.mode == Mode::kNearest) {
    if (job.grid_grad != nullptr) std::memset(job.grid_grad, 0, job.source.elements * SizeOf(job.source.type));
    if (job.image_grad == nullptr) return;
  }
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    VisitFloating(job.type, [&](auto zero) {
      SampleGradient<decltype(zero), decltype(rank)::value, decltype(taps)::value>(strategy, job, host).Compute();
    });
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
