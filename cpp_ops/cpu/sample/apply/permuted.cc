// Nearest sampling of several planes, where the points follow the rows of the image. A block then falls into a few runs
// whose pixels lie side by side, and one load and one permute fetch a run of a channel.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/permuted.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/apply/epilogue-inl.h"

#if HWY_TARGET <= HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// It only moves bits, so it takes any words for floats.
template <size_t kChannels>
HWY_NOINLINE void Permute(const SampleJob& job, const Item& item) {
  const Tag<float> d;
  const Tag<uint32_t> words;
  const Tag<int32_t> ints;
  const int64_t plane = job.in.channel_stride;
  const auto last_start = static_cast<int32_t>(job.in.pixels - kLanes);
  const intptr_t lead = kPermutedLeadRows * job.in.size[0] * int64_t{sizeof(float)};
  const float* middle = nullptr;  // of the last block, in the first plane
  const auto pick = [&](const float* image, const Block<float, 2, 1>& block,
                        Vec<float>(&values)[kChannels]) ORTOPS_INLINE_LAMBDA {
    const auto offsets = hn::Load(ints, block.offset);
    // A run goes on by one pixel or by none, so it fits a vector.
    const auto steps = hn::BitCast(words, hn::Sub(offsets, hn::Slide1Up(ints, offsets)));
    uint64_t starts = hn::BitsFromMask(words, hn::Gt(steps, hn::Set(words, 1))) | 1U;
    for (Vec<float>& value : values) value = hn::Zero(d);
    middle = image + block.offset[kLanes / 2];
    do {
      const int32_t start = std::min(block.offset[hwy::Num0BitsBelowLS1Bit_Nonzero64(starts)], last_start);
      const auto places = hn::Sub(offsets, hn::Set(ints, start));
      const auto within = hn::And(places, hn::Set(ints, kLanes - 1));
      const auto is_loaded = hn::RebindMask(d, hn::Eq(places, within));
      HWY_UNROLL(8)
      for (size_t c = 0; c < kChannels; ++c) {
        const Vec<float> run = hn::LoadU(d, image + static_cast<int64_t>(c) * plane + start);
        values[c] = hn::IfThenElse(is_loaded, hn::TableLookupLanes(run, hn::IndicesFromVec(d, within)), values[c]);
      }
    } while ((starts &= starts - 1) != 0);
    for (Vec<float>& value : values) value = hn::And(value, hn::BitCast(d, hn::Load(ints, block.is_tap)));
  };
  const auto fetch = [&](int64_t c, const auto& epilogue, int64_t /*points*/, bool streams) ORTOPS_INLINE_LAMBDA {
    Prefetch(middle + c * plane, lead);
    if (!streams) Prefetch(epilogue.Upcoming());
  };
  const Tile& tile = item.tile;
  BlendTile<float, kChannels>(tile, item.upcoming, static_cast<const Plan<float, 2, 1>*>(item.plan)->blocks,
                              ChannelOf<float>(job, tile.n, item.first_channel), tile.stacked ? job.in.batch_stride : 0,
                              kChannels, StorePlanes<float>::For(job, item), StorePlanes<float>::Streams(job, tile),
                              pick, fetch);
}

}  // namespace

void ApplyPermuted(const SampleJob& job, const Item& item, const Item& /*next*/) {
  constexpr decltype(&Permute<1>) kKernels[kPermutedChannels] = {Permute<1>, Permute<2>, Permute<3>, Permute<4>};
  for (Item rest = item; rest.first_channel < item.end_channel; rest.upcoming = {}) {
    const int64_t left = item.end_channel - rest.first_channel;
    const int64_t channels = DivideUp(left, DivideUp(left, kPermutedChannels));
    kKernels[channels - 1](job, rest);
    rest.first_channel += channels;
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
