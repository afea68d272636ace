// LocalCorrelation. A team takes one point, and its lanes share the channels. A query's points are neighbours in a
// block, so they find its features, and most of a window's taps, in the cache.
#include <cmath>
#include <type_traits>

#include "cuda_ops/kernels.h"
#include "cuda_ops/sample_plan.h"

namespace ortops::cuda {
namespace {

// These two put kPack neighbouring channels from each place into `values`.
template <class T>
struct PackReader {
  using Real = RealFor<T>;
  static constexpr int kPack = kFullPack<T>;

  template <class Index, int kPlaces>
  static ORTOPS_DEVICE void Read(const void* data, DataType /*type*/, const Index (&at)[kPlaces],
                                 Real (&values)[kPlaces * kPack]) {
    ORTOPS_UNROLL
    for (int i = 0; i < kPlaces; ++i) {
      const Pack<T, kPack> pack = LoadPack<kPack>(Advance(static_cast<const T*>(data), at[i]));
      ORTOPS_UNROLL
      for (int c = 0; c < kPack; ++c) values[i * kPack + c] = Widen(pack.at[c]);
    }
  }
};

// One kernel for all types keeps the build short.
template <class RealType>
struct ElementReader {
  using Real = RealType;
  static constexpr int kPack = 1;

  template <class Index, int kPlaces>
  static ORTOPS_DEVICE void Read(const void* data, DataType type, const Index (&at)[kPlaces], Real (&values)[kPlaces]) {
    Gather(data, type, at, values);
  }
};

template <class Reader, int kRank, int kTaps, class IndexType>
struct CorrelationBody {
  using Index = IndexType;
  using Real = typename Reader::Real;
  static constexpr int kPack = Reader::kPack;
  static constexpr int kResidentBlocks = kPack == 1 ? 0 : 4;

  SamplePlan<kRank, 1, kPack, Index> plan;
  Divisor<Index> query_points;
  Strides<Index> queries;
  Index points;
  bool multiply_padding;
  DataType type;
  const void* image;
  const void* features;
  void* output;

  static void Run(const CorrelationJob& job, Host& host) {
    const CorrelationBody body{{job, ShareChannelsInATeam},
                               Divisor<Index>(job.out.size[0]),
                               Strides<Index>(job.queries),
                               static_cast<Index>(job.out.pixels),
                               job.multiply_padding,
                               job.type,
                               job.image,
                               job.features,
                               job.output};
    body.plan.Launch(body, host);
  }

  ORTOPS_DEVICE void operator()(Index item, Index group) const {
    const auto share = plan.FindShare(item, group);
    Footprint<kRank, kTaps, Real, Index> footprints[1];
    plan.Place(share, footprints);
    const auto& footprint = footprints[0];
    Index query = share.points[0];
    query_points.Peel(query);
    Real sum = 0;
    bool is_multiplied = multiply_padding;
    ORTOPS_ROLLED
    for (Index c = share.first_channel; c < share.end_channel; c += plan.ChannelStep()) {
      const Index feature_at[] = {queries.Offset(share.n, c, query)};
      const Index first_pixel = plan.InputOffset(share.n, c);
      Real feature[kPack];
      Real samples[kPack] = {};
      Reader::Read(features, type, feature_at, feature);
      footprint.ForEachRow([&](const auto& row) {
        Index at[kTaps];  // a tap outside the image reads the first pixel, and is dropped afterwards
        ORTOPS_UNROLL
        for (int i = 0; i < kTaps; ++i)
          at[i] = first_pixel + (footprint.IsInside(row, i) ? footprint.Offset(row, i) : 0);
        Real taps[kTaps * kPack];
        Reader::Read(image, type, at, taps);
        ORTOPS_UNROLL
        for (int i = 0; i < kTaps; ++i) {
          if (!footprint.IsInside(row, i)) continue;
          is_multiplied = true;
          const Real weight = row.weight * footprint.axes[0].weight[i];
          ORTOPS_UNROLL
          for (int k = 0; k < kPack; ++k) samples[k] = std::fma(weight, taps[i * kPack + k], samples[k]);
        }
      });
      ORTOPS_UNROLL
      for (int k = 0; k < kPack; ++k) sum = std::fma(samples[k], feature[k], sum);
    }
    if (!is_multiplied) sum = 0;
    Team team(static_cast<int>(share.lane), static_cast<int>(plan.Lanes()));
    if (team.Sum(sum)) WriteFloating(output, type, share.n * points + share.points[0], sum);
  }
};

template <class T, int kRank, int kTaps>
void RunCorrelationBody(const CorrelationJob& job, Host& host) {
  if constexpr (kTaps == 2 && !std::is_same_v<T, double>) {
    if (IsNarrow(job)) {
      if constexpr (kRank == 2) {
        if (job.in.channel_stride == 1 && job.queries.channel_stride == 1 &&
            FitPacks<kFullPack<T>>(job.channels, static_cast<const T*>(job.image), static_cast<const T*>(job.features)))
          return CorrelationBody<PackReader<T>, kRank, kTaps, int32_t>::Run(job, host);
      }
      return CorrelationBody<ElementReader<float>, kRank, kTaps, int32_t>::Run(job, host);
    }
  }
  CorrelationBody<ElementReader<double>, kRank, kTaps, int64_t>::Run(job, host);
}

}  // namespace

void Correlation(const CorrelationJob& job, Host& host) {
  VisitFloating(job.type, [&](auto element) {
    VisitSampling(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
      RunCorrelationBody<decltype(element), decltype(rank)::value, decltype(taps)::value>(job, host);
    });
  });
}

}  // namespace ortops::cuda
