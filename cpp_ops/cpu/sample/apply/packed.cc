// Samples a planar image with many channels from a pack of one vector of channels, in float. A tap is then one aligned
// load for all of them and not a gather for each, and a transposition turns a block's sums back into planes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/packed.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/apply/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// A gather over the channels is a transposition. Lanes past the last channel repeat it.
template <class T>
HWY_NOINLINE void FillPack(const T* channel, int64_t channels, int64_t plane_size, PixelRange range,
                           float* HWY_RESTRICT pixels) {
  int32_t planes[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) planes[i] = static_cast<int32_t>(std::min(i, channels - 1) * plane_size);
  int64_t pixel = range.begin;
  for (Vec<float> run[4]; pixel + 4 <= range.end; pixel += 4) {
    for (int64_t j = 0; j < kLanes / 4; ++j) {
      Prefetch(channel + planes[(pixel / 4 & 3) * (kLanes / 4) + j], (pixel + kPackLeadPixels) * sizeof(T));
    }
    GatherRuns<4>(channel + pixel, planes, run);
    for (int k = 0; k < 4; ++k) hn::Store(run[k], Tag<float>(), pixels + (pixel + k) * kLanes);
  }
  for (Vec<float> run[1]; pixel < range.end; ++pixel) {
    GatherRuns<1>(channel + pixel, planes, run);
    hn::Store(run[0], Tag<float>(), pixels + pixel * kLanes);
  }
}

// Lane i of values[c] is channel c of point i.
template <int kRank, int kTaps>
HWY_INLINE void BlendBlock(const WindowSteps<kRank, kTaps>& window, const float* pixels,
                           const Block<float, kRank, kTaps>& block, Vec<float> (&values)[kLanes]) {
  constexpr int64_t kFours = kLanes / 4;
  Vec<float> fours[4][kFours];
  ForTaps<4, (kTaps == 4)>([&](int first) ORTOPS_INLINE_LAMBDA {
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kFours; ++i) {
      const int64_t lane = first + 4 * i;
      const AcrossChannels<float, kRank, kTaps> view{window, pixels + block.offset[lane] * kLanes, lane, 0};
      fours[first][i] = Blend<false>(view, block);
    }
    TransposeFours(fours[first]);
  });
  HWY_UNROLL(4)
  for (int64_t i = 0; i < kFours; ++i) Transpose({fours[0][i], fours[1][i], fours[2][i], fours[3][i]}, values + 4 * i);
}

template <class T, int kRank, int kTaps>
Outcome Apply(const SampleJob& job, const Item& item, const Item& /*next*/, Pack& pack) {
  const int64_t channels = item.end_channel - item.first_channel;
  if (item.first_channel > 0 && channels < FewestPackedChannels(kLanes)) return Outcome::kDeclined;  // a thin rest
  const auto& plan = *static_cast<const Plan<float, kRank, kTaps>*>(item.plan);
  const auto window = WindowSteps<kRank, kTaps>(job.in, kLanes).WithColumnStep(kLanes);
  const T* first = ChannelOf<T>(job, item.tile.n, item.first_channel);
  const auto fill = [&](PixelRange range)
                        HWY_ATTR { FillPack(first, channels, job.in.pixels, range, pack.Pixels<float>()); };
  if (!pack.HoldsAll(first)) pack.Extend(item, first, plan.Reach(item.tile, window.last / kLanes), fill);
  const auto blend = [&](const float* pixels, const auto& block, auto& values)
                         ORTOPS_INLINE_LAMBDA { BlendBlock(window, pixels, block, values); };
  const auto fetch = [](int64_t /*c*/, const auto& epilogue, int64_t /*points*/)
                         ORTOPS_INLINE_LAMBDA { PrefetchFar(epilogue.Upcoming()); };
  const bool nan = BlendTile<T, kLanes>(item.tile, plan.blocks, pack.Pixels<float>(), 0, channels,
                                        StorePlanes<T>::For(job, item), blend, fetch);
  return nan ? Outcome::kHasNaN : Outcome::kDone;
}

}  // namespace

PackKernel FindPackedKernel(const SampleJob& job) {
  PackKernel kernel = nullptr;
  VisitSampler(job, [&](auto zero, auto rank, auto taps) {
    using T = decltype(zero);
    if constexpr (HasPacked(std::is_same_v<T, double>, taps())) kernel = Apply<T, rank(), taps()>;
  });
  return kernel;
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
