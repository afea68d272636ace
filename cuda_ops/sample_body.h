// The forward sampler. For nearest, T is any type of the elements' size.
#pragma once

#include <type_traits>

#include "cuda_ops/sample_plan.h"

namespace ortops::cuda {

template <class T, int kRank, int kTaps, int kPack, class IndexType>
struct SampleBody {
  using Index = IndexType;
  using Real = RealFor<T>;
  using Taps = Footprint<kRank, kTaps, Real, Index>;
  // One small point leaves too few loads in flight to fill the memory bus.
  static constexpr int kLoads = kTaps == 1 ? 4 : ORTOPS_SAMPLER_LOADS;
  static constexpr int kPoints = !kIsNarrow<Index> || kPack > 1 ? 1 : std::max(kLoads / Taps::kTapCount, 1);
  // 2-D cubic and the long packs of small types do well by themselves, and would spill.
  static constexpr bool kBounded = kIsNarrow<Index> && kTaps > 1 && kPack <= 4 && !(kRank == 2 && kTaps == 4);
  static constexpr bool kLarge = Taps::kTapCount * kPack > 16;
  static constexpr int kResidentBlocks = kBounded ? std::min(ORTOPS_SAMPLER_BLOCKS, kLarge ? 3 : 4) : 0;

  SamplePlan<kRank, kPoints, kPack, Index> plan;
  const T* image;
  T* output;

  static void Run(const SampleJob& job, Host& host) {
    const SampleBody body{{job, SplitChannels}, static_cast<const T*>(job.image), static_cast<T*>(job.output)};
    body.plan.Launch(body, host);
  }

  static ORTOPS_DEVICE Pack<T, kPack> Evaluate(const Taps& footprint, const T* channel) {
    Pack<T, kPack> result;
    if constexpr (kTaps == 1) {
      footprint.ForEachRow([&](const auto& row) { result = footprint.template Read<kPack>(channel, row, 0); });
    } else {
      Real sums[kPack];
      footprint.Interpolate(channel, sums);
      ORTOPS_UNROLL
      for (int c = 0; c < kPack; ++c) result.at[c] = Narrow<T>(sums[c]);
    }
    return result;
  }

  ORTOPS_DEVICE void operator()(Index item, Index group) const {
    const auto share = plan.FindShare(item, group);
    Taps footprints[kPoints];
    plan.Place(share, footprints);
    ORTOPS_ROLLED
    for (Index c = share.first_channel; c < share.end_channel; c += plan.ChannelStep()) {
      const T* channel = image + plan.InputOffset(share.n, c);
      Pack<T, kPack> results[kPoints];
      ORTOPS_UNROLL
      for (int j = 0; j < kPoints; ++j) results[j] = Evaluate(footprints[j], channel);
      ORTOPS_UNROLL
      for (int j = 0; j < kPoints; ++j) {
        if (share.real[j]) StorePack(results[j], output + plan.OutputOffset(share.n, c, share.points[j]));
      }
    }
  }
};

template <class T, int kRank, int kTaps>
void RunSampleBody(const SampleJob& job, Host& host) {
  if constexpr (!std::is_same_v<T, double>) {
    if (IsNarrow(job)) {
      if constexpr (kTaps < 4) {
        const bool packed = job.channels_last && FitPacks<kFullPack<T>>(job.channels, static_cast<const T*>(job.image),
                                                                        static_cast<T*>(job.output));
        if (packed) return SampleBody<T, kRank, kTaps, kFullPack<T>, int32_t>::Run(job, host);
      }
      return SampleBody<T, kRank, kTaps, 1, int32_t>::Run(job, host);
    }
  }
  SampleBody<T, kRank, kTaps, 1, int64_t>::Run(job, host);
}

}  // namespace ortops::cuda
