// Samples a planar image with two to four channels from a pack of all of them, in their own type. A row of a window is
// then a few short loads for all channels.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/interleaved.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/apply/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <int kChannels, class T>
HWY_NOINLINE void Interleave(const T* planes, int64_t plane_size, PixelRange range, T* pixels) {
  const Tag<T> d;
  int64_t i = range.begin;
  for (; i + kLanesOf<T> <= range.end; i += kLanesOf<T>) {
    Vec<T> channel[kChannels];
    for (int c = 0; c < kChannels; ++c) {
      channel[c] = hn::LoadU(d, planes + c * plane_size + i);
      Prefetch(planes + c * plane_size + i, kStreamLeadBytes);
    }
    T* to = pixels + i * kChannels;
    for (int64_t byte = 0; byte < kChannels * kLanesOf<uint8_t>; byte += kCacheLine) {
      Prefetch(to, 2 * kStreamLeadBytes + byte);
    }
    if constexpr (kChannels == 2) hn::StoreInterleaved2(channel[0], channel[1], d, to);
    if constexpr (kChannels == 3) hn::StoreInterleaved3(channel[0], channel[1], channel[2], d, to);
    if constexpr (kChannels == 4) hn::StoreInterleaved4(channel[0], channel[1], channel[2], channel[3], d, to);
  }
  for (; i < range.end; ++i) {
    for (int c = 0; c < kChannels; ++c) pixels[i * kChannels + c] = planes[c * plane_size + i];
  }
}

// Puts into the pack what the item reads. Returns false if that is not worthwhile.
template <int kChannels, class T, class PlanType>
HWY_INLINE bool FillPack(const SampleJob& job, const Item& item, const PlanType& plan, int64_t window_span,
                         Pack& pack) {
  const Tile& tile = item.tile;
  const auto fill = [&](PixelRange range, int64_t row = 0) HWY_ATTR {
    const auto* planes = reinterpret_cast<const Stored<T>*>(ChannelOf<T>(job, tile.RowImage(row), 0));
    Interleave<kChannels>(planes, job.in.pixels, range, pack.Pixels<Stored<T>>() + row * job.in.batch_stride);
  };
  const T* image = ChannelOf<T>(job, tile.n, 0);
  const bool several = tile.stacked && !SharesImage(job);
  for (int64_t row = 0; several && row < tile.rows; ++row) fill({0, job.in.pixels}, row);
  if (several || pack.HoldsAll(image)) return true;
  constexpr int64_t kUnit = kLanesOf<uint8_t>;  // whole vectors of any type
  return pack.Extend(item, image, plan.Reach(tile, window_span).InUnits(kUnit, job.in.pixels), fill);
}

// In the first plane: the rest of the image, or else the next one.
template <class T>
const T* NextToPack(const SampleJob& job, const Tile& tile, const Pack& pack) {
  if (!tile.stacked && pack.Filled().end < job.in.pixels) return ChannelOf<T>(job, tile.n, 0) + pack.Filled().end;
  return ChannelOf<T>(job, tile.RowImage(tile.rows - 1) + 1, 0);
}

// Blend for all channels of a channels-last image, with a lane for each point. It sums down the windows four elements
// at a time, which leaves the fewest to transpose, so the column step of `fours` is 4.
template <class T, int kRank, int kTaps, size_t kChannels>
HWY_INLINE void BlendInFours(const WindowSteps<kRank, kTaps>& fours, const T* image,
                             const Block<float, kRank, kTaps>& block, Vec<float> (&values)[kChannels]) {
  constexpr size_t kFours = (kTaps * kChannels + 3) / 4;
  Vec<float> sums[4][kFours];
  ForEachOfFour([&](auto point) ORTOPS_INLINE_LAMBDA {
    const AcrossPixels<T, kRank, kTaps, decltype(point)::value> view(fours, image, block.offset, kChannels);
    BlendRows<false, kRank - 1>(view, block, 0, sums[point]);
  });
  Vec<float> elements[4 * kFours];
  for (size_t i = 0; i < kFours; ++i) Transpose({sums[0][i], sums[1][i], sums[2][i], sums[3][i]}, elements + 4 * i);
  BlendElements(elements, block, values);
}

template <class T, int kRank, int kTaps, int kChannels>
Outcome Apply(const SampleJob& job, const Item& item, const Item& next, Pack& pack) {
  using BlockType = Block<float, kRank, kTaps>;
  constexpr int64_t kSize = sizeof(T);
  const Tile& tile = item.tile;
  const auto& plan = *static_cast<const Plan<float, kRank, kTaps>*>(item.plan);
  const auto fours = WindowSteps<kRank, kTaps>(job.in, kChannels).WithColumnStep(4);
  if (!FillPack<kChannels, T>(job, item, plan, fours.last / kChannels, pack)) return Outcome::kDeclined;
  const int64_t pitch = tile.stacked ? job.in.batch_stride : 0;
  // A run of points reads what was just packed. A patch of a large image does not, so it asks for corners of the next
  // one's windows.
  const bool fetches_next = tile.IsPatch() && job.in.pixels * kChannels * kSize > kWarmPackBytes &&
                            next.tile.Blocks(kLanes) >= tile.Blocks(kLanes);
  const intptr_t to_next = AddressOf(next.plan) - AddressOf(item.plan);
  const auto blend = [&](const T* image, const BlockType& block, auto& values) ORTOPS_INLINE_LAMBDA {
    const auto* ahead = reinterpret_cast<const BlockType*>(AddressOf(&block) + to_next);  // NOLINT(*-no-int-to-ptr)
    for (int64_t lane = 0; fetches_next && lane < kLanes; lane += 2) {
      const int64_t corner = int64_t{ahead->offset[lane]} * kChannels + (lane % 4 == 0 ? 0 : fours.last);
      PrefetchFar(AddressOf(image) + corner * kSize);
    }
    BlendInFours(fours, image, block, values);
  };
  intptr_t upcoming = AddressOf(NextToPack<T>(job, tile, pack));
  const int64_t plane_bytes = job.in.pixels * kSize;
  const auto fetch = [&](int64_t c, const auto& epilogue, int64_t points, bool streams) ORTOPS_INLINE_LAMBDA {
    // Where a line lasts for two blocks or more, the input and the output take turns.
    constexpr bool kTurns = kLanes * kSize < kCacheLine;
    if (!kTurns || (points & kLanes) != 0) PrefetchFar(upcoming + c * plane_bytes);
    if (!streams && (!kTurns || (points & kLanes) == 0)) Prefetch(epilogue.Upcoming());
    if (c + 1 == kChannels) upcoming += kLanes * kSize;
  };
  const bool nan =
      BlendTile<T, kChannels>(tile, item.upcoming, plan.blocks, pack.Pixels<T>(), pitch, kChannels,
                              StorePlanes<T>::For(job, item), StorePlanes<T>::Streams(job, tile), blend, fetch);
  return nan ? Outcome::kHasNaN : Outcome::kDone;
}

}  // namespace

PackKernel FindInterleavedKernel(const SampleJob& job) {
  PackKernel kernel = nullptr;
  VisitSampler(job, [&](auto zero, auto rank, auto taps) {
    using T = PackedAs<decltype(zero), taps()>;
    if constexpr (HasInterleaved(sizeof(zero), taps(), rank(), kLanes)) {
      const PackKernel kernels[] = {Apply<T, rank(), taps(), 2>, Apply<T, rank(), taps(), 3>,
                                    Apply<T, rank(), taps(), 4>};
      kernel = kernels[job.channels - 2];
    }
  });
  return kernel;
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
