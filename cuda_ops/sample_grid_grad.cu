// dgrid of GridSampleGrad. One team sums over all of a point's channels, so the order is fixed.
#include <cmath>
#include <type_traits>

#include "cuda_ops/kernels.h"
#include "cuda_ops/sample_plan.h"
#include "cuda_ops/sums.h"

namespace ortops::cuda {
namespace {

template <class T, int kRank, int kTaps, int kPack, class IndexType>
struct GridGradBody {
  using Index = IndexType;
  using Real = RealFor<T>;
  using Taps = Footprint<kRank, kTaps, Real, Index>;
  static constexpr bool kBounded = kIsNarrow<Index> && Taps::kTapCount <= 16;  // 3-D cubic does best by itself
  static constexpr bool kLarge = kTaps == 4 || (kRank == 3 && kPack > 1);
  static constexpr int kResidentBlocks = !kBounded ? 0 : kLarge ? 2 : 3;
  // Packs and cubic's many taps scatter in a second loop, which finds dY in the cache.
  static constexpr bool kOneLoop = kPack == 1 && kTaps == 2;

  SamplePlan<kRank, 1, kPack, Index> plan;
  const T* image;
  const T* output_grad;
  void* grid_grad;
  DataType grid_type;
  AtomicSums<Real> image_sums;  // may be null

  static void Run(const SampleGradJob& job, void* image_sums, Host& host) {
    const GridGradBody body{{job, ShareChannelsInATeam},
                            static_cast<const T*>(job.image),
                            static_cast<const T*>(job.output_grad),
                            job.grid_grad,
                            job.source.type,
                            {static_cast<Real*>(image_sums)}};
    body.plan.Launch(body, host);
  }

  static ORTOPS_DEVICE void AddSlopes(const Taps& footprint, const T* channel, const Pack<T, kPack>& upstream,
                                      Real (&sums)[kRank]) {
    footprint.ForEachRow([&](const auto& row) {
      Real value = 0;
      Real slope = 0;
      ORTOPS_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        const Pack<T, kPack> tap = footprint.template ReadAnyway<kPack>(channel, row, i);
        Real product = 0;
        ORTOPS_UNROLL
        for (int c = 0; c < kPack; ++c) product = std::fma(Widen(tap.at[c]), Widen(upstream.at[c]), product);
        if (!footprint.IsInside(row, i)) product = 0;
        value = std::fma(footprint.axes[0].weight[i], product, value);
        slope = std::fma(footprint.axes[0].slope[i], product, slope);
      }
      sums[0] = std::fma(row.weight, slope, sums[0]);
      sums[1] = std::fma(row.slope_y, value, sums[1]);
      if constexpr (kRank == 3) sums[2] = std::fma(row.slope_z, value, sums[2]);
    });
  }

  ORTOPS_DEVICE void operator()(Index item, Index group) const {
    const auto share = plan.FindShare(item, group);
    Taps footprints[1];
    plan.Place(share, footprints);
    const Taps& footprint = footprints[0];
    const auto upstream_at = [&](Index c) { return output_grad + plan.OutputOffset(share.n, c, share.points[0]); };
    const bool scatters = image_sums.sums != nullptr;
    Real sums[kRank] = {};
    ORTOPS_ROLLED
    for (Index c = share.first_channel; c < share.end_channel; c += plan.ChannelStep()) {
      const auto upstream = LoadPack<kPack>(upstream_at(c));
      AddSlopes(footprint, image + plan.InputOffset(share.n, c), upstream, sums);
      if (kOneLoop && scatters) footprint.Scatter(Widen(upstream.at[0]), image_sums, plan.InputOffset(share.n, c));
    }
    if (!kOneLoop && scatters) {
      // Atomics move one element each, so neighbouring lanes take neighbouring channels.
      ORTOPS_ROLLED
      for (Index c = share.lane; c < share.end_channel; c += plan.Lanes())
        footprint.Scatter(Widen(Load(upstream_at(c))), image_sums, plan.InputOffset(share.n, c));
    }
    Team team(static_cast<int>(share.lane), static_cast<int>(plan.Lanes()));
    const auto& source = plan.Coordinates();
    ORTOPS_UNROLL
    for (int k = 0; k < kRank; ++k) {
      if (!team.Sum(sums[k])) continue;
      const Real gain = footprint.axes[k].gain;
      const Real slope = gain == 0 ? 0 : gain * source.template PixelsPerUnit<Real>(k) * sums[k];
      WriteFloating(grid_grad, grid_type, source.GridOffset(share.n, share.points[0], k), slope);
    }
  }
};

template <class T, int kRank, int kTaps>
void RunGridGradBody(const SampleGradJob& job, void* image_sums, Host& host) {
  if constexpr (!std::is_same_v<T, double>) {
    if (IsNarrow(job)) {
      if constexpr (kTaps == 2) {
        const bool packed = job.channels_last && FitPacks<kFullPack<T>>(job.channels, static_cast<const T*>(job.image),
                                                                        static_cast<const T*>(job.output_grad));
        if (packed) return GridGradBody<T, kRank, kTaps, kFullPack<T>, int32_t>::Run(job, image_sums, host);
      }
      return GridGradBody<T, kRank, kTaps, 1, int32_t>::Run(job, image_sums, host);
    }
  }
  GridGradBody<T, kRank, kTaps, 1, int64_t>::Run(job, image_sums, host);
}

}  // namespace

void SampleGridGrad(const SampleGradJob& job, void* image_sums, Host& host) {
  if (job.sampling.mode == Mode::kNearest) {
    return Clear(job.grid_grad, static_cast<size_t>(job.source.elements) * SizeOf(job.source.type), host);
  }
  VisitFloating(job.type, [&](auto element) {
    VisitInterpolation(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
      RunGridGradBody<decltype(element), decltype(rank)::value, decltype(taps)::value>(job, image_sums, host);
    });
  });
}

}  // namespace ortops::cuda
