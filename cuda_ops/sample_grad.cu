// GridSampleGrad. For dX every point adds into its taps, in the kernel of dgrid if that runs too.
#include <type_traits>

#include "cuda_ops/kernels.h"
#include "cuda_ops/sample_plan.h"
#include "cuda_ops/sums.h"

namespace ortops::cuda {
namespace {

// The atomics set the pace, so dY's type can be a run-time switch.
template <class Sums, int kRank, int kTaps, class IndexType>
struct ScatterBody {
  using Index = IndexType;
  using Real = typename Sums::Real;

  SamplePlan<kRank, 1, 1, Index> plan;
  const void* output_grad;
  DataType type;
  Sums sums;

  ORTOPS_DEVICE void operator()(Index item, Index group) const {
    const auto share = plan.FindShare(item, group);
    Footprint<kRank, kTaps, Real, Index> footprints[1];
    plan.Place(share, footprints);
    ORTOPS_ROLLED
    for (Index c = share.first_channel; c < share.end_channel; c += plan.ChannelStep()) {
      const Index at[] = {plan.OutputOffset(share.n, c, share.points[0])};
      Real upstream[1];
      Gather(output_grad, type, at, upstream);
      footprints[0].Scatter(upstream[0], sums, plan.InputOffset(share.n, c));
    }
  }
};

template <class Sums>
struct TotalBody {
  using Index = int64_t;

  Sums sums;
  void* image_grad;
  DataType type;

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    WriteFloating(image_grad, type, item, sums.Total(item));
  }
};

template <class Index, class Sums>
void RunScatterBody(const SampleGradJob& job, const Sums& sums, Host& host) {
  VisitSampling(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    using Body = ScatterBody<Sums, decltype(rank)::value, decltype(taps)::value, Index>;
    const Body body{{job, SplitChannels}, job.output_grad, job.type, sums};
    body.plan.Launch(body, host);
  });
}

template <class Sums>
void Scatter(const SampleGradJob& job, const Sums& sums, Host& host) {
  if constexpr (std::is_same_v<typename Sums::Real, float>) {
    if (IsNarrow(job)) return RunScatterBody<int32_t>(job, sums, host);
  }
  RunScatterBody<int64_t>(job, sums, host);
}

template <class T>
void SumAtomically(const SampleGradJob& job, int64_t count, bool with_grid_grad, Host& host) {
  using Real = RealFor<T>;
  constexpr bool kInPlace = std::is_same_v<T, Real>;
  const AtomicSums<Real> sums{kInPlace ? static_cast<Real*>(job.image_grad) : ScratchArray<Real>(count, host)};
  Clear(sums.sums, static_cast<size_t>(count) * sizeof(Real), host);
  with_grid_grad ? SampleGridGrad(job, sums.sums, host) : Scatter(job, sums, host);
  if constexpr (!kInPlace) Launch(TotalBody<AtomicSums<Real>>{sums, job.image_grad, job.type}, count, 1, host);
}

template <class Real>
void SumRepeatably(const SampleGradJob& job, int64_t count, Host& host) {
  using Sums = RepeatableSums<Real>;
  int64_t most_terms = job.out.pixels;  // padding can send all of a point's taps to one pixel
  for (int k = 0; k < job.rank; ++k) most_terms *= TapCount(job.sampling.mode);
  void* memory = host.Scratch(Sums::Bytes(count));
  Clear(memory, Sums::Bytes(count), host);
  Sums sums(memory, count, most_terms);
  Scatter(job, sums, host);
  sums.StartSecondRound();
  Scatter(job, sums, host);
  Launch(TotalBody<Sums>{sums, job.image_grad, job.type}, count, 1, host);
}

}  // namespace

void SampleGrad(const SampleGradJob& job, Host& host) {
  const bool fused = job.image_grad != nullptr && job.grid_grad != nullptr && !job.deterministic &&
                     job.sampling.mode != Mode::kNearest && CurrentTuning().fuse_gradients;
  if (job.grid_grad != nullptr && !fused) SampleGridGrad(job, nullptr, host);
  if (job.image_grad == nullptr) return;
  const int64_t count = job.batch * job.in.batch_stride;
  VisitFloating(job.type, [&](auto element) {
    using T = decltype(element);
    if (job.deterministic) return SumRepeatably<RealFor<T>>(job, count, host);
    SumAtomically<T>(job, count, fused, host);
  });
}

}  // namespace ortops::cuda
