// Samples a planar image in squares of 4×4 points, on AVX-512. Under a smooth warp at any angle, their windows lie in a
// small table of pixels. So a load for each of its rows and a permute for each tap replace a load for each row of each
// window.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/squares/squares.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/apply/epilogue-inl.h"
#include "cpp_ops/cpu/sample/squares/plan-inl.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// One channel of one strip.
template <class T, int kRank, int kTaps>
class Pass {
 public:
  using Group = SquareGroup<kRank, kTaps>;
  using PlanType = StripPlan<kRank, kTaps>;

  // Prefetches the output of `next`, and the `upcoming` coordinates if there are any.
  static HWY_NOINLINE void Apply(const SampleJob& job, int64_t c, const PlanType& plan, const Tile& next,
                                 const UpcomingCoordinates* upcoming) {
    const Tile strip = plan.strip;
    const Pass pass(job, ChannelOf<T>(job, strip.n, c));
    T* to = static_cast<T*>(job.output) + job.out.At(strip.n, c, strip.first);
    const int64_t to_next = job.out.At(next.n - strip.n, 0, next.first - strip.first);
    const int64_t lead = plan.lead;
    const bool streams = StorePlanes<T>::Streams(job, strip);
    const Group* group = plan.groups;
    for (int64_t left = strip.columns; left > 0; left -= kLanes, to += kLanes, ++group) {
      for (int64_t row = 0; upcoming != nullptr && row < 4; ++row) {
        FetchCoordinates<kRank>(*upcoming, row * strip.pitch + strip.columns - left);
      }
      V values[4];
      HWY_UNROLL(4)
      for (int64_t i = 0; i < 4; ++i) {
        pass.FetchAhead(*group, i, lead);
        values[i] = pass.Sample(*group, i);
      }
      if (const auto nan = hn::Or(hn::IsEitherNaN(values[0], values[1]), hn::IsEitherNaN(values[2], values[3]));
          !std::is_integral_v<T> && HWY_UNLIKELY(!hn::AllFalse(kFloats, nan))) {
        HWY_UNROLL(4)
        for (int64_t i = 0; i < 4; ++i) values[i] = MaskNaN(job, pass.channel_, *group, i, values[i]);
      }
      TransposeFours(values);
      HWY_UNROLL(4)
      for (int64_t row = 0; row < 4; ++row) {
        if (row >= strip.rows) break;
        T* line = to + row * strip.pitch;
        if constexpr (std::is_same_v<T, float>) {
          if (streams) {
            hn::Stream(values[row], kFloats, line);
            continue;
          }
        }
        PrefetchFar(AddressOf(line) + to_next * kSize);
        StoreNarrow(values[row], line, left);
      }
    }
  }

 private:
  using V = Vec<float>;
  using Ints = Vec<int32_t>;
  using BlockType = Block<float, kRank, kTaps>;
  static constexpr Tag<float> kFloats{};
  static constexpr Tag<int32_t> kInts{};
  static constexpr StoredTag<T, float> kStored{};
  static constexpr int64_t kSize = sizeof(T);

  Pass(const SampleJob& job, const T* channel)
      : job_(job), channel_(channel), width_(job.in.size[0]), slice_(job.in.size[0] * job.in.size[1]) {}

  // Where pixels are small, the squares that share a cache line take turns at its rows.
  HWY_INLINE void FetchAhead(const Group& group, int64_t square, int64_t lead) const {
    int64_t first = group.corner[4 * square] + lead;
    if constexpr (kRank == 3) first += group.last_slice[4 * square] * slice_;
    HWY_UNROLL(4)
    for (int64_t row = 0; row < 4; row += 4 / kSize)
      PrefetchFar(AddressOf(channel_) + (first + (square ^ row) * width_) * kSize);
  }

  HWY_INLINE V LoadRows(const T* first, int64_t row) const {
    const hn::Half<StoredTag<T, float>> half;
    const auto* from = reinterpret_cast<const Stored<T>*>(first + row * width_);
    return WidenLanes<T, float>(hn::Combine(kStored, hn::LoadU(half, from + 2 * width_), hn::LoadU(half, from)));
  }

  // The windows' pixels in one slice.
  HWY_INLINE void LookUp(const T* corner, const Group& group, int64_t square, V (&pixels)[2][2]) const {
    const auto starts_odd = hn::LoadMaskBits(kFloats, reinterpret_cast<const uint8_t*>(group.starts_odd + square));
    const Ints in_odd = hn::Load(kInts, group.blocks[square].offset);
    const Ints in_even = hn::MaskedAddOr(in_odd, hn::RebindMask(kInts, starts_odd), in_odd, hn::Set(kInts, 8));
    const V table[] = {LoadRows(corner, 0), LoadRows(corner, 4), LoadRows(corner, 1), LoadRows(corner, 5)};
    HWY_UNROLL(2)
    for (int k = 0; k < 2; ++k) {
      const auto at = [&](Ints first) ORTOPS_INLINE_LAMBDA {
        return hn::IndicesFromVec(kFloats, hn::Add(first, hn::Set(kInts, k)));
      };
      const V even = hn::TwoTablesLookupLanes(table[0], table[1], at(in_even));
      const V odd = hn::TwoTablesLookupLanes(table[2], table[3], at(in_odd));
      pixels[0][k] = hn::IfThenElse(starts_odd, odd, even);
      pixels[1][k] = hn::IfThenElse(starts_odd, even, odd);
    }
  }

  // Blend's sums down the columns, in its order.
  template <bool kMasked>
  static HWY_INLINE void SumAlong(int axis, const BlockType& block, const V (&pixels)[2][2], V (&sums)[2]) {
    const V near = hn::Load(kFloats, block.weight[axis][0]);
    const V far = hn::Load(kFloats, block.weight[axis][1]);
    for (int k = 0; k < 2; ++k) {
      sums[k] =
          hn::MulAdd(far, OnlyTaps<kMasked>(far, pixels[1][k]), hn::Mul(near, OnlyTaps<kMasked>(near, pixels[0][k])));
    }
  }

  template <bool kMasked>
  HWY_INLINE V FromTable(const Group& group, int64_t square) const {
    const T* corner = channel_ + group.corner[4 * square];
    if constexpr (kTaps == 2) return Linear<kMasked>(corner, group, square);
    if constexpr (kTaps == 4) return Cubic<kMasked>(corner, group.blocks[square]);
  }

  // A part's third row takes a permute of its own.
  template <bool kMasked>
  HWY_INLINE V Cubic(const T* corner, const BlockType& block) const {
    const Ints places = hn::Load(kInts, block.offset);
    V columns[4];
    ForEachOfFour([&](auto part) ORTOPS_INLINE_LAMBDA {
      constexpr int kPart = decltype(part)::value;
      const Ints first = hn::ShiftRight<8 * kPart>(places);
      const V weight = hn::Load(kFloats, block.weight[1][kPart]);
      const V upper = LoadWide(corner + kPart * width_);
      const V lower = LoadWide(corner + (kPart + 4) * width_);
      HWY_UNROLL(4)
      for (int k = 0; k < 4; ++k) {
        // The permutes read only the lowest bits.
        const hn::Indices512<float> at{hn::Add(first, hn::Set(kInts, k)).raw};
        V pixels = hn::TwoTablesLookupLanes(upper, lower, at);
        if constexpr (kPart + 8 < TableRows(kTaps)) {
          const auto is_third = hn::RebindMask(kFloats, hn::TestBit(first, hn::Set(kInts, 32)));
          pixels = hn::IfThenElse(is_third, hn::TableLookupLanes(LoadWide(corner + (kPart + 8) * width_), at), pixels);
        }
        pixels = OnlyTaps<kMasked>(weight, pixels);
        columns[k] = kPart == 0 ? hn::Mul(weight, pixels) : hn::MulAdd(weight, pixels, columns[k]);
      }
    });
    return BlendColumns<kMasked>(PlainLanes(), block, columns);
  }

  template <bool kMasked>
  HWY_INLINE V Linear(const T* corner, const Group& group, int64_t square) const {
    const BlockType& block = group.blocks[square];
    V pixels[2][2];
    V columns[2];
    LookUp(corner, group, square, pixels);
    SumAlong<kMasked>(1, block, pixels, columns);
    if constexpr (kRank == 3) {
      // Every point looks into every slice of the table, and keeps its own.
      V slices[2][2];
      std::copy_n(columns, 2, slices[0]);
      LookUp(corner + slice_, group, square, pixels);
      SumAlong<kMasked>(1, block, pixels, slices[1]);
      for (int32_t z = 0; z < group.last_slice[4 * square]; ++z) {
        LookUp(corner + (z + 2) * slice_, group, square, pixels);
        SumAlong<kMasked>(1, block, pixels, columns);
        const auto is_deeper = hn::RebindMask(kFloats, hn::Gt(hn::Load(kInts, group.slice[square]), hn::Set(kInts, z)));
        for (int k = 0; k < 2; ++k) {
          slices[0][k] = hn::IfThenElse(is_deeper, slices[1][k], slices[0][k]);
          slices[1][k] = hn::IfThenElse(is_deeper, columns[k], slices[1][k]);
        }
      }
      SumAlong<kMasked>(2, block, slices, columns);
    }
    return BlendColumns<kMasked>(PlainLanes(), block, columns);
  }

  template <bool kMasked>
  static HWY_NOINLINE V Gathered(const SampleJob& job, const T* channel, const BlockType& block) {
    const WindowSteps<kRank, kTaps> window(job.in, 1);
    return Blend<kMasked>(AcrossPoints<T, kRank, kTaps>{window, channel, block.offset, 0}, block);
  }

  // See NaNWatch.
  static HWY_NOINLINE V MaskNaN(const SampleJob& job, const T* channel, const Group& group, int64_t square, V value) {
    const V masked = group.has_table[square] ? Pass(job, channel).FromTable<true>(group, square)
                                             : Gathered<true>(job, channel, group.blocks[square]);
    return hn::IfThenElse(hn::IsNaN(value), masked, value);
  }

  HWY_INLINE V Sample(const Group& group, int64_t square) const {
    const BlockType& block = group.blocks[square];
    return HWY_LIKELY(group.has_table[square]) ? FromTable<false>(group, square)
                                               : Gathered<false>(job_, channel_, block);
  }

  const SampleJob& job_;
  const T* channel_;
  int64_t width_, slice_;  // in pixels
};

template <int kRank, class Filter, class Apply>
HWY_NOINLINE void SampleStrips(const SampleJob& job, Host& host, Apply* apply) {
  const Strips strips(job);
  ParallelRanges(host, strips.Count(), strips.Grain(), [&](int64_t begin, int64_t end) HWY_ATTR {
    Strips::Walk walk(strips, begin);
    StripPlanner<kRank, Filter> planner(job, walk.Strip());
    StripPlan<kRank, Filter::kTaps> plan;
    Tile strip = walk.Strip();
    walk.Advance();
    for (Tile next = walk.Strip(); begin < end; ++begin) {
      walk.Advance();
      const Tile later = walk.Strip();
      planner.Make(strip, next, plan);
      const UpcomingCoordinates upcoming(job, later);
      for (int64_t c = 0; c < job.channels; ++c) {
        apply(job, c, plan, next, c == 0 && upcoming.point_bytes != 0 ? &upcoming : nullptr);
      }
      strip = std::exchange(next, later);
    }
    hwy::FlushStream();
  });
}

}  // namespace

void RunSquares(const SampleJob& job, Host& host) {
  VisitSampler(job, [&](auto zero, auto rank, auto taps) {
    constexpr int kTaps = decltype(taps)::value;
    using Filter = std::conditional_t<kTaps == 2, LinearFilter, CubicFilter>;
    if constexpr (sizeof(zero) <= 4 && (kTaps == 2 || (kTaps == 4 && rank() == 2))) {
      SampleStrips<rank(), Filter>(job, host, Pass<decltype(zero), rank(), kTaps>::Apply);
    }
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
