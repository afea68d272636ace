// The plan of a strip. Each square gets the corner of a table of 8×8 pixels that holds its windows, and each of its
// points a place in that table. A square that no table holds gets an ordinary block.
#if defined(ORTOPS_CPU_SQUARES_PLAN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_SQUARES_PLAN_INL_H_
#undef ORTOPS_CPU_SQUARES_PLAN_INL_H_
#else
#define ORTOPS_CPU_SQUARES_PLAN_INL_H_
#endif

#include <utility>

#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/plan/axis-inl.h"
#include "cpp_ops/cpu/sample/plan/source-inl.h"
#include "cpp_ops/cpu/sample/squares/strips.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Four squares side by side. A table is two halves of 32 pixels, its even rows and its odd ones, so a window
// has one row in each. `offset` is the place of the window's first column in the odd half.
template <int kRank>
struct SquareGroup {
  Block<float, kRank, 2> blocks[4];
  int32_t slice[kRank == 3 ? 4 : 1][kLanes];  // the window's first, counted from the table's
  int32_t corner[kLanes];                     // the table's first pixel, in every fourth lane
  int32_t last_slice[kLanes];                 // the largest `slice`, likewise
  uint16_t starts_odd[4];                     // a bit for each point
  bool has_table[4];
};

template <int kRank>
struct StripPlan {
  Tile strip;
  int64_t lead;  // from a table to the pixels that strips further down will read
  SquareGroup<kRank> groups[kStripColumns / kLanes];
};

template <int kRank>
class StripPlanner {
 public:
  using Group = SquareGroup<kRank>;

  StripPlanner(const Sampler& sampler, const Tile& first) : sampler_(sampler), run_(sampler, first), n_(first.n) {
    for (int k = 0; k < kRank; ++k) axes_[k] = Rules(sampler.in.size[k], sampler.sampling);
  }

  // The coordinates of `next` are prefetched.
  void Make(const Tile& strip, const Tile& next, StripPlan<kRank>& plan) {
    plan.strip = strip;
    const Source& source = sampler_.source;
    if (GridInPlace<kRank>::Holds(source, strip)) return PlanGroups(GridInPlace<kRank>(source, strip, next), plan);
    if (std::exchange(n_, strip.n) != strip.n) run_.SelectImage(strip.n);
    if (source.kind == SourceKind::kAffine) return PlanGroups(run_.template AffineRows<kSquareSide>(strip), plan);
    run_.PrefetchAhead((next.n - strip.n) * source.batch_stride + (next.first - strip.first) * source.point_stride);
    for (int64_t row = 0; row < strip.rows; ++row) run_.Fill(strip.RowStart(row), strip.columns, row * kStripColumns);
    PlanGroups(typename Run::Filled{run_, kStripColumns}, plan);
  }

 private:
  using Rules = AxisRules<float, LinearFilter>;
  using Run = CoordinateRun<float, kRank, kSquareSide * kStripColumns>;
  using BlockType = Block<float, kRank, 2>;
  using Ints = Vec<int32_t>;
  using Pairs = Vec<int16_t>;
  static constexpr Tag<float> kFloats{};
  static constexpr Tag<int32_t> kInts{};
  static constexpr Tag<int16_t> kPairs{};

  static HWY_INLINE Pairs Pair(Ints low, Ints high) {
    return hn::BitCast(kPairs, hn::Or(low, hn::ShiftLeft<16>(high)));
  }
  static HWY_INLINE Pairs Pair(int64_t low, int64_t high) {
    return hn::BitCast(kPairs, hn::Set(kInts, static_cast<int32_t>(low + (high << 16))));
  }

  // The i-th four lanes are the least pair in squares[i].
  static HWY_INLINE Pairs Least(const Pairs (&squares)[4]) {
    const auto halve = [](Pairs a, Pairs b) ORTOPS_INLINE_LAMBDA {
      const Vec<float> low = hn::BitCast(kFloats, a);
      const Vec<float> high = hn::BitCast(kFloats, b);
      return hn::Min(hn::BitCast(kPairs, UnzipFours<false>(low, high)),
                     hn::BitCast(kPairs, UnzipFours<true>(low, high)));
    };
    Pairs least = halve(halve(squares[0], squares[1]), halve(squares[2], squares[3]));
    least = hn::Min(least, hn::BitCast(kPairs, hn::Shuffle1032(hn::BitCast(kInts, least))));
    return hn::Min(least, hn::BitCast(kPairs, hn::Shuffle2301(hn::BitCast(kInts, least))));
  }

  // A volume is read slice after slice, and an image in the direction in which the strip's rows follow each other.
  template <class Points>
  static HWY_INLINE int64_t Lead(const Points& points, const Tile& strip, const Layout& in) {
    const int64_t middle = kTableSide / 2 * (in.size[0] + 1) - 2 * in.size[0];
    if constexpr (kRank == 3) return middle + 2 * in.size[0] * in.size[1];
    Vec<float> top[kRank];
    Vec<float> bottom[kRank];
    points.Load(0, 0, top);
    points.Load(strip.rows - 1, 0, bottom);
    const auto ahead = [&](int k) ORTOPS_INLINE_LAMBDA {
      return int64_t{hn::GetLane(RoundOrLowest(hn::Mul(hn::Sub(bottom[k], top[k]), hn::Set(kFloats, kStripLead))))};
    };
    return middle + ahead(0) + ahead(1) * in.size[0];
  }

  template <class Points>
  HWY_NOINLINE void PlanGroups(const Points& source, StripPlan<kRank>& plan) const {
    const Points points = source;  // copies that no store can alias
    Rules axes[kRank];
    std::copy_n(axes_, kRank, axes);
    const Padding padding = sampler_.sampling.padding;
    const Layout in = sampler_.in;
    const int64_t last_row = plan.strip.rows - 1;
    plan.lead = Lead(points, plan.strip, in);
    Group* HWY_RESTRICT group = plan.groups;
    for (int64_t point = 0, end = plan.strip.columns; point < end; point += kLanes, ++group) {
      Vec<float> pixel[kRank][4];
      HWY_UNROLL(4)
      for (int64_t row = 0; row < 4; ++row) {
        Vec<float> in_row[kRank];
        points.Load(std::min(row, last_row), point, in_row);
        for (int k = 0; k < kRank; ++k) pixel[k][row] = in_row[k];
      }
      Ints start[kRank][4];
      HWY_UNROLL(3)
      for (int k = 0; k < kRank; ++k) {
        TransposeFours(pixel[k]);
        PlanAxis(axes[k], padding, k, pixel[k], group->blocks, start[k]);
      }
      FindTables(in, start, *group);
    }
  }

  // Keeps the weights, and gives the windows' first pixels.
  static HWY_INLINE void PlanAxis(const Rules& rules, Padding padding, int axis, const Vec<float> (&pixel)[4],
                                  BlockType* blocks, Ints (&start)[4]) {
    const auto plan = [&](const auto& locate) ORTOPS_INLINE_LAMBDA {
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        const auto window = locate(pixel[i]);
        start[i] = window.start;
        for (int k = 0; k < 2; ++k) hn::Store(window.weight[k], kFloats, blocks[i].weight[axis][k]);
      }
    };
    auto within = rules.Within(pixel[0]);
    for (int i = 1; i < 4; ++i) within = hn::And(within, rules.Within(pixel[i]));
    if (padding == Padding::kReflection) {
      plan([&](Vec<float> x) ORTOPS_INLINE_LAMBDA { return rules.Linear<Padding::kReflection>(x); });
    } else if (hn::AllTrue(kFloats, within)) {
      plan([](Vec<float> x) ORTOPS_INLINE_LAMBDA { return Rules::LinearWithin(x); });
    } else if (padding == Padding::kZeros) {
      plan([&](Vec<float> x) ORTOPS_INLINE_LAMBDA { return rules.Linear<Padding::kZeros>(x); });
    } else {
      plan([&](Vec<float> x) ORTOPS_INLINE_LAMBDA { return rules.Linear<Padding::kBorder>(x); });
    }
  }

  static HWY_INLINE void FindTables(const Layout& in, const Ints (&start)[kRank][4], Group& group) {
    Pairs places[4];
    for (int i = 0; i < 4; ++i) places[i] = Pair(start[0][i], start[1][i]);
    const Pairs corners = hn::Min(Least(places), Pair(in.size[0] - kTableSide, in.size[1] - kTableSide));
    Ints corner = hn::WidenMulPairwiseAdd(kInts, corners, Pair(1, in.size[0]));
    Ints first_slices = hn::Zero(kInts);
    if constexpr (kRank == 3) {
      Pairs ends[4];
      for (int i = 0; i < 4; ++i) ends[i] = Pair(start[2][i], hn::Neg(start[2][i]));
      const Pairs least = Least(ends);
      first_slices = hn::WidenMulPairwiseAdd(kInts, least, Pair(1, 0));
      corner = hn::MulAdd(first_slices, hn::Set(kInts, static_cast<int32_t>(in.size[0] * in.size[1])), corner);
      hn::Store(hn::WidenMulPairwiseAdd(kInts, least, hn::Set(kPairs, -1)), kInts, group.last_slice);
    }
    hn::Store(corner, kInts, group.corner);
    ForEachOfFour([&](auto square) ORTOPS_INLINE_LAMBDA {
      constexpr int kSquare = decltype(square)::value;
      const Pairs place = hn::Sub(places[kSquare], hn::BroadcastBlock<kSquare>(corners));
      Ints offset = hn::WidenMulPairwiseAdd(kInts, hn::AndNot(Pair(0, 1), place), Pair(1, kTableSide / 2));
      group.starts_odd[kSquare] =
          hn::BitsFromMask(kInts, hn::TestBit(hn::BitCast(kInts, place), hn::Set(kInts, 1 << 16)));
      bool fits = hn::AllFalse(kPairs, hn::Gt(place, hn::Set(kPairs, kTableSide - 2)));
      if constexpr (kRank == 3) {
        hn::Store(hn::Sub(start[2][kSquare], hn::BroadcastBlock<kSquare>(first_slices)), kInts, group.slice[kSquare]);
        fits = fits && group.last_slice[4 * kSquare] + 2 <= kMostTableSlices;
      }
      if (HWY_UNLIKELY(!fits)) {
        offset = hn::WidenMulPairwiseAdd(kInts, places[kSquare], Pair(1, in.size[0]));
        if constexpr (kRank == 3) {
          offset = hn::MulAdd(start[2][kSquare], hn::Set(kInts, static_cast<int32_t>(in.size[0] * in.size[1])), offset);
        }
      }
      group.has_table[kSquare] = fits;
      hn::Store(offset, kInts, group.blocks[kSquare].offset);
    });
  }

  const Sampler& sampler_;
  Rules axes_[kRank];
  Run run_;
  int64_t n_;  // the image that `run_` stands at
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
