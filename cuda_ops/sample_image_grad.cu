// dX of GridSampleGrad: every point adds into its taps.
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
    const auto& footprint = footprints[0];
    ORTOPS_ROLLED
    for (Index c = share.first_channel; c < share.end_channel; c += plan.ChannelStep()) {
      const Index at[] = {plan.OutputOffset(share.n, c, share.points[0])};
      Real upstream[1];
      Gather(output_grad, type, at, upstream);
      const Index channel = plan.InputOffset(share.n, c);
      footprint.ForEachRow([&](const auto& row) {
        ORTOPS_UNROLL
        for (int i = 0; i < kTaps; ++i) {
          if (!footprint.IsInside(row, i)) continue;
          sums.Add(channel + footprint.Offset(row, i), row.weight * footprint.axes[0].weight[i] * upstream[0]);
        }
      });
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
void Scatter(const SampleGradJob& job, const Sums& sums, Host& host) {
  VisitSampling(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    using Body = ScatterBody<Sums, decltype(rank)::value, decltype(taps)::value, Index>;
    const Body body{{job, true}, job.output_grad, job.type, sums};
    body.plan.Launch(body, host);
  });
}

template <class T>
void SumAtomically(const SampleGradJob& job, int64_t count, Host& host) {
  using Real = RealFor<T>;
  using NarrowIndex = std::conditional_t<std::is_same_v<Real, float>, int32_t, int64_t>;
  constexpr bool kInPlace = std::is_same_v<T, Real>;
  const AtomicSums<Real> sums{kInPlace ? static_cast<Real*>(job.image_grad) : ScratchArray<Real>(count, host)};
  Clear(sums.sums, static_cast<size_t>(count) * sizeof(Real), host);
  const auto scatter = IsNarrow(job) ? Scatter<NarrowIndex, AtomicSums<Real>> : Scatter<int64_t, AtomicSums<Real>>;
  scatter(job, sums, host);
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
  Scatter<int64_t>(job, sums, host);
  sums.StartSecondRound();
  Scatter<int64_t>(job, sums, host);
  Launch(TotalBody<Sums>{sums, job.image_grad, job.type}, count, 1, host);
}

}  // namespace

void SampleImageGrad(const SampleGradJob& job, Host& host) {
  const int64_t count = job.batch * job.in.batch_stride;
  VisitFloating(job.type, [&](auto element) {
    using T = decltype(element);
    if (job.deterministic) return SumRepeatably<RealFor<T>>(job, count, host);
    SumAtomically<T>(job, count, host);
  });
}

}  // namespace ortops::cuda
