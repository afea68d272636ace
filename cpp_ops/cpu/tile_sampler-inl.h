// Applies a tile's plan to an image as it lies in memory.
#if defined(ORTOPS_CPU_TILE_SAMPLER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_TILE_SAMPLER_INL_H_
#undef ORTOPS_CPU_TILE_SAMPLER_INL_H_
#else
#define ORTOPS_CPU_TILE_SAMPLER_INL_H_
#endif

#include "cpp_ops/cpu/blend-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Some channels of one planned tile.
template <class PlanType>
struct Work {
  Tile tile;
  int64_t first_channel, end_channel;
  const PlanType* plan;
};

template <class T>
const T* ChannelOf(const SampleJob& job, int64_t n, int64_t c) {
  return static_cast<const T*>(job.image) + n * job.in.batch_stride + c * job.in.channel_stride;
}

template <class T>
T* OutputOf(const SampleJob& job, const Tile& tile, int64_t c, int64_t row) {
  return static_cast<T*>(job.output) + tile.n * job.out.batch_stride + c * job.out.channel_stride +
         tile.RowStart(row) * job.out.pixel_stride;
}

template <class T, int kRank, int kTaps>
class TileSampler {
 public:
  using PlanType = PlanFor<T, kRank, kTaps>;

  explicit TileSampler(const SampleJob& job) : job_(job), window_(job.in) {
    const Source& source = job.source;
    const auto size = static_cast<int64_t>(SizeOf(source.type));
    const int64_t bytes = job.batch * (job.in.batch_stride + job.out.batch_stride) * static_cast<int64_t>(sizeof(T));
    constexpr int64_t kCachedBytes = 2 << 20;  // a job this small is in the cache already
    prefetch_ = bytes + source.elements * size > kCachedBytes;
    point_bytes_ = source.point_stride * size;
    field_planes_ = source.point_stride == 1 ? kRank : 1;
  }

  // `next` is applied after this, and `later` is planned after this.
  void Apply(const Work<PlanType>& work, const Work<PlanType>& next, const Tile& later) const {
    const Tile& tile = work.tile;
    if (job_.channels_last) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        ApplyToPixels(*work.plan, row * DivideUp(tile.columns, kLanes), tile.columns, ChannelOf<T>(job_, tile.n, 0),
                      OutputOf<T>(job_, tile, 0, row));
      }
      return;
    }
    const bool next_is_as_large = next.tile.rows >= tile.rows && next.tile.columns >= tile.columns;
    const T* from = ChannelOf<T>(job_, tile.n, work.first_channel);
    T* to = OutputOf<T>(job_, tile, work.first_channel, 0);
    const int64_t blocks = tile.rows * DivideUp(tile.columns, kLanes);
    const bool small_plane = job_.in.pixels * kSize <= 4 * kCacheLine * blocks;
    Lookahead ahead{work.plan->blocks, from, prefetch_ ? Field(later) : nullptr,
                    small_plane ? DivideUp(job_.in.pixels * kSize, blocks) : 0};
    for (int64_t c = work.first_channel; c < work.end_channel; ++c) {
      if (c + 1 < work.end_channel) {
        ahead.channel += job_.in.channel_stride;

      } else if (next_is_as_large) {
        ahead.blocks = next.plan->blocks;
        ahead.channel = ChannelOf<T>(job_, next.tile.n, next.first_channel);
      }
      window_.narrow ? ApplyToPlane<true>(work, ahead, from, to) : ApplyToPlane<false>(work, ahead, from, to);
      from += job_.in.channel_stride;
      to += job_.out.channel_stride;
      ahead.field = nullptr;
    }
  }

 private:
  using BlockType = typename PlanType::BlockType;
  static constexpr int64_t kSize = sizeof(T);
  static constexpr int64_t kBurst = 64;  // points between two rounds of prefetching

  // Hardware prefetchers lose track of gathers. So each pass over a tile asks for what the next pass will read,
  // and the first pass also for the part of the field that is planned next.
  struct Lookahead {
    const BlockType* blocks;
    const T* channel;
    const char* field;  // may be null
    int64_t sweep;      // bytes per block, if the plane is so small that all of it is fetched; or 0
  };

  const char* Field(const Tile& tile) const {
    const Source& source = job_.source;
    if (source.kind != SourceKind::kGrid && source.kind != SourceKind::kDisplacement) return nullptr;
    return static_cast<const char*>(source.data) + tile.n * source.batch_stride * SizeOf(source.type) +
           tile.first * point_bytes_;
  }

  // `point` counts from the tile's first. Neighbouring points share cache lines, so one stands for its block, and
  // the outer rows of a cubic window stand for all four.
  HWY_INLINE void Fetch(const Lookahead& ahead, int64_t first_block, int64_t point, int64_t points) const {
    for (int64_t byte = first_block * ahead.sweep; byte < (first_block + DivideUp(points, kLanes)) * ahead.sweep;
         byte += kCacheLine) {
      Prefetch(ahead.channel, byte);
    }
    for (int64_t b = first_block; ahead.sweep == 0 && b < first_block + DivideUp(points, kLanes); ++b) {
      const int64_t first = ahead.blocks[b].offset[kLanes / 2];
      for (int z = 0; z < (kRank == 3 ? kTaps : 1); ++z) {
        for (int y = 0; y < kTaps; y += std::max(kTaps - 1, 1)) {
          Prefetch(ahead.channel, (first + window_.Step(1, y) + window_.Step(kRank - 1, z)) * kSize);
        }
      }
    }
    for (int64_t plane = 0; ahead.field != nullptr && plane < field_planes_; ++plane) {
      const int64_t first = (plane * job_.out.pixels + point) * point_bytes_;
      for (int64_t byte = 0; byte < points * point_bytes_; byte += kCacheLine) Prefetch(ahead.field, first + byte);
    }
  }

  template <bool kNarrow>
  HWY_NOINLINE void ApplyToPlane(const Work<PlanType>& work, const Lookahead& ahead, const T* channel,
                                 T* output) const {
    const WindowSteps<kRank, kTaps> window = window_;  // a copy that no store can alias
    const Tile& tile = work.tile;
    const BlockType* block = work.plan->blocks;
    const uint8_t* coverage = work.plan->coverage;
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t column = 0; column < tile.columns; column += kBurst) {
        const int64_t points = std::min(kBurst, tile.columns - column);
        T* to = output + row * tile.pitch + column;
        if (prefetch_) Fetch(ahead, block - work.plan->blocks, to - output, points);
        for (const BlockType* end = block + points / kLanes; block < end; to += kLanes) {
          ApplyBlock<kNarrow>(window, *block++, *coverage++, channel, to);
        }
        if (points % kLanes != 0) ApplyTail(*block++, channel, to, points % kLanes), ++coverage;
      }
    }
  }

  template <bool kNarrow>
  HWY_INLINE void ApplyBlock(const WindowSteps<kRank, kTaps>& window, const BlockType& block, uint8_t coverage,
                             const T* channel, T* to) const {
    if constexpr (kTaps == 1) {
      CopyTaps(channel, window.pixels, block.offset, to);
    } else {
      using Real = RealFor<T>;
      for (int64_t lane = 0; lane < kLanes; lane += kLanesOf<Real>) {
        const AcrossPoints<T, kRank, kTaps, kNarrow> view{window, channel, block.offset, lane};
        Vec<Real> value = hn::Zero(Tag<Real>());
        if (HWY_LIKELY(!kNarrow && coverage == kInside)) {
          value = Blend<false>(view, block);
        } else if (coverage != kOutside) {
          value = Blend<true>(view, block);
        }
        StoreNarrow(value, to + lane);
      }
    }
  }

  HWY_NOINLINE void ApplyTail(const BlockType& block, const T* channel, T* to, int64_t points) const {
    if constexpr (kTaps == 1) {
      CopyTapsOneByOne(channel, block.offset, points, to);
    } else {
      for (int64_t lane = 0; lane < points; lane += kLanesOf<RealFor<T>>) {
        const AcrossPoints<T, kRank, kTaps, true> narrow{window_, channel, block.offset, lane};
        const AcrossPoints<T, kRank, kTaps, false> wide{window_, channel, block.offset, lane};
        StoreNarrow(window_.narrow ? Blend<true>(narrow, block) : Blend<true>(wide, block), to + lane, points - lane);
      }
    }
  }

  // A point's last vector may spill into the next points of the run, which overwrite it.
  HWY_NOINLINE void ApplyToPixels(const PlanType& plan, int64_t first_block, int64_t points, const T* image,
                                  T* HWY_RESTRICT to) const {
    const WindowSteps<kRank, kTaps> window = window_;
    const int64_t channels = job_.channels;
    const T* end = ChannelOf<T>(job_, job_.batch, 0);
    for (int64_t point = 0; point < points; ++point, to += channels) {
      const BlockType& block = plan.blocks[first_block + point / kLanes];
      const int64_t lane = point % kLanes;
      const int64_t room = (points - point) * channels;
      const T* first = image + (kTaps == 1 ? std::max(block.offset[lane], 0) : block.offset[lane]) * channels;
      if constexpr (kTaps > 1) {
        BlendChannels(window, block, lane, plan.coverage[first_block + point / kLanes] != kInside, first, end, channels,
                      [&](int64_t c, auto value) ORTOPS_INLINE_LAMBDA { StoreNarrow(value, to + c, room - c); });
      } else if (const hn::Full128<T> d; std::min(room, end - first) * sizeof(T) >= 16 && channels * sizeof(T) <= 16) {
        hn::StoreU(block.offset[lane] < 0 ? hn::Zero(d) : hn::LoadU(d, first), d, to);
      } else if (block.offset[lane] < 0) {
        std::fill_n(to, channels, T{0});
      } else {
        std::copy_n(first, channels, to);
      }
    }
  }

  const SampleJob& job_;
  WindowSteps<kRank, kTaps> window_;
  int64_t point_bytes_, field_planes_;
  bool prefetch_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
