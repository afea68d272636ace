// Applies a tile's plan to a channels-last image.
#if defined(ORTOPS_CPU_PIXEL_SAMPLER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PIXEL_SAMPLER_INL_H_
#undef ORTOPS_CPU_PIXEL_SAMPLER_INL_H_
#else
#define ORTOPS_CPU_PIXEL_SAMPLER_INL_H_
#endif

#include "cpp_ops/cpu/blend-inl.h"
#include "cpp_ops/cpu/work-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <class T, int kRank, int kTaps>
class PixelSampler {
 public:
  using PlanType = PlanFor<T, kRank, kTaps>;

  explicit PixelSampler(const SampleJob& job) : job_(job), window_(job.in) {}

  // Unless it is for nearest, the plan needs its coverage.
  HWY_NOINLINE void Apply(const Work<PlanType>& work) const {
    const Tile& tile = work.tile;
    const int64_t row_blocks = DivideUp(tile.columns, kLanes);
    const bool small_pixels = HasSmallPixels(work);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const T* image = ChannelOf<T>(job_, tile.RowImage(row), 0);
      T* output = OutputOf<T>(job_, tile, 0, row);
      for (int64_t point = 0; point < tile.columns; point += kLanes) {
        T* to = output + point * job_.channels;
        const int64_t b = row * row_blocks + point / kLanes;
        const BlockType& block = work.plan->blocks[b];
        const bool masked = kTaps > 1 && work.plan->coverage[b] != kInside;
        const int64_t left = tile.columns - point;
        if (job_.channels * sizeof(T) <= 16) Fetch(block, image, to);
        if (small_pixels && !masked && (left - kLanes + 1) * job_.channels >= 4) {
          ApplyToSmallPixels(block, image, to);
        } else {
          ApplyByPoint(block, masked, left, image, to);
        }
      }
    }
  }

 private:
  using BlockType = typename PlanType::BlockType;
  static constexpr bool kBlendsSmallPixels = kTaps > 1 && kLanes > 4 && !std::is_same_v<T, double>;

  // Pixels of up to four channels share a vector, if four elements can be read at each of the tile's taps.
  bool HasSmallPixels(const Work<PlanType>& work) const {
    if (!kBlendsSmallPixels || job_.channels > 4) return false;
    const int64_t images_left = job_.batch - work.tile.RowImage(work.tile.rows - 1);
    return work.plan->Reach(work.tile, 0).end * job_.channels + window_.last + 4 <= images_left * job_.in.batch_stride;
  }

  // Neighbouring points share cache lines, and a later output row will read the rows just below the windows.
  HWY_INLINE void Fetch(const BlockType& block, const T* image, const T* to) const {
    constexpr int64_t kSize = sizeof(T);
    const int64_t below = window_.last + 2 * job_.in.size[0] * job_.channels;
    for (const int64_t lane : {kLanes / 4, kLanes * 3 / 4}) {
      Prefetch(image, (block.offset[lane] * job_.channels + below) * kSize);
      Prefetch(to, 16 * kCacheLine + lane * job_.channels * kSize);
    }
  }

  // Each point stores four elements, and the next overwrites those that are too many.
  HWY_INLINE void ApplyToSmallPixels(const BlockType& block, const T* image, T* to) const {
    if constexpr (kBlendsSmallPixels) {
      const int64_t channels = job_.channels;
      HWY_ALIGN T values[4][kLanes];
      ForEachOfFour([&](auto point) ORTOPS_INLINE_LAMBDA {
        const AcrossPixels<T, kRank, kTaps, decltype(point)::value> view(window_, image, block.offset, channels);
        StoreNarrow(Blend<false>(view, block), values[point]);
      });
      for (int64_t i = 0; i < kLanes; ++i) std::memcpy(to + i * channels, values[i % 4] + i / 4 * 4, 4 * sizeof(T));
    }
  }

  // A point's last vector may spill into the `left` points of the row that remain, which overwrite it.
  HWY_NOINLINE void ApplyByPoint(const BlockType& block, bool masked, int64_t left, const T* image,
                                 T* HWY_RESTRICT to) const {
    const WindowSteps<kRank, kTaps> window = window_;
    const int64_t channels = job_.channels;
    const T* end = ChannelOf<T>(job_, job_.batch, 0);
    for (int64_t lane = 0; lane < std::min(left, kLanes); ++lane, to += channels) {
      const int64_t room = (left - lane) * channels;
      const T* first = image + block.offset[lane] * channels;
      if constexpr (kTaps > 1) {
        BlendChannels(window, block, lane, masked, first, end, channels,
                      [&](int64_t c, auto value) ORTOPS_INLINE_LAMBDA { StoreNarrow(value, to + c, room - c); });
      } else if (const hn::Full128<T> d;
                 std::min<int64_t>(room, end - first) * sizeof(T) >= 16 && channels * sizeof(T) <= 16) {
        hn::StoreU(block.is_tap[lane] == 0 ? hn::Zero(d) : hn::LoadU(d, first), d, to);
      } else if (block.is_tap[lane] == 0) {
        std::fill_n(to, channels, T{0});
      } else {
        std::copy_n(first, channels, to);
      }
    }
  }

  const SampleJob& job_;
  WindowSteps<kRank, kTaps> window_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
