// Applies a tile's plan to a planar image, one channel at a time.
#if defined(ORTOPS_CPU_TILE_SAMPLER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_TILE_SAMPLER_INL_H_
#undef ORTOPS_CPU_TILE_SAMPLER_INL_H_
#else
#define ORTOPS_CPU_TILE_SAMPLER_INL_H_
#endif

#include "cpp_ops/cpu/blend-inl.h"
#include "cpp_ops/cpu/prefetch-inl.h"
#include "cpp_ops/cpu/work-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <class T, int kRank, int kTaps>
class TileSampler {
 public:
  using PlanType = PlanFor<T, kRank, kTaps>;

  explicit TileSampler(const SampleJob& job) : job_(job), window_(job.in) {}

  // `next` is applied after this.
  HWY_NOINLINE void Apply(const Work<PlanType>& work, const Work<PlanType>& next) const {
    const Tile& tile = work.tile;
    const bool overruns = window_.narrow && Overruns(work);
    const Lookahead ahead(job_, kLanes, work, next, AddressOf(next.plan) - AddressOf(work.plan));
    const Density density = ahead.PointDensity();
    PassType pass(job_, work);
    for (int64_t c = work.first_channel; c < work.end_channel; ++c, pass.NextChannel(job_)) {
      // A cubic's loop is long enough to hide needless prefetches, and too long to have three times.
      if (HWY_UNLIKELY(overruns)) {
        ApplyMasked(tile, pass, false);
      } else if (kTaps == 4 || density == Density::kDense) {
        ApplyPass<Density::kDense>(tile, pass, ahead.ForChannel(c));
      } else if constexpr (kTaps < 4) {
        density == Density::kNone ? ApplyPass<Density::kNone>(tile, pass, {})
                                  : ApplyPass<Density::kSparse>(tile, pass, ahead.ForChannel(c));
      }
    }
  }

  // Redoes with masks the outputs that another sampler left NaN.
  void MaskNaN(const Work<PlanType>& work) const {
    PassType pass(job_, work);
    for (int64_t c = work.first_channel; c < work.end_channel; ++c, pass.NextChannel(job_)) {
      ApplyMasked(work.tile, pass, true);
    }
  }

 private:
  using BlockType = typename PlanType::BlockType;
  using PassType = Pass<T, BlockType>;
  using Real = RealFor<T>;
  using Density = Lookahead::Density;

  // Where rows are shorter than a window, loading a window's row runs into the next, and at last past the tensor.
  bool Overruns(const Work<PlanType>& work) const {
    const Tile& tile = work.tile;
    const T* last_channel = ChannelOf<T>(job_, tile.RowImage(tile.rows - 1), work.end_channel - 1);
    return work.plan->Reach(tile, window_.last + kTaps).end > ChannelOf<T>(job_, job_.batch, 0) - last_channel;
  }

  template <Density kDensity>
  HWY_NOINLINE void ApplyPass(const Tile& tile, const PassType& pass, const Hints& first_hints) const {
    // Copies that no store can alias.
    const WindowSteps<kRank, kTaps> window = window_;
    Hints hints = first_hints;
    const int64_t rest = tile.columns % kLanes;
    const int64_t row_blocks = DivideUp(tile.columns, kLanes);
    // A patch is walked down its columns of blocks, where each block reads nearly the lines of the one before.
    const bool down = tile.IsPatch() && rest == 0;
    const int64_t runs = down ? row_blocks : tile.rows;
    const int64_t block_step = down ? row_blocks : 1;
    const int64_t output_step = down ? pass.output_pitch : kLanes;
    const int64_t run_blocks = down ? tile.rows : tile.columns / kLanes;
    NaNWatch<T> watch;
    for (int64_t run = 0; run < runs; ++run) {
      const T* channel = pass.channel + run * pass.channel_pitch;
      const BlockType* blocks = pass.blocks + run * (down ? 1 : row_blocks);
      T* output = pass.output + run * (down ? kLanes : pass.output_pitch);
      const auto apply = [&](const BlockType& block, T* to, int64_t points) ORTOPS_INLINE_LAMBDA {
        FetchForBlock<kDensity>(hints, block, channel, to);
        if constexpr (kTaps == 1) {
          if (points == kLanes) return CopyGathered(channel, block.offset, to, block.is_tap);
          for (int64_t i = 0; i < points; ++i) to[i] = block.is_tap[i] != 0 ? channel[block.offset[i]] : T{0};
        } else {
          for (int64_t lane = 0; lane < kLanes && lane < points; lane += kLanesOf<Real>) {
            const AcrossPoints<T, kRank, kTaps> view{window, channel, block.offset, lane};
            StoreNarrow(watch(Blend<false>(view, block)), to + lane, points - lane);
          }
        }
      };
      // Stepping pointers keeps the loop in registers; they stop on the last block, so as not to leave their arrays.
      const BlockType* block = blocks;
      T* to = output;
      for (int64_t left = run_blocks; left > 0; block += block_step, to += output_step) {
        apply(*block, to, kLanes);
        if (--left == 0) break;
      }
      if (rest != 0) apply(blocks[run_blocks], output + run_blocks * kLanes, rest);
    }
    if (HWY_UNLIKELY(watch.SawNaN())) ApplyMasked(tile, pass, true);
  }

  // Computes a pass with masks, or with `only_nan` those of its outputs that are NaN.
  HWY_NOINLINE void ApplyMasked(const Tile& tile, const PassType& pass, bool only_nan) const {
    if constexpr (kTaps > 1) {
      const Tag<Real> d;
      for (int64_t row = 0; row < tile.rows; ++row) {
        const T* channel = pass.channel + row * pass.channel_pitch;
        T* to = pass.output + row * pass.output_pitch;
        for (int64_t i = 0; i < tile.columns; i += kLanesOf<Real>) {
          const Vec<Real> before = only_nan ? LoadWide(to + i, tile.columns - i) : hn::NaN(d);
          if (hn::AllFalse(d, hn::IsNaN(before))) continue;
          const BlockType& block = pass.blocks[row * DivideUp(tile.columns, kLanes) + i / kLanes];
          const AcrossPoints<T, kRank, kTaps, true> narrow{window_, channel, block.offset, i % kLanes};
          const AcrossPoints<T, kRank, kTaps, false> wide{window_, channel, block.offset, i % kLanes};
          const Vec<Real> masked = window_.narrow ? Blend<true>(narrow, block) : Blend<true>(wide, block);
          StoreNarrow(hn::IfThenElse(hn::IsNaN(before), masked, before), to + i, tile.columns - i);
        }
      }
    }
  }

  const SampleJob& job_;
  WindowSteps<kRank, kTaps> window_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
