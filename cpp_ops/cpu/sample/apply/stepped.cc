// Affine warps of planar images in zeros, nearest or linear, a row at a time and without a tile's plan. Along an output
// row each coordinate only rises or only falls, so the blocks that lie inside the image are one span. It is found from
// the row's ends and needs no padding. Only the blocks before and after it are planned in full.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/stepped.cc"
#include <hwy/foreach_target.h>

#include <cmath>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/plan/planner-inl.h"
#include "cpp_ops/cpu/sample/plan/source-inl.h"

#if HWY_TARGET <= HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Reads two bytes past each row of a window, because x86 broadcasts four without a shuffle.
template <int kRank>
struct AcrossWords : AcrossPoints<uint8_t, kRank, 2> {
  HWY_INLINE void Row(int64_t at, Vec<float> (&row)[2]) const {
    const Vec<float> words = GatherSlots<4, 1>(this->channel + at, this->offsets);
    for (int k = 0; k < 2; ++k) row[k] = Unpack<uint8_t>(words, k);
  }
};

template <class T, int kRank, class Filter>
class Stepper {
 public:
  explicit Stepper(const SampleJob& job) : job_(job), planner_(job), window_(job.in, 1) {
    for (int k = 0; k < kRank; ++k) {
      // Spans leave out the image's last row, past which AcrossWords would read.
      span_axes_[k] = AxisRules<float, Filter>(job.in.size[k] - (kReadsWords && k == 1 ? 1 : 0), job.sampling);
      lengths_[k] = static_cast<float>(job.in.size[k]);
    }
  }

  HWY_NOINLINE void Run(const Tile& tile) const {
    const Rows rows = CoordinateRun<float, kRank>(job_, tile).template AffineRows<kSteppedRows, kSteppedColumns>(tile);
    const int64_t lead = tile.rows > 1 ? LeadBytes(rows) : 0;
    T* output = static_cast<T*>(job_.output) + job_.out.At(tile.n, 0, tile.first);
    for (int64_t index = 0; index < tile.rows; ++index) {
      const Row row{rows, index, ChannelOf<T>(job_, tile.n, 0), output + index * tile.pitch};
      if (IsBlank(row, 0, tile.columns)) {
        Clear(row, 0, tile.columns);
        continue;
      }
      int64_t begin = 0;
      int64_t end = tile.columns / kLanes * kLanes;
      if (end < tile.columns) Edge(row, end, tile.columns - end);
      for (; begin < end && !IsInside(row, begin); begin += kLanes) Edge(row, begin, kLanes);
      for (; begin < end && !IsInside(row, end - kLanes); end -= kLanes) Edge(row, end - kLanes, kLanes);
      Span(row, begin, (end - begin) / kLanes, lead);
    }
  }

 private:
  static constexpr int kTaps = Filter::kTaps;
  static constexpr bool kReadsWords = kTaps == 2 && std::is_same_v<T, uint8_t>;
  static constexpr Tag<float> kTag{};
  using Rows = typename CoordinateRun<float, kRank>::template Stepped<kSteppedRows, kSteppedColumns>;
  using BlockType = Block<float, kRank, kTaps>;

  // One row of a tile. The pointers are those of the first channel.
  struct Row {
    const Rows& all;
    int64_t index;
    const T* image;
    T* output;
  };

  // From a window to the end of the one that lies kSteppedLeadRows below it.
  int64_t LeadBytes(const Rows& rows) const {
    int64_t lead = window_.last;
    for (int64_t k = 0, stride = 1; k < kRank; stride *= job_.in.size[k++]) {
      const float step = (rows.start[1][k] - rows.start[0][k]) * kSteppedLeadRows;
      if (std::fabs(step) < lengths_[k]) lead += std::lrint(step) * stride;
    }
    return lead * int64_t{sizeof(T)};
  }

  HWY_INLINE bool IsInside(const Row& row, int64_t point) const {
    Vec<float> pixel[kRank];
    row.all.Load(row.index, point, pixel);
    auto inside = span_axes_[0].Within(pixel[0]);
    for (int k = 1; k < kRank; ++k) inside = hn::And(inside, span_axes_[k].Within(pixel[k]));
    return hn::AllTrue(kTag, inside);
  }

  // Whether the first point and the last lie in the zeros on one side of the image, and so all between them.
  HWY_INLINE bool IsBlank(const Row& row, int64_t point, int64_t count) const {
    HWY_UNROLL(3)
    for (int k = 0; k < kRank; ++k) {
      const float first = std::fma(row.all.column[point], row.all.slope[k], row.all.start[row.index][k]);
      const float last = std::fma(row.all.column[point + count - 1], row.all.slope[k], row.all.start[row.index][k]);
      if ((first < -1 && last < -1) || (first > lengths_[k] && last > lengths_[k])) return true;
    }
    return false;
  }

  // Calls body(the image's channel, where `point` goes).
  template <class Body>
  HWY_INLINE void ForEachChannel(const Row& row, int64_t point, const Body& body) const {
    for (int64_t c = 0; c < job_.channels; ++c) {
      body(row.image + c * job_.in.channel_stride, row.output + c * job_.out.channel_stride + point);
    }
  }

  HWY_INLINE void Clear(const Row& row, int64_t point, int64_t count) const {
    ForEachChannel(row, point, [&](const T* /*channel*/, T* to) ORTOPS_INLINE_LAMBDA { std::fill_n(to, count, T{}); });
  }

  // Planning all blocks first lets the gathers start without waiting for their offsets.
  HWY_INLINE void Span(const Row& row, int64_t point, int64_t count, int64_t lead) const {
    BlockType blocks[kSteppedColumns / kLanes];
    for (int64_t b = 0; b < count; ++b) {
      Vec<float> pixel[kRank];
      row.all.Load(row.index, point + b * kLanes, pixel);
      planner_.PlanWithin(pixel, blocks[b]);
    }
    const WindowSteps<kRank, kTaps> window = window_;  // a copy that no store can alias
    const int64_t output_lead = kSteppedLeadRows * job_.out.size[0] * int64_t{sizeof(T)};
    ForEachChannel(row, point, [&](const T* channel, T* to) ORTOPS_INLINE_LAMBDA {
      for (const BlockType* block = blocks; block < blocks + count; ++block, to += kLanes) {
        Prefetch(channel + block->offset[0], lead);
        Prefetch(channel + block->offset[kLanes / 2], lead);
        Prefetch(to, output_lead);
        if constexpr (kTaps == 1) {
          CopyGathered(channel, block->offset, to);
        } else {
          using View = std::conditional_t<kReadsWords, AcrossWords<kRank>, AcrossPoints<T, kRank, kTaps>>;
          StoreNarrow(Blend<false>(View{AcrossPoints<T, kRank, kTaps>{window, channel, block->offset, 0}}, *block), to);
        }
      }
    });
  }

  HWY_INLINE void Edge(const Row& row, int64_t point, int64_t count) const {
    IsBlank(row, point, count) ? Clear(row, point, count) : Padded(row, point, count);
  }

  HWY_NOINLINE void Padded(const Row& row, int64_t point, int64_t count) const {
    Vec<float> pixel[kRank];
    row.all.Load(row.index, point, pixel);
    BlockType block;
    planner_.template PlanBlock<Padding::kZeros>(pixel, block);
    ForEachChannel(row, point, [&](const T* channel, T* to) ORTOPS_INLINE_LAMBDA {
      if constexpr (kTaps == 1) {
        if (count == kLanes) return CopyGathered(channel, block.offset, to, block.is_tap);
        for (int64_t i = 0; i < count; ++i) to[i] = block.is_tap[i] != 0 ? channel[block.offset[i]] : T{0};
      } else {
        const AcrossPoints<T, kRank, kTaps> view{window_, channel, block.offset, 0};
        NaNWatch<T> watch;
        Vec<float> value = watch(Blend<false>(view, block));
        if (HWY_UNLIKELY(watch.SawNaN())) value = hn::IfThenElse(hn::IsNaN(value), Blend<true>(view, block), value);
        StoreNarrow(value, to, count);
      }
    });
  }

  const SampleJob& job_;
  Planner<float, float, kRank, Filter> planner_;
  WindowSteps<kRank, kTaps> window_;
  AxisRules<float, Filter> span_axes_[kRank];
  float lengths_[kRank];
};

}  // namespace

void RunStepped(const SampleJob& job, Host& host) {
  VisitSampler(job, [&](auto zero, auto rank, auto taps) {
    using T = decltype(zero);
    using Filter = std::conditional_t<decltype(taps)::value == 1, NearestFilter, LinearFilter>;
    if constexpr (HasStepped(std::is_same_v<T, double>, decltype(taps)::value, kLanes)) {
      const Stepper<T, decltype(rank)::value, Filter> stepper(job);
      ForEachSteppedTile(job, host, [&](const Tile& tile) { stepper.Run(tile); });
    }
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
