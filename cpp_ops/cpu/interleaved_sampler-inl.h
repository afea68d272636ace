// Samples planar images with two to four channels from a channels-last copy, where a row of a window is a few
// short loads for all of them.
#if defined(ORTOPS_CPU_INTERLEAVED_SAMPLER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_INTERLEAVED_SAMPLER_INL_H_
#undef ORTOPS_CPU_INTERLEAVED_SAMPLER_INL_H_
#else
#define ORTOPS_CPU_INTERLEAVED_SAMPLER_INL_H_
#endif

#include "cpp_ops/cpu/blend-inl.h"
#include "cpp_ops/cpu/packed_groups.h"
#include "cpp_ops/cpu/work-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <int kChannels, class T>
HWY_NOINLINE void Interleave(const T* planes, int64_t plane_size, PixelRange range, T* pixels) {
  const Tag<T> d;
  int64_t i = range.begin;
  for (; i + kLanesOf<T> <= range.end; i += kLanesOf<T>) {
    Vec<T> channel[kChannels];
    for (int c = 0; c < kChannels; ++c) {
      channel[c] = hn::LoadU(d, planes + c * plane_size + i);
      Prefetch(planes + c * plane_size + i, 16 * kCacheLine);
    }
    T* to = pixels + i * kChannels;
    for (int64_t byte = 0; byte < kChannels * kLanesOf<uint8_t>; byte += kCacheLine) {
      Prefetch(to, 32 * kCacheLine + byte);
    }
    if constexpr (kChannels == 2) hn::StoreInterleaved2(channel[0], channel[1], d, to);
    if constexpr (kChannels == 3) hn::StoreInterleaved3(channel[0], channel[1], channel[2], d, to);
    if constexpr (kChannels == 4) hn::StoreInterleaved4(channel[0], channel[1], channel[2], channel[3], d, to);
  }
  for (; i < range.end; ++i) {
    for (int c = 0; c < kChannels; ++c) pixels[i * kChannels + c] = planes[c * plane_size + i];
  }
}

template <class T, int kRank, int kTaps>
class InterleavedSampler {
 public:
  using PlanType = PlanFor<T, kRank, kTaps>;

  // Copying a pixel costs about what two channels save on a point. A window that is wider than the image reads past
  // the copy, which BlendColumns makes harmless only for a single column.
  static bool Pays(const SampleJob& job) {
    constexpr int64_t kFewestPoints = 256;               // to pay for scratch space
    const int64_t points = job.out.pixels + 3 * kLanes;  // gathering also pays for each image that it starts
    return job.channels >= 2 && job.channels <= 4 && (job.in.size[0] >= kTaps || job.in.size[0] == 1) &&
           job.batch * job.out.pixels >= kFewestPoints && 2 * job.in.pixels <= job.channels * points;
  }

  static Items Cut(const SampleJob& job) { return Items::ForInterleaving(job, PlanType::kCapacity, kLanes); }

  // The copy must stay in the cache. It can follow runs of points through a larger image, but not patches. For those,
  // windows of four rows save enough to bear a larger copy.
  static GroupSize SizeOfGroup(const SampleJob& job, const Items& items) {
    const int64_t pixels = items.Stacked() * job.in.pixels;
    const int64_t pixel_bytes = job.channels * kSize;
    if (!items.At(0).tile.IsPatch()) return {std::min(pixels, kSharedCacheBytes / pixel_bytes), pixel_bytes};
    const int64_t most = kRank == 2 && kTaps == 2 ? kSharedCacheBytes : kStreamingBytes;
    return {pixels * pixel_bytes <= most ? pixels : 0, pixel_bytes};
  }

  explicit InterleavedSampler(const SampleJob& job) : job_(job), window_(WithPixelStride(job.in, job.channels)) {}

  Outcome Apply(const Work<PlanType>& work, const Work<PlanType>& next, PackedGroup& group) const {
    if (job_.channels == 2) return ApplyTo<2>(work, next, group);
    return job_.channels == 3 ? ApplyTo<3>(work, next, group) : ApplyTo<4>(work, next, group);
  }

 private:
  using BlockType = typename PlanType::BlockType;
  static constexpr int64_t kSize = sizeof(T);

  template <int kChannels>
  HWY_INLINE bool Pack(const Work<PlanType>& work, PackedGroup& group) const {
    const Tile& tile = work.tile;
    const auto pack = [&](PixelRange range, int64_t row = 0) HWY_ATTR {
      const auto* planes = reinterpret_cast<const Stored<T>*>(ChannelOf<T>(job_, tile.RowImage(row), 0));
      Interleave<kChannels>(planes, job_.in.pixels, range, group.Pixels<Stored<T>>() + row * job_.in.batch_stride);
    };
    const T* image = ChannelOf<T>(job_, tile.n, 0);
    for (int64_t row = 0; tile.stacked && row < tile.rows; ++row) pack({0, job_.in.pixels}, row);
    if (tile.stacked || group.HoldsAll(image)) return true;
    constexpr int64_t kUnit = kLanesOf<uint8_t>;  // whole vectors of any type
    const PixelRange reach = work.plan->Reach(tile, window_.last / kChannels);
    const int64_t end = std::min(DivideUp(reach.end, kUnit) * kUnit, job_.in.pixels);
    return group.Extend(work, image, {reach.begin / kUnit * kUnit, end}, pack);
  }

  // In the first plane: the rest of the image, or else the next one.
  const T* NextToPack(const Tile& tile, const PackedGroup& group) const {
    if (!tile.stacked && group.Filled().end < job_.in.pixels) return ChannelOf<T>(job_, tile.n, 0) + group.Filled().end;
    return ChannelOf<T>(job_, tile.RowImage(tile.rows - 1) + 1, 0);
  }

  template <int kChannels>
  HWY_NOINLINE Outcome ApplyTo(const Work<PlanType>& work, const Work<PlanType>& next, PackedGroup& group) const {
    if (!Pack<kChannels>(work, group)) return Outcome::kDeclined;
    // Copies that no store can alias.
    const Tile tile = work.tile;
    const WindowSteps<kRank, kTaps> fours = window_.WithColumnStep(4);
    const int64_t plane = job_.out.pixels;
    const T* image = group.Pixels<T>();
    const BlockType* block = work.plan->blocks;
    // A run of points reads what was just packed, but a patch does not.
    const bool fetches_next = tile.IsPatch() && next.tile.Blocks(kLanes) >= tile.Blocks(kLanes);
    const intptr_t to_next = AddressOf(next.plan) - AddressOf(work.plan);
    const int64_t to_output = OutputLead(job_, tile) * kSize;
    intptr_t upcoming = AddressOf(NextToPack(tile, group));
    const int64_t in_plane = job_.in.pixels * kSize;
    NaNWatch<T> watch;
    for (int64_t row = 0; row < tile.rows; ++row) {
      T* to = OutputOf<T>(job_, tile, 0, row);
      for (int64_t points = tile.columns; points > 0; points -= kLanes, ++block, to += kLanes) {
        if (fetches_next) Fetch<kChannels>(image, AddressOf(block) + to_next, fours.last);
        Vec<float> values[kChannels];
        BlendInFours(fours, image, *block, values);
        // Where a line lasts for two blocks or more, the input and the output take turns.
        constexpr bool kTurns = kLanes * kSize < kCacheLine;
        const bool odd = (points & kLanes) != 0;
        for (int c = 0; c < kChannels; ++c) {
          if (!kTurns || odd) PrefetchFar(upcoming + c * in_plane);
          if (!kTurns || !odd) Prefetch(to + c * plane, to_output);
        }
        upcoming += kLanes * kSize;
        const auto store = [&](int64_t count) ORTOPS_INLINE_LAMBDA {
          HWY_UNROLL(4)
          for (int c = 0; c < kChannels; ++c) StoreNarrow(watch(values[c]), to + c * plane, count);
        };
        HWY_LIKELY(points >= kLanes) ? store(kLanes) : store(points);
      }
      if (tile.stacked) image += job_.in.batch_stride;
    }
    return watch.SawNaN() ? Outcome::kHasNaN : Outcome::kDone;
  }

  // The first and the last pixels of some of a block's windows.
  template <int kChannels>
  static HWY_INLINE void Fetch(const T* image, intptr_t block_address, int64_t last) {
    const int32_t* offsets = reinterpret_cast<const BlockType*>(block_address)->offset;  // NOLINT(*-no-int-to-ptr)
    for (int64_t lane = 0; lane < kLanes; lane += 2) {
      PrefetchFar(AddressOf(image) + (int64_t{offsets[lane]} * kChannels + (lane % 4 == 0 ? 0 : last)) * kSize);
    }
  }

  const SampleJob& job_;
  WindowSteps<kRank, kTaps> window_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
