// Samples a planar image where it lies, in one pass over the tile for each channel. A lane is a point, and one load
// fetches a row of its window. This takes any type and filter, and stands in for the strategies that pack.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/gathered.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/apply/epilogue-inl.h"
#include "cpp_ops/cpu/sample/apply/lookahead.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

using Density = Lookahead::Density;

// Follows the hints a little with each block, because bursts fill the queue of cache misses.
template <Density kDensity, int kTaps, class BlockType, class T>
HWY_INLINE void FetchForBlock(Hints& hints, const BlockType& block, const T* channel, const T* output) {
  const auto* next = reinterpret_cast<const BlockType*>(AddressOf(&block) + hints.to_block);  // NOLINT(*-no-int-to-ptr)
  const auto fetch = [&](int64_t corner, int64_t lane) ORTOPS_INLINE_LAMBDA {
    Prefetch(channel, hints.to_corners[corner] + next->offset[lane] * int64_t{sizeof(T)});
  };
  Prefetch(output, hints.to_output);
  if constexpr (kDensity == Density::kSparse) {
    for (int64_t lane = 0; lane < kLanes; lane += hints.lane_step) {
      fetch(0, lane);
      if (kTaps > 1) fetch(1, lane);
    }
  } else {
    fetch(1, kLanes / 4);
    fetch(0, kLanes * 3 / 4);
    PrefetchFar(hints.sweep);
    for (int64_t byte = kCacheLine; HWY_UNLIKELY(byte < hints.sweep_step); byte += kCacheLine)
      PrefetchFar(hints.sweep + byte);
    hints.sweep += hints.sweep_step;
  }
}

// A lane is a channel of one point.
template <class T, int kRank, int kTaps>
struct AcrossPlanes : AcrossPoints<T, kRank, kTaps> {
  int64_t point;  // in its block

  HWY_INLINE void Row(int64_t at, Vec<RealFor<T>> (&row)[kTaps]) const {
    if (HWY_LIKELY(!this->window.narrow)) return AcrossPoints<T, kRank, kTaps>::Row(at, row);
    HWY_UNROLL(1)
    for (int k = 0; k < kTaps; ++k) GatherRuns<1>(this->channel + at + this->window.Step(0, k), this->offsets, row + k);
  }

  HWY_INLINE Vec<RealFor<T>> Pick(const RealFor<T>* lanes) const { return hn::Set(Tag<RealFor<T>>(), lanes[point]); }
};

// One channel of one item.
template <class T, int kRank, int kTaps>
class Pass {
 public:
  static void ApplyAll(const SampleJob& job, const Item& item, const Item& next) {
    Pass pass(job, item);
    const int64_t channels = item.end_channel - item.first_channel;
    if (SuitsPlanes(item.tile.columns, channels, kLanes) && job.in.channel_stride <= INT32_MAX / kLanes) {
      return pass.ApplyByPoint(channels, job.in.channel_stride);
    }
    const bool overruns = pass.window_.narrow && pass.Overruns(job, item);
    const bool reads_most = job.in.pixels * int64_t{sizeof(T)} <= kSweptLinesPerPoint * kCacheLine * job.out.pixels;
    if (!overruns && reads_most && item.tile.columns == job.out.pixels && channels > item.tile.rows) {
      return pass.ApplyByImage(channels, job.in.channel_stride);
    }
    const Lookahead ahead(job, kLanes, item, next);
    const Density density = ahead.PointDensity();
    for (int64_t c = item.first_channel; c < item.end_channel; ++c, pass.NextChannel(job)) {
      pass.upcoming_ = c == item.first_channel ? item.upcoming : UpcomingCoordinates();
      // A cubic's loop is long enough to hide needless prefetches, and too long to have three times.
      if (HWY_UNLIKELY(overruns)) {
        pass.ApplyMasked(false);
      } else if (kTaps == 4 || density == Density::kDense) {
        pass.Apply<Density::kDense>(ahead.ForChannel(c));
      } else if constexpr (kTaps < 4) {
        density == Density::kNone ? pass.Apply<Density::kNone>({}) : pass.Apply<Density::kSparse>(ahead.ForChannel(c));
      }
    }
  }

  static void MaskAll(const SampleJob& job, const Item& item) {
    Pass pass(job, item);
    for (int64_t c = item.first_channel; c < item.end_channel; ++c, pass.NextChannel(job)) pass.ApplyMasked(true);
  }

 private:
  using PlanType = PlanFor<T, kRank, kTaps>;
  using BlockType = typename PlanType::BlockType;
  using Real = RealFor<T>;

  Pass(const SampleJob& job, const Item& item)
      : tile_(item.tile),
        plan_(*static_cast<const PlanType*>(item.plan)),
        blocks_(plan_.blocks),
        block_pitch_(DivideUp(tile_.columns, kLanes)),
        window_(job.in, 1),
        channel_(ChannelOf<T>(job, tile_.n, item.first_channel)),
        channel_pitch_(tile_.stacked ? job.in.batch_stride : 0),
        output_(StorePlanes<T>::For(job, item)) {}

  void NextChannel(const SampleJob& job) {
    channel_ += job.in.channel_stride;
    output_ = output_.NextChannel();
  }

  // Where rows are shorter than a window, loading a window's row runs into the next, and at last past the tensor.
  bool Overruns(const SampleJob& job, const Item& item) const {
    const int64_t last_channel = job.in.At(tile_.RowImage(tile_.rows - 1), item.end_channel - 1);
    return plan_.Reach(tile_, window_.last + kTaps).end > InputElements(job) - last_channel;
  }

  template <Density kDensity>
  HWY_NOINLINE void Apply(const Hints& first_hints) const {
    // Copies that no store can alias.
    const WindowSteps<kRank, kTaps> window = window_;
    Hints hints = first_hints;
    const UpcomingCoordinates upcoming = upcoming_;
    const T* first_output = output_.to;
    const int64_t rest = tile_.columns % kLanes;
    const int64_t row_blocks = DivideUp(tile_.columns, kLanes);
    // A patch is walked down its columns of blocks, where each block reads nearly the lines of the one before.
    const bool down = tile_.IsPatch() && rest == 0;
    const int64_t runs = down ? row_blocks : tile_.rows;
    const int64_t block_step = down ? row_blocks : 1;
    const int64_t output_step = down ? output_.pitch : kLanes;
    const int64_t run_blocks = down ? tile_.rows : tile_.columns / kLanes;
    NaNWatch<T> watch;
    for (int64_t run = 0; run < runs; ++run) {
      const T* channel = channel_ + run * channel_pitch_;
      const BlockType* blocks = blocks_ + run * (down ? 1 : block_pitch_);
      const auto output = output_.After(run * (down ? kLanes : output_.pitch));
      const auto apply = [&](const BlockType& block, const auto& epilogue, int64_t points) ORTOPS_INLINE_LAMBDA {
        FetchCoordinates<kRank>(upcoming, epilogue.to - first_output);
        if constexpr (kDensity != Density::kNone) FetchForBlock<kDensity, kTaps>(hints, block, channel, epilogue.to);
        if constexpr (kTaps == 1) {
          if (points == kLanes) {
            if (HasNoTap(block)) return static_cast<void>(std::memset(epilogue.to, 0, kLanes * sizeof(T)));
            return CopyGathered(channel, block.offset, epilogue.to, block.is_tap);
          }
          for (int64_t i = 0; i < points; ++i) epilogue.to[i] = block.is_tap[i] != 0 ? channel[block.offset[i]] : T{0};
        } else {
          for (int64_t lane = 0; lane < kLanes && lane < points; lane += kLanesOf<Real>) {
            const AcrossPoints<T, kRank, kTaps> view{window, channel, block.offset, lane};
            epilogue.After(lane)(watch(Blend<false>(view, block)), points - lane);
          }
        }
      };
      // Stepping pointers keeps the loop in registers; they stop on the last block, so as not to leave their arrays.
      const BlockType* block = blocks;
      auto epilogue = output;
      for (int64_t left = run_blocks; left > 0; block += block_step, epilogue = epilogue.After(output_step)) {
        apply(*block, epilogue, kLanes);
        if (--left == 0) break;
      }
      if (rest != 0) apply(blocks[run_blocks], output.After(run_blocks * kLanes), rest);
    }
    if (HWY_UNLIKELY(watch.SawNaN())) ApplyMasked(true);
  }

  // A pass for each image, whose channels stand in for the rows. That reads small planes in the order of memory.
  HWY_NOINLINE void ApplyByImage(int64_t channels, int64_t plane) const {
    const int64_t step = DivideUp(plane * int64_t{sizeof(T)}, block_pitch_);
    Pass image = *this;
    image.tile_ = {tile_.n, tile_.first, channels, tile_.columns, 0, true};
    image.block_pitch_ = 0;
    image.channel_pitch_ = plane;
    image.output_.pitch = output_.plane;
    for (int64_t row = 0; row < tile_.rows; ++row) {
      image.blocks_ = blocks_ + row * block_pitch_;
      image.channel_ = channel_ + row * channel_pitch_;
      image.output_.to = output_.to + row * output_.pitch;
      image.Apply<Density::kDense>({0, kStreamLeadBytes, {0, 0}, AddressOf(image.channel_) + kPlaneLeadBytes, step});
    }
  }

  // All passes at once, a vector of channels at a time.
  HWY_NOINLINE void ApplyByPoint(int64_t channels, int64_t plane) const {
    constexpr int64_t kStep = kTaps == 1 ? kLanes : kLanesOf<Real>;
    // Where the points read most lines of their planes, each asks for its share of later ones.
    const int64_t group_bytes = kStep * plane * int64_t{sizeof(T)};
    const int64_t share = DivideUp(group_bytes, tile_.columns);
    const int64_t swept = share <= kStep * kCacheLine ? share : 0;
    for (int64_t row = 0; row < tile_.rows; ++row) {
      const BlockType* blocks = plan_.blocks + row * DivideUp(tile_.columns, kLanes);
      for (int64_t first = 0; first < channels; first += kStep) {
        const int64_t count = std::min(kStep, channels - first);
        int32_t planes[kStep];
        for (int64_t c = 0; c < kStep; ++c) planes[c] = static_cast<int32_t>(std::min(c, count - 1) * plane);
        for (int64_t i = 0; i < tile_.columns; ++i) {
          const intptr_t sweep =
              AddressOf(channel_ + row * channel_pitch_ + first * plane) + kSweptPlaneGroups * group_bytes;
          for (int64_t byte = 0; byte < swept; byte += kCacheLine) Prefetch(sweep + i * swept + byte);
          const BlockType& block = blocks[i / kLanes];
          const T* from = channel_ + row * channel_pitch_ + first * plane + block.offset[i % kLanes];
          T* to = output_.to + row * output_.pitch + first * output_.plane + i;
          if constexpr (kTaps == 1) {
            for (int64_t c = 0; c < count; ++c)
              to[c * output_.plane] = block.is_tap[i % kLanes] != 0 ? from[c * plane] : T{0};
          } else {
            T values[kStep];
            StoreNarrow(Blend<true>(AcrossPlanes<T, kRank, kTaps>{{window_, from, planes, 0}, i % kLanes}, block),
                        values);
            for (int64_t c = 0; c < count; ++c) to[c * output_.plane] = values[c];
          }
        }
      }
    }
  }

  // Computes the pass with masks, or with `only_nan` those of its outputs that are NaN.
  HWY_NOINLINE void ApplyMasked(bool only_nan) const {
    if constexpr (kTaps > 1) {
      const Tag<Real> d;
      for (int64_t row = 0; row < tile_.rows; ++row) {
        const T* channel = channel_ + row * channel_pitch_;
        T* to = output_.After(row * output_.pitch).to;
        for (int64_t i = 0; i < tile_.columns; i += kLanesOf<Real>) {
          const Vec<Real> before = only_nan ? LoadWide(to + i, tile_.columns - i) : hn::NaN(d);
          if (hn::AllFalse(d, hn::IsNaN(before))) continue;
          const BlockType& block = blocks_[row * block_pitch_ + i / kLanes];
          const AcrossPoints<T, kRank, kTaps, true> narrow{window_, channel, block.offset, i % kLanes};
          const AcrossPoints<T, kRank, kTaps, false> wide{window_, channel, block.offset, i % kLanes};
          const Vec<Real> masked = window_.narrow ? Blend<true>(narrow, block) : Blend<true>(wide, block);
          StoreNarrow(hn::IfThenElse(hn::IsNaN(before), masked, before), to + i, tile_.columns - i);
        }
      }
    }
  }

  Tile tile_;
  const PlanType& plan_;
  const BlockType* blocks_;
  int64_t block_pitch_;  // from a row of the tile to the next
  WindowSteps<kRank, kTaps> window_;
  const T* channel_;
  int64_t channel_pitch_;  // the same
  StorePlanes<T> output_;
  UpcomingCoordinates upcoming_;
};

}  // namespace

GatheredKernel FindGatheredKernel(const SampleJob& job) {
  GatheredKernel kernel{};
  VisitSampler(job, [&](auto zero, auto rank, auto taps) {
    using PassType = Pass<decltype(zero), rank(), taps()>;
    kernel = {PassType::ApplyAll, PassType::MaskAll};
  });
  return kernel;
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
