// Samples a channels-last image where it lies. A lane is a channel, so a tap is a plain load. Pixels of up to four
// channels share a vector.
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
    const int64_t row_blocks = DivideUp(tile.columns, kLanes);
    const bool small_pixels = HasSmallPixels(tile, plan);
    if (kTaps > 1 && !small_pixels) plan.FindCoverage(tile);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const T* image = ChannelOf<T>(job_, tile.RowImage(row), 0);
      T* output = static_cast<T*>(job_.output) + job_.out.At(tile.RowImage(row), 0, tile.RowStart(row));
      for (int64_t point = 0; point < tile.columns; point += kLanes) {
        T* to = output + point * job_.channels;
        const int64_t b = row * row_blocks + point / kLanes;
        const BlockType& block = plan.blocks[b];
        const int64_t left = tile.columns - point;
        if (job_.channels * sizeof(T) <= 16) {
          Fetch(block, tile.IsPatch() && row + kPatchLeadRows < tile.rows ? kPatchLeadRows * row_blocks : 0, image, to,
                tile);
        }
        if (small_pixels && left >= kLanes && ApplyToSmallPixels(block, image, to)) continue;
        ApplyByPoint(block, kTaps > 1 && (small_pixels || plan.coverage[b] != kInside), left, image, to);
      }
    }
  }

  // Pixels of up to four channels share a vector, if eight elements can be read at each of the tile's taps.
  bool HasSmallPixels(const Tile& tile, const PlanType& plan) const {
    if (!kBlendsSmallPixels || job_.channels > 4) return false;
    const int64_t left = InputElements(job_) - job_.in.At(tile.RowImage(tile.rows - 1), 0);
    return plan.Reach(tile, 0).end * job_.channels + window_.last + 8 <= left;
  }

  // Neighbouring points share cache lines. A later output row will read what the block `ahead` of this one does, or
  // without one the rows just below the windows.
  HWY_INLINE void Fetch(const BlockType& block, int64_t ahead, const T* image, const T* to, const Tile& tile) const {
    constexpr int64_t kSize = sizeof(T);
    const int64_t below = window_.last + (ahead > 0 ? 0 : 2 * job_.in.size[0] * job_.channels);
    const int64_t lead = tile.IsPatch() ? kOutputLeadRows * tile.pitch * job_.channels * kSize : kStreamLeadBytes;
    for (int64_t lane = 0; lane < kLanes; lane += 4 * std::max<int64_t>(4 / kSize, 1)) {  // a line of four channels
      PrefetchFar(AddressOf(image) + ((&block)[ahead].offset[lane] * job_.channels + below) * kSize);
      Prefetch(to, lead + lane * job_.channels * kSize);
    }
  }

  // Each point but the last stores four elements, and the next overwrites those that are too many. Returns false if
  // the block must be done again with masks.
  HWY_INLINE bool ApplyToSmallPixels(const BlockType& block, const T* image, T* to) const {
    if constexpr (kBlendsSmallPixels) {
      const int64_t channels = job_.channels;
      HWY_ALIGN T values[4][kLanes];
      NaNWatch<T> watch;
      ForEachOfFour([&](auto point) ORTOPS_INLINE_LAMBDA {
        const AcrossPixels<T, kRank, kTaps, decltype(point)::value> view(window_, image, block.offset, channels);
        StoreNarrow(watch(Blend<false>(view, block)), values[point]);
      });
      for (int64_t i = 0; i + 1 < kLanes; ++i) std::memcpy(to + i * channels, values[i % 4] + i / 4 * 4, 4 * sizeof(T));
      for (int64_t c = 0; c < 4; ++c) {
        if (c < channels) to[(kLanes - 1) * channels + c] = values[3][kLanes - 4 + c];
      }
      return !watch.SawNaN();
    }
    return false;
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
