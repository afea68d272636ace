// GridSampleGrad: a pass over the tiles for dgrid, then a pass over slabs of the image for dX. Each task owns its slab,
// and plans again the tiles that the first pass saw reach it, so no sum is shared between threads.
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
  SampleGradient(const SampleGradJob& job, Host& host)
      : job_(job),
        host_(host),
        tiling_(job, kGradientPoints, PlanType::kCapacity),
        tiles_(job.batch * tiling_.PerImage()),
        reach_(host, job.image_grad != nullptr ? tiles_ : 0),
        sums_(kNative || job.image_grad == nullptr ? static_cast<Real*>(job.image_grad)
                                                   : ScratchArray<Real>(host, job.batch * job.in.batch_stride)),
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

  void FillSlab(int64_t n, Slab slab) const {
    ForEachPart(n, slab, [&](int64_t first, int64_t count) { std::fill_n(sums_ + first, count, Real{0}); });
    PlanType plan;
    for (int64_t index = n * tiling_.PerImage(); index < (n + 1) * tiling_.PerImage(); ++index) {
      const Slab reach = reach_[index];
      if (reach.end <= slab.begin || reach.begin >= slab.end) continue;
      const Tile tile = tiling_.At(index);
      plan.Make(job_, tile);
      plan.FindCoverage(tile);
      scatter_.Scatter(plan, tile, slab, reach.begin >= slab.begin && reach.end <= slab.end);
    }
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
  Real* sums_;
  ImageGradient<T, kRank, kTaps> scatter_;
  WorkerCount workers_;
};

}  // namespace

void Run(const SampleGradJob& job, Host& host) {
  if (!FitsVectorKernels(job)) return RunScalar(job, host);
  if (job.sampling.mode == Mode::kNearest) {
    if (job.grid_grad != nullptr) std::memset(job.grid_grad, 0, job.source.elements * SizeOf(job.source.type));
    if (job.image_grad == nullptr) return;
  }
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    VisitFloating(job.type, [&](auto zero) {
      SampleGradient<decltype(zero), decltype(rank)::value, decltype(taps)::value>(job, host).Compute();
    });
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
