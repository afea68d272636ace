// Samples planar images with many channels from a channels-last copy of a few channels, where a tap is one
// aligned load for all of them and not a gather for each.
#if defined(ORTOPS_CPU_PACKED_SAMPLER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PACKED_SAMPLER_INL_H_
#undef ORTOPS_CPU_PACKED_SAMPLER_INL_H_
#else
#define ORTOPS_CPU_PACKED_SAMPLER_INL_H_
#endif

#include <atomic>
#include <new>

#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/tile_sampler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Room for one group of channels of one image. Only the pixels that tiles have reached so far are filled in.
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

  // Packing costs about as much per pixel as it saves on a quarter of a point.
  static bool Pays(const SampleJob& job, int64_t channels) {
    return !job.channels_last && channels >= std::max<int64_t>(kLanes / 2, 4) && job.in.pixels <= 4 * job.out.pixels &&
           job.out.pixels >= 4 * kLanes && job.in.pixels <= INT32_MAX / (2 * kLanes);
  }

  PackedSampler(const SampleJob& job, Host& host)
      : job_(job),
        depth_(job.channels >= 2 * kLanes - kLanes / 2 && CountGroups(2 * kLanes) > 1 ? 2 * kLanes : kLanes),
        count_(CountGroups(depth_)),
        window_(PackedLayout()) {
    if (count_ == 0) return;
    // Groups that no thread takes are never touched, and cost only address space.
    auto* pixels = ScratchArray<float>(host, count_ * job.in.pixels * depth_);
    for (int64_t i = 0; i < count_; ++i) groups_[i].pixels = pixels + i * job.in.pixels * depth_;
  }

  bool HasRoom() const { return count_ > 0; }
  int64_t Depth() const { return depth_; }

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
           work.plan->Reach(tile, window_.last / depth_));
    HWY_ALIGN float values[kRun * 2 * kLanes];
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t point = 0; point < tile.columns; point += kRun) {
        const int64_t points = std::min(kRun, tile.columns - point);
        const int64_t block = row * DivideUp(tile.columns, kLanes) + point / kLanes;
        T* to = OutputOf<T>(job_, tile, work.first_channel, row) + point;
        if (depth_ == kLanes) {
          BlendRun<1>(*work.plan, block, points, group.pixels, values);
          Unpack<kLanes>(values, points, channels, to);
        } else {
          BlendRun<2>(*work.plan, block, points, group.pixels, values);
          Unpack<2 * kLanes>(values, points, channels, to);
        }
      }
    }
  }

 private:
  static constexpr int64_t kRun = 64;  // points that are blended before they are unpacked
  static constexpr int64_t kMaxGroups = 64;
  static constexpr Tag<float> kTag{};

  // As many as fit in one copy of the input, or in the allowance of one thread.
  int64_t CountGroups(int64_t depth) const {
    const int64_t budget = std::max<int64_t>(job_.batch * job_.in.batch_stride * sizeof(T), 768 << 10);
    return std::min<int64_t>(kMaxGroups, budget / (job_.in.pixels * depth * sizeof(float)));
  }

  Layout PackedLayout() const {
    Layout layout = job_.in;
    layout.pixel_stride = depth_;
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
    constexpr int64_t kSpan = 256;  // pixels for which one vector of channels is done before the next
    const int64_t depth = depth_;
    for (int64_t first = range.begin; first < range.end; first += kSpan) {
      const int64_t end = std::min(range.end, first + kSpan);
      for (int64_t c = 0; c < depth; c += kLanes) {
        int32_t planes[kLanes];
        for (int64_t i = 0; i < kLanes; ++i)
          planes[i] = static_cast<int32_t>(std::min(c + i, channels - 1) * job_.in.pixels);
        int64_t pixel = first;
        for (Vec<float> run[4]; pixel + 4 <= end; pixel += 4) {
          for (int j = 0; j < 2; ++j)
            Prefetch(channel + planes[(pixel / 2 & (kLanes - 2)) + j], (pixel + kSpan) * sizeof(T));
          GatherRuns<4>(channel + pixel, planes, run);
          for (int k = 0; k < 4; ++k) hn::Store(run[k], kTag, pixels + (pixel + k) * depth + c);
        }
        for (Vec<float> run[1]; pixel < end; ++pixel) {
          GatherRuns<1>(channel + pixel, planes, run);
          hn::Store(run[0], kTag, pixels + pixel * depth + c);
        }
      }
    }
  }

  template <int64_t kVectors>
  HWY_NOINLINE void BlendRun(const PlanType& plan, int64_t first_block, int64_t points, const float* pixels,
                             float* HWY_RESTRICT values) const {
    const WindowSteps<kRank, kTaps> window = window_;
    for (int64_t b = first_block; b < first_block + DivideUp(points, kLanes); ++b) {
      const auto& block = plan.blocks[b];
      const auto blend_block = [&](auto masked) ORTOPS_INLINE_LAMBDA {
        for (int64_t lane = 0; lane < kLanes; ++lane) {
          const float* first = pixels + block.offset[lane] * (kVectors * kLanes);
          HWY_UNROLL(2)
          for (int64_t v = 0; v < kVectors; ++v, values += kLanes) {
            const AcrossChannels<float, kRank, kTaps> view{window, first + v * kLanes, lane, 0};
            hn::Store(Blend<decltype(masked)::value>(view, block), kTag, values);
          }
        }
      };
      plan.coverage[b] == kInside ? blend_block(std::false_type{}) : blend_block(std::true_type{});
    }
  }

  template <int64_t kDepth>
  HWY_NOINLINE void Unpack(const float* values, int64_t points, int64_t channels, T* HWY_RESTRICT to) const {
    int32_t pixels[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) pixels[i] = static_cast<int32_t>(i * kDepth);
    const int64_t stride = job_.out.channel_stride;
    for (int64_t c = 0; c < channels; c += 4) {
      for (int64_t point = 0; point < points; point += kLanes) {
        Vec<float> run[4];
        GatherRuns<4>(values + point * kDepth + c, pixels, run);
        HWY_UNROLL(4)
        for (int64_t k = 0; k < 4; ++k) {
          if (c + k >= channels) break;
          Prefetch(to + (c + k) * stride + point, 2 * kRun * sizeof(T));
          StoreNarrow(run[k], to + (c + k) * stride + point, points - point);
        }
      }
    }
  }

  PackedGroup groups_[kMaxGroups];
  const SampleJob& job_;
  int64_t depth_, count_;
  WindowSteps<kRank, kTaps> window_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
