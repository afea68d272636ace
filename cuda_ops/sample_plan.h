// What the sampler, its two gradients and the correlation share: which points and channels a thread takes, and their
// footprints.
#pragma once

#include <algorithm>
#include <type_traits>

#include "cpp_ops/core/jobs.h"
#include "cpp_ops/core/visit.h"
#include "cuda_ops/divisor.h"
#include "cuda_ops/footprint.h"
#include "cuda_ops/point_source.h"
#include "cuda_ops/team.h"

namespace ortops::cuda {

// Calls visit(rank, taps per axis) for linear or cubic.
template <class Visitor>
void VisitInterpolation(int rank, Mode mode, const Visitor& visit) {
  VisitRank(rank, [&](auto axes) {
    if (mode == Mode::kLinear) return visit(axes, Constant<2>{});
    visit(axes, Constant<4>{});
  });
}

template <class Visitor>
void VisitSampling(int rank, Mode mode, const Visitor& visit) {
  if (mode != Mode::kNearest) return VisitInterpolation(rank, mode, visit);
  VisitRank(rank, [&](auto axes) { visit(axes, Constant<1>{}); });
}

inline bool HasDoubleCoordinates(const Sampler& sampler) {
  return NeedsDoubleCoordinates(sampler.type, sampler.source.type, sampler.sampling.mode);
}

// Narrow kernels have int32 indices and float coordinates. The others serve every job.
inline bool IsNarrow(const Sampler& sampler) {
  return !HasDoubleCoordinates(sampler) && FitNarrow(InputElements(sampler), sampler.batch * sampler.out.batch_stride,
                                                     sampler.source.elements, sampler.out.size[0] * sampler.rank);
}

// How channels are dealt out, in packs. `lanes` neighbouring threads share a point and take neighbouring
// packs; each group of the launch has a range of its own.
struct ChannelSplit {
  int64_t lanes, per_group;
};

inline constexpr int64_t kFewestChannels = 4;  // for one thread, or finding the footprint outweighs using it

inline int64_t CountLanes(const Sampler& sampler, int pack, int64_t most) {
  int64_t lanes = 1;
  while (lanes < most && 2 * lanes * std::max<int64_t>(pack, kFewestChannels) <= sampler.channels) lanes *= 2;
  return lanes;
}

// A cache line of full packs, or a warp.
inline int64_t LanesForChannelsLast(const Sampler& sampler, int pack) {
  return sampler.channels_last ? CountLanes(sampler, pack, pack > 1 ? 8 : kWarpThreads) : 1;
}

inline ChannelSplit SplitChannels(const Sampler& sampler, int pack, int64_t point_threads) {
  const int64_t lanes = LanesForChannelsLast(sampler, pack);
  const int64_t groups = std::min(DivideUp(CurrentTuning().busy_threads, point_threads * lanes), kMaxGroups);
  const int64_t unit = std::max<int64_t>(pack, kFewestChannels) * lanes;
  return {lanes, DivideUp(DivideUp(sampler.channels, groups), unit) * unit};
}

// For sums over a point's channels: one group, whose lanes are a team.
inline ChannelSplit ShareChannelsInATeam(const Sampler& sampler, int pack, int64_t point_threads) {
  constexpr int64_t kMostPlanarLanes = 4;  // leaves a warp eight neighbouring points, which fill a sector of dY
  const int64_t to_fill = std::min(CurrentTuning().team_threads / point_threads, kMostPlanarLanes);
  return {sampler.channels_last ? LanesForChannelsLast(sampler, pack) : CountLanes(sampler, pack, to_fill),
          sampler.channels};
}

template <class Index>
struct Strides {
  Index batch, channel, pixel;

  explicit Strides(const Layout& layout)
      : batch(static_cast<Index>(layout.batch_stride)),
        channel(static_cast<Index>(layout.channel_stride)),
        pixel(static_cast<Index>(layout.pixel_stride)) {}
  ORTOPS_DEVICE Index Offset(Index n, Index c, Index p) const { return n * batch + c * channel + p * pixel; }
};

// A thread takes kPoints points of one image, `pitch` apart, and kPack channels at a time.
template <int kRank, int kPoints, int kPack, class Index>
class SamplePlan {
 public:
  struct Share {
    Index n;
    Index points[kPoints];  // past the image's end, the last point stands in
    bool real[kPoints];     // false for those
    Index lane, first_channel, end_channel;
  };

  SamplePlan(const Sampler& sampler, decltype(SplitChannels)& split)
      : source_(sampler),
        extent_(sampler.in.size, sampler.in.pixel_stride),
        sampling_(sampler.sampling),
        double_coordinates_(HasDoubleCoordinates(sampler)),
        in_(sampler.in),
        out_(sampler.out),
        points_(static_cast<Index>(sampler.out.pixels)),
        channels_(static_cast<Index>(sampler.channels)),
        pitch_(ChoosePitch(sampler.out)),
        bands_(DivideUp<int64_t>(points_, int64_t{pitch_.Value()} * kPoints)),
        point_threads_(sampler.batch * bands_.Value() * pitch_.Value()),
        split_(split(sampler, kPack, point_threads_)),
        lanes_(split_.lanes) {}

  template <class Body>
  void Launch(const Body& body, Host& host) const {
    cuda::Launch(body, point_threads_ * split_.lanes, DivideUp<int64_t>(channels_, split_.per_group), host);
  }

  ORTOPS_DEVICE Share FindShare(Index item, Index group) const {
    Share share;
    share.n = item;
    const Index group_begin = group * static_cast<Index>(split_.per_group);
    const Index group_end = group_begin + static_cast<Index>(split_.per_group);
    share.lane = lanes_.Peel(share.n);
    share.first_channel = group_begin + share.lane * kPack;
    share.end_channel = group_end < channels_ ? group_end : channels_;
    const Index column = pitch_.Peel(share.n);
    const Index band = bands_.Peel(share.n);
    ORTOPS_UNROLL
    for (int j = 0; j < kPoints; ++j) {
      const Index point = (band * kPoints + j) * pitch_.Value() + column;
      share.real[j] = point < points_;
      share.points[j] = share.real[j] ? point : points_ - 1;
    }
    return share;
  }

  template <int kTaps, class Real>
  ORTOPS_DEVICE void Place(const Share& share, Footprint<kRank, kTaps, Real, Index> (&footprints)[kPoints]) const {
    constexpr bool kAlwaysDouble = std::is_same_v<Real, double> && kTaps > 1;
    VisitCoord<Index>(kAlwaysDouble || double_coordinates_, [&](auto coord) {
      decltype(coord) pixels[kPoints * kRank];
      source_.FindPixels(share.n, share.points, pixels);
      ORTOPS_UNROLL
      for (int j = 0; j < kPoints; ++j) footprints[j].Place(&pixels[j * kRank], extent_, sampling_);
    });
  }

  ORTOPS_DEVICE Index Lanes() const { return lanes_.Value(); }
  ORTOPS_DEVICE Index ChannelStep() const { return lanes_.Value() * kPack; }
  ORTOPS_DEVICE Index InputOffset(Index n, Index channel) const { return in_.Offset(n, channel, 0); }
  ORTOPS_DEVICE Index OutputOffset(Index n, Index channel, Index point) const { return out_.Offset(n, channel, point); }
  ORTOPS_DEVICE const PointSource<kRank, Index>& Coordinates() const { return source_; }

 private:
  // Points above one another read mostly the same cache lines, rotated or not. That needs rows that fill a warp, and
  // enough of them that an unfinished last band does not matter.
  static int64_t ChoosePitch(const Layout& out) {
    const bool stack_rows = kPoints > 1 && out.size[0] >= 32 && out.pixels / out.size[0] >= int64_t{8} * kPoints;
    return stack_rows ? out.size[0] : DivideUp<int64_t>(out.pixels, kPoints);
  }

  PointSource<kRank, Index> source_;
  Extent<kRank, Index> extent_;
  Sampling sampling_;
  bool double_coordinates_;
  Strides<Index> in_, out_;
  Index points_, channels_;
  Divisor<Index> pitch_, bands_;
  int64_t point_threads_;
  ChannelSplit split_;
  Divisor<Index> lanes_;
};

}  // namespace ortops::cuda
