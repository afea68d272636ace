// Samples planar images with many channels from a channels-last copy of one vector of channels, where a tap is one
// aligned load for all of them and not a gather for each.
#if defined(ORTOPS_CPU_PACKED_SAMPLER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PACKED_SAMPLER_INL_H_
#undef ORTOPS_CPU_PACKED_SAMPLER_INL_H_
#else
#define ORTOPS_CPU_PACKED_SAMPLER_INL_H_
#endif

#include <atomic>

#include "cpp_ops/cpu/blend-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/work-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Room for kLanes channels of one image. Only the pixels that tiles have reached so far are filled in.
struct alignas(kCacheLine) PackedGroup {
  std::atomic<bool> in_use{false};
  float* pixels = nullptr;
  const void* channel = nullptr;  // the first one that it holds
  PixelRange filled{0, 0};
};

template <class T, int kRank, int kTaps>
class PackedSampler {
 public:
  using PlanType = PlanFor<T, kRank, kTaps>;

  // Packing costs about as much per pixel as it saves on a quarter of a point. Narrow images are left out,
  // because gathering reads other non-taps there, which could change the sign of a zero.
  static bool Pays(const SampleJob& job, int64_t channels) {
    return channels > std::max<int64_t>(kLanes / 2, 3) && job.in.size[0] >= kTaps &&
           job.in.pixels <= 4 * job.out.pixels && job.out.pixels >= 4 * kLanes && job.in.pixels <= INT32_MAX / kLanes;
  }

  PackedSampler(const SampleJob& job, Host& host) : job_(job), count_(CountGroups()), window_(PackedLayout()) {
    if (count_ == 0) return;
    // Groups that no thread takes are never touched, and cost only address space.
    auto* pixels = ScratchArray<float>(host, count_ * job.in.pixels * kLanes);
    for (int64_t i = 0; i < count_; ++i) groups_[i].pixels = pixels + i * job.in.pixels * kLanes;
  }

  bool HasRoom() const { return count_ > 0; }

  // Null if all are taken; gathering gives the same bits.
  PackedGroup* Acquire() {
    for (int64_t i = 0; i < count_; ++i) {
      if (!groups_[i].in_use.exchange(true, std::memory_order_acquire)) return &groups_[i];
    }
    return nullptr;
  }

  static void Release(PackedGroup& group) { group.in_use.store(false, std::memory_order_release); }

  void Apply(const Work<PlanType>& work, PackedGroup& group) const {
    const Tile& tile = work.tile;
    const int64_t channels = work.end_channel - work.first_channel;
    Extend(group, ChannelOf<T>(job_, tile.n, work.first_channel), channels,
           work.plan->Reach(tile, window_.last / kLanes));
    HWY_ALIGN float values[kRun * kLanes];
    const BlockType* blocks = work.plan->blocks;
    for (int64_t row = 0; row < tile.rows; ++row) {
      T* to = OutputOf<T>(job_, tile, work.first_channel, row);
      for (int64_t point = 0; point < tile.columns; point += kRun) {
        const int64_t points = std::min(kRun, tile.columns - point);
        BlendRun(blocks, DivideUp(points, kLanes), group.pixels, values);
        if (HWY_UNLIKELY(Unpack(values, points, channels, to + point))) {
          MaskNaN(blocks, points, group.pixels, values);
          Unpack(values, points, channels, to + point);
        }
        blocks += DivideUp(points, kLanes);
      }
    }
  }

 private:
  using BlockType = typename PlanType::BlockType;
  using View = AcrossChannels<float, kRank, kTaps>;
  static constexpr int64_t kRun = 64;  // points that are blended before they are unpacked
  static constexpr int64_t kMaxGroups = 64;
  static constexpr Tag<float> kTag{};

  // As many as fit in one copy of the input, or in the allowance of one thread.
  int64_t CountGroups() const {
    const int64_t budget = std::max<int64_t>(job_.batch * job_.in.batch_stride * sizeof(T), 768 << 10);
    return std::min<int64_t>(kMaxGroups, budget / (job_.in.pixels * kLanes * sizeof(float)));
  }

  Layout PackedLayout() const {
    Layout layout = job_.in;
    layout.pixel_stride = kLanes;
    return layout;
  }

  void Extend(PackedGroup& group, const T* channel, int64_t channels, PixelRange needed) const {
    if (group.channel != channel) group.filled = {needed.begin, needed.begin};
    group.channel = channel;
    PixelRange& filled = group.filled;
    if (needed.begin < filled.begin) {
      Pack(channel, channels, {needed.begin, filled.begin}, group.pixels);
      filled.begin = needed.begin;
    }
    if (needed.end > filled.end) {
      Pack(channel, channels, {filled.end, needed.end}, group.pixels);
      filled.end = needed.end;
    }
  }

  // A gather over the channels is a transposition. Lanes past the last channel repeat it.
  HWY_NOINLINE void Pack(const T* channel, int64_t channels, PixelRange range, float* HWY_RESTRICT pixels) const {
    constexpr int64_t kLead = 128;  // pixels
    int32_t planes[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) planes[i] = static_cast<int32_t>(std::min(i, channels - 1) * job_.in.pixels);
    int64_t pixel = range.begin;
    for (Vec<float> run[4]; pixel + 4 <= range.end; pixel += 4) {
      for (int64_t j = 0; j < kLanes / 4; ++j) {
        Prefetch(channel + planes[(pixel / 4 & 3) * (kLanes / 4) + j], (pixel + kLead) * sizeof(T));
      }
      GatherRuns<4>(channel + pixel, planes, run);
      for (int k = 0; k < 4; ++k) hn::Store(run[k], kTag, pixels + (pixel + k) * kLanes);
    }
    for (Vec<float> run[1]; pixel < range.end; ++pixel) {
      GatherRuns<1>(channel + pixel, planes, run);
      hn::Store(run[0], kTag, pixels + pixel * kLanes);
    }
  }

  HWY_NOINLINE void BlendRun(const BlockType* block, int64_t count, const float* pixels,
                             float* HWY_RESTRICT values) const {
    const WindowSteps<kRank, kTaps> window = window_.WithColumnStep(kLanes);
    for (const BlockType* end = block + count; block < end; ++block) {
      for (int64_t lane = 0; lane < kLanes; ++lane, values += kLanes) {
        hn::Store(Blend<false>(View{window, pixels + block->offset[lane] * kLanes, lane, 0}, *block), kTag, values);
      }
    }
  }

  HWY_NOINLINE void MaskNaN(const BlockType* blocks, int64_t points, const float* pixels, float* values) const {
    for (int64_t point = 0; point < points; ++point, values += kLanes) {
      const BlockType& block = blocks[point / kLanes];
      const int64_t lane = point % kLanes;
      const Vec<float> masked = Blend<true>(View{window_, pixels + block.offset[lane] * kLanes, lane, 0}, block);
      const Vec<float> before = hn::Load(kTag, values);
      hn::Store(hn::IfThenElse(hn::IsNaN(before), masked, before), kTag, values);
    }
  }

  // Returns whether it met a NaN.
  HWY_NOINLINE bool Unpack(const float* values, int64_t points, int64_t channels, T* to) const {
    int32_t pixels[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) pixels[i] = static_cast<int32_t>(i * kLanes);
    NaNWatch<T> watch;
    for (int64_t c = 0; c < channels; c += 4) {
      // Lanes past the last channel repeat it, so they can go to its place.
      T* planes[4];
      for (int64_t k = 0; k < 4; ++k) planes[k] = to + std::min(c + k, channels - 1) * job_.out.channel_stride;
      const auto unpack = [&](int64_t point, int64_t count) ORTOPS_INLINE_LAMBDA {
        Vec<float> run[4];
        GatherRuns<4>(values + point * kLanes + c, pixels, run);
        HWY_UNROLL(4)
        for (int64_t k = 0; k < 4; ++k) {
          Prefetch(planes[k] + point, 2 * kRun * sizeof(T));
          StoreNarrow(watch(run[k]), planes[k] + point, count);
        }
      };
      int64_t point = 0;
      for (; point + kLanes <= points; point += kLanes) unpack(point, kLanes);
      if (point < points) unpack(point, points - point);
    }
    return watch.SawNaN();
  }

  PackedGroup groups_[kMaxGroups];
  const SampleJob& job_;
  int64_t count_;
  WindowSteps<kRank, kTaps> window_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
