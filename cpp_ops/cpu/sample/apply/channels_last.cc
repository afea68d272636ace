// Samples a channels-last image where it lies. A lane is a channel, so a tap is a plain load. Pixels of up to four
// channels share a vector, except in blocks at the image's edge.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/channels_last.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/apply/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class T, int kRank, int kTaps>
class ChannelsLastSampler {
 public:
  explicit ChannelsLastSampler(const SampleJob& job) : job_(job), window_(job.in, job.channels) {}

  void Run(Host& host) const {
    const Items items(job_, Strategy::kChannelsLast, PlanType::kCapacity, kLanes);
    ParallelRanges(host, items.Count(), items.Grain(), [&](int64_t begin, int64_t end) HWY_ATTR {
      PlanType plan;
      for (int64_t index = begin; index < end; ++index) Apply(items.At(index).tile, plan);
    });
  }

 private:
  using PlanType = PlanFor<T, kRank, kTaps>;
  using BlockType = typename PlanType::BlockType;
  static constexpr bool kBlendsSmallPixels = kTaps > 1 && kLanes > 4 && !std::is_same_v<T, double>;

  HWY_NOINLINE void Apply(const Tile& tile, PlanType& plan) const {
    plan.Make(job_, tile);
    if constexpr (kTaps > 1) plan.FindCoverage(tile);
    const int64_t row_blocks = DivideUp(tile.columns, kLanes);
    const bool small_pixels = HasSmallPixels(tile, plan);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const T* image = ChannelOf<T>(job_, tile.RowImage(row), 0);
      T* output = static_cast<T*>(job_.output) + job_.out.At(tile.RowImage(row), 0, tile.RowStart(row));
      for (int64_t point = 0; point < tile.columns; point += kLanes) {
        T* to = output + point * job_.channels;
        const int64_t b = row * row_blocks + point / kLanes;
        const BlockType& block = plan.blocks[b];
        const bool masked = kTaps > 1 && plan.coverage[b] != kInside;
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

  // Pixels of up to four channels share a vector, if four elements can be read at each of the tile's taps.
  bool HasSmallPixels(const Tile& tile, const PlanType& plan) const {
    if (!kBlendsSmallPixels || job_.channels > 4) return false;
    const int64_t left = InputElements(job_) - job_.in.At(tile.RowImage(tile.rows - 1), 0);
    return plan.Reach(tile, 0).end * job_.channels + window_.last + 4 <= left;
  }

  // Neighbouring points share cache lines, and a later output row will read the rows just below the windows.
  HWY_INLINE void Fetch(const BlockType& block, const T* image, const T* to) const {
    constexpr int64_t kSize = sizeof(T);
    const int64_t below = window_.last + 2 * job_.in.size[0] * job_.channels;
    for (const int64_t lane : {kLanes / 4, kLanes * 3 / 4}) {
      Prefetch(image, (block.offset[lane] * job_.channels + below) * kSize);
      Prefetch(to, kStreamLeadBytes + lane * job_.channels * kSize);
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
    const T* end = ChannelOf<T>(job_, 0, 0) + InputElements(job_);
    for (int64_t lane = 0; lane < std::min(left, kLanes); ++lane, to += channels) {
      const int64_t room = (left - lane) * channels;
      const T* first = image + block.offset[lane] * channels;
      if constexpr (kTaps > 1) {
        BlendChannels(window, block, lane, masked, first, end, channels, StorePixel<T>{to, room});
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

}  // namespace

void RunChannelsLast(const SampleJob& job, Host& host) {
  VisitSampler(job, [&](auto zero, auto rank, auto taps) {
    ChannelsLastSampler<decltype(zero), rank(), taps()>(job).Run(host);
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
