// Samples a planar image with many channels from a pack of one vector of channels, in float. A tap is then one aligned
// load for all of them and not a gather for each, and a transposition turns a block's sums back into planes. With half
// a vector of channels, one load fetches both taps of a linear window's row.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/packed.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/epilogue-inl.h"
#include "cpp_ops/cpu/sample/apply/packed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class T, int kRank, int kTaps, int64_t kWidth>
Outcome Apply(const SampleJob& job, const Item& item, const Item& next_item, Pack& pack) {
  const int64_t channels = item.end_channel - item.first_channel;
  if constexpr (constexpr int64_t kNarrowest = PackedWidth(1, kTaps, kLanes); kNarrowest < kWidth) {
    if (channels <= kNarrowest) return Apply<T, kRank, kTaps, kNarrowest>(job, item, next_item, pack);
  }
  if (item.first_channel > 0 && channels < FewestPackedChannels(kWidth)) return Outcome::kDeclined;  // a thin rest
  constexpr int64_t kPixelBytes = kWidth * sizeof(float);
  const auto& plan = *static_cast<const Plan<float, kRank, kTaps>*>(item.plan);
  const auto window = WindowSteps<kRank, kTaps>(job.in, kWidth).WithColumnStep(kWidth);
  const T* first = ChannelOf<T>(job, item.tile.n, item.first_channel);
  const auto fill = [&](PixelRange range) HWY_ATTR {
    PlanesToPixels<kWidth>(first + range.begin, channels, job.in.pixels, range.Size(),
                           pack.Pixels<float>(kPixelBytes) + range.begin * kWidth);
  };
  if (!pack.HoldsAll(first)) {
    const PixelRange reach = plan.Reach(item.tile, window.last / kWidth).InUnits(2 * kLanes, job.in.pixels);
    if (!pack.Extend(item, first, window.narrow ? PixelRange{0, job.in.pixels} : reach, fill))
      return Outcome::kDeclined;
    if (window.narrow) std::fill_n(pack.Pixels<float>(kPixelBytes) + job.in.pixels * kWidth, kWidth, 0.0F);
  }
  const auto blend = [&](const float* pixels, const auto& block, auto& values)
                         ORTOPS_INLINE_LAMBDA { BlendBlock(window, pixels, block, values); };
  // An output that skips the cache leaves the memory free for the pixels that are packed next.
  const int64_t plane_bytes = job.in.pixels * int64_t{sizeof(T)};
  const int64_t next = pack.Filled().end < job.in.pixels ? pack.Filled().end : channels * job.in.pixels;
  intptr_t upcoming = AddressOf(first + next);
  const auto fetch = [&](int64_t c, const auto& epilogue, int64_t /*points*/, bool streams) ORTOPS_INLINE_LAMBDA {
    PrefetchFar(streams ? upcoming + c * plane_bytes : epilogue.Upcoming());
    if (streams && c + 1 == kWidth) upcoming += kLanes * int64_t{sizeof(T)};
  };
  const bool nan =
      BlendTile<T, kWidth>(item.tile, item.upcoming, plan.blocks, pack.Pixels<float>(kPixelBytes), 0, channels,
                           StorePlanes<T>::For(job, item), StorePlanes<T>::Streams(job, item.tile), blend, fetch);
  return nan ? Outcome::kHasNaN : Outcome::kDone;
}

}  // namespace

PackKernel FindPackedKernel(const SampleJob& job) {
  PackKernel kernel = nullptr;
  VisitSampler(job, [&](auto zero, auto rank, auto taps) {
    using T = PackedAs<decltype(zero), taps()>;
    if constexpr (HasPacked(sizeof(zero), taps())) {
      constexpr int64_t kNarrowest = PackedWidth(1, taps(), kLanes);
      const bool whole = SizeOfPack(job, kLanes).pixel_bytes == sizeof(Vec<float>);
      kernel = whole ? Apply<T, rank(), taps(), kLanes> : Apply<T, rank(), taps(), kNarrowest>;
    }
  });
  return kernel;
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
