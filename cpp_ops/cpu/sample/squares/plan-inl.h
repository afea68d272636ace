// The plan of a strip. Each square gets the corner of a table of pixels that holds its windows, and each of its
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

// Four squares side by side. A table's rows are dealt out in turn to parts of 32 pixels, so that a window has one row
// in each. Under linear, the parts are the even rows and the odd ones, and `offset` is the place of the
// window's first column in the odd part. A cubic's table has four parts. Each has a byte of `offset`, and the weights
// along y are in their order.
template <int kRank, int kTaps>
struct SquareGroup {
  Block<float, kRank, kTaps> blocks[4];
  int32_t slice[kRank == 3 ? 4 : 1][kLanes];  // the window's first, counted from the table's
  int32_t corner[kLanes];                     // the table's first pixel, in every fourth lane
  int32_t last_slice[kLanes];                 // the largest `slice`, likewise
  uint16_t starts_odd[4];                     // a bit for each point
  bool has_table[4];
};

template <int kRank, int kTaps>
struct StripPlan {
  Tile strip;
  int64_t lead;  // from a table to the pixels that strips further down will read
  SquareGroup<kRank, kTaps> groups[kStripColumns / kLanes];
};

template <int kRank, class Filter>
class StripPlanner {
 public:
  static constexpr int kTaps = Filter::kTaps;
  using Group = SquareGroup<kRank, kTaps>;

  StripPlanner(const Sampler& sampler, const Tile& first) : sampler_(sampler), run_(sampler, first), n_(first.n) {
    for (int k = 0; k < kRank; ++k) axes_[k] = Rules(sampler.in.size[k], sampler.sampling);
  }

  // The coordinates of `next` are prefetched.
  void Make(const Tile& strip, const Tile& next, StripPlan<kRank, kTaps>& plan) {
    plan.strip = strip;
    const Source& source = sampler_.source;
    if (GridInPlace<kRank>::Holds(source, strip)) return PlanGroups(GridInPlace<kRank>(source, strip, next), plan);
    if (std::exchange(n_, strip.n) != strip.n) run_.SelectImage(strip.n);
    if (source.kind == SourceKind::kAffine)
      return PlanGroups(run_.template AffineRows<kSquareSide, kStripColumns>(strip), plan);
    run_.PrefetchAhead((next.n - strip.n) * source.batch_stride + (next.first - strip.first) * source.point_stride);
    for (int64_t row = 0; row < strip.rows; ++row) run_.Fill(strip.RowStart(row), strip.columns, row * kStripColumns);
    PlanGroups(typename Run::Filled{run_, kStripColumns}, plan);
  }

 private:
  using Rules = AxisRules<float, Filter>;
  using Run = CoordinateRun<float, kRank, kSquareSide * kStripColumns>;
  using Affine = typename Run::template Stepped<kSquareSide, kStripColumns>;
  using BlockType = Block<float, kRank, kTaps>;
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
    const int64_t middle = TableColumns(kTaps) / 2 + (TableRows(kTaps) / 2 - 2) * in.size[0];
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
  static HWY_INLINE void LoadSquares(const Points& points, int64_t last_row, int64_t point,
                                     Vec<float> (&pixel)[kRank][4]) {
    HWY_UNROLL(4)
    for (int64_t row = 0; row < 4; ++row) {
      Vec<float> in_row[kRank];
      points.Load(row < last_row ? row : last_row, point, in_row);
      for (int k = 0; k < kRank; ++k) pixel[k][row] = in_row[k];
    }
    HWY_UNROLL(3)
    for (auto& component : pixel) TransposeFours(component);
  }

  // A matrix gives them in that order at once.
  static HWY_INLINE void LoadSquares(const Affine& rows, int64_t last_row, int64_t point,
                                     Vec<float> (&pixel)[kRank][4]) {
    HWY_UNROLL(3)
    for (int k = 0; k < kRank; ++k) {
      const auto of_row = [&](int64_t row) ORTOPS_INLINE_LAMBDA {
        return hn::Set(kFloats, rows.start[row < last_row ? row : last_row][k]);
      };
      const Vec<float> start = Alternate<32>(Alternate<16>(of_row(0), of_row(1)), Alternate<16>(of_row(2), of_row(3)));
      HWY_UNROLL(4)
      for (int64_t i = 0; i < 4; ++i) {
        const Vec<float> columns = hn::LoadDup128(kFloats, rows.column + point + 4 * i);
        pixel[k][i] = hn::MulAdd(columns, hn::Set(kFloats, rows.slope[k]), start);
      }
    }
  }

  template <class Points>
  HWY_NOINLINE void PlanGroups(const Points& source, StripPlan<kRank, kTaps>& plan) const {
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
      LoadSquares(points, last_row, point, pixel);
      Ints start[kRank][4];
      HWY_UNROLL(3)
      for (int k = 0; k < kRank; ++k) PlanAxis(Filter(), axes[k], padding, k, pixel[k], group->blocks, start[k]);
      FindCorners(in, start, *group);
    }
    // A loop of its own, because one long chain of results would keep the groups from overlapping.
    for (Group* each = plan.groups; each < group; ++each) FindPlaces(in, *each);
  }

  // Keeps the weights, and gives the windows' first pixels.
  static HWY_INLINE void PlanAxis(LinearFilter /*filter*/, const Rules& rules, Padding padding, int axis,
                                  const Vec<float> (&pixel)[4], BlockType* blocks, Ints (&start)[4]) {
    const auto plan = [&](const auto& locate) ORTOPS_INLINE_LAMBDA {
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        const auto window = locate(pixel[i]);
        start[i] = window.start;
        for (int k = 0; k < 2; ++k) hn::Store(window.weight[k], kFloats, blocks[i].weight[axis][k]);
      }
    };
    const Tag<uint32_t> bits;  // as Within orders them
    auto farthest = hn::BitCast(bits, pixel[0]);
    for (int i = 1; i < 4; ++i) farthest = hn::Max(farthest, hn::BitCast(bits, pixel[i]));
    if (padding == Padding::kReflection) {
      plan([&](Vec<float> x) ORTOPS_INLINE_LAMBDA { return rules.template Linear<Padding::kReflection>(x); });
    } else if (hn::AllTrue(kFloats, rules.Within(hn::BitCast(kFloats, farthest)))) {
      plan([](Vec<float> x) ORTOPS_INLINE_LAMBDA { return Rules::LinearWithin(x); });
    } else if (padding == Padding::kZeros) {
      plan([&](Vec<float> x) ORTOPS_INLINE_LAMBDA { return rules.template Linear<Padding::kZeros>(x); });
    } else {
      plan([&](Vec<float> x) ORTOPS_INLINE_LAMBDA { return rules.template Linear<Padding::kBorder>(x); });
    }
  }

  static HWY_INLINE void PlanAxis(CubicFilter /*filter*/, const Rules& rules, Padding padding, int axis,
                                  const Vec<float> (&pixel)[4], BlockType* blocks, Ints (&start)[4]) {
    const auto keep = [&](int i, const typename Rules::Window& window) ORTOPS_INLINE_LAMBDA {
      start[i] = Rules::ToInts(window.start);
      for (int k = 0; k < kTaps; ++k) hn::Store(window.weight[k], kFloats, blocks[i].weight[axis][k]);
    };
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) {
      const auto at = padding == Padding::kReflection ? rules.template Locate<true>(pixel[i])
                                                      : rules.template Locate<false>(pixel[i]);
      HWY_LIKELY(hn::AllTrue(kFloats, rules.IsInside(at.first))) ? keep(i, Rules::Interior(at))
                                                                 : keep(i, rules.Folded(rules.Clip(at)));
    }
  }

  // Leaves columns and rows as pairs, and slices as they are, for FindPlaces.
  static HWY_INLINE void FindCorners(const Layout& in, const Ints (&start)[kRank][4], Group& group) {
    Pairs places[4];
    for (int i = 0; i < 4; ++i) {
      places[i] = Pair(start[0][i], start[1][i]);
      hn::Store(hn::BitCast(kInts, places[i]), kInts, group.blocks[i].offset);
    }
    const Pairs corners = hn::Min(Least(places), Pair(in.size[0] - TableColumns(kTaps), in.size[1] - TableRows(kTaps)));
    hn::Store(hn::BitCast(kInts, corners), kInts, group.corner);
    if constexpr (kRank == 3) {
      Pairs ends[4];
      for (int i = 0; i < 4; ++i) {
        ends[i] = Pair(start[2][i], hn::Neg(start[2][i]));
        hn::Store(start[2][i], kInts, group.slice[i]);
      }
      hn::Store(hn::BitCast(kInts, Least(ends)), kInts, group.last_slice);
    }
  }

  static HWY_INLINE auto HasRowBit(Pairs place, int32_t bit) {
    return hn::TestBit(hn::BitCast(kInts, place), hn::Set(kInts, bit << 16));
  }

  // Orders a cubic's weights along y by the parts, and gives its places in them.
  static HWY_INLINE Ints DealOut(Pairs place, float (&weights)[4][kLanes]) {
    Vec<float> taps[4];
    Vec<float> turned[4];
    for (int k = 0; k < 4; ++k) taps[k] = hn::Mul(hn::Load(kFloats, weights[k]), hn::Set(kFloats, 1 / kCubicHeadroom));
    const auto by = [&](int32_t bit) ORTOPS_INLINE_LAMBDA { return hn::RebindMask(kFloats, HasRowBit(place, bit)); };
    for (int k = 0; k < 4; ++k) turned[k] = hn::IfThenElse(by(1), taps[(k + 3) % 4], taps[k]);
    for (int k = 0; k < 4; ++k) hn::Store(hn::IfThenElse(by(2), turned[k ^ 2], turned[k]), kFloats, weights[k]);
    const auto in_each_byte = [&](int32_t byte) ORTOPS_INLINE_LAMBDA {
      const int32_t first = byte * 0x01010101;
      const Ints from =
          hn::Dup128VecFromValues(kInts, first, first + 0x04040404, first + 0x08080808, first + 0x0C0C0C0C);
      return hn::TableLookupBytes(hn::BitCast(kInts, place), from);
    };
    // Part j has the window's row as its number (y + 3 - j) / 4.
    const Ints rows = hn::And(hn::Add(in_each_byte(2), hn::Set(kInts, 0x00010203)), hn::Set(kInts, 0x0C0C0C0C));
    return hn::Or(hn::ShiftLeft<2>(rows), in_each_byte(0));
  }

  static HWY_INLINE void FindPlaces(const Layout& in, Group& group) {
    const auto pairs_at = [](const int32_t* lanes)
                              ORTOPS_INLINE_LAMBDA { return hn::BitCast(kPairs, hn::Load(kInts, lanes)); };
    const Ints slice_pixels = hn::Set(kInts, static_cast<int32_t>(in.size[0] * in.size[1]));
    Ints corner = hn::WidenMulPairwiseAdd(kInts, pairs_at(group.corner), Pair(1, in.size[0]));
    Pairs places[4];
    for (int i = 0; i < 4; ++i) {
      places[i] = hn::Sub(pairs_at(group.blocks[i].offset), hn::BitCast(kPairs, hn::Set(kInts, group.corner[4 * i])));
    }
    const auto fit = [](Pairs place) ORTOPS_INLINE_LAMBDA {
      return hn::AllFalse(kPairs, hn::Gt(place, Pair(TableColumns(kTaps) - kTaps, TableRows(kTaps) - kTaps)));
    };
    bool all_fit = fit(hn::Max(hn::Max(places[0], places[1]), hn::Max(places[2], places[3])));
    Ints first_slices = hn::Zero(kInts);
    if constexpr (kRank == 3) {
      const Pairs ends = pairs_at(group.last_slice);
      first_slices = hn::WidenMulPairwiseAdd(kInts, ends, Pair(1, 0));
      corner = hn::MulAdd(first_slices, slice_pixels, corner);
      const Ints last_slices = hn::WidenMulPairwiseAdd(kInts, ends, hn::Set(kPairs, -1));
      hn::Store(last_slices, kInts, group.last_slice);
      all_fit = all_fit && hn::AllFalse(kInts, hn::Gt(last_slices, hn::Set(kInts, kMostTableSlices - kTaps)));
    }
    hn::Store(corner, kInts, group.corner);
    ForEachOfFour([&](auto square) ORTOPS_INLINE_LAMBDA {
      constexpr int kSquare = decltype(square)::value;
      const Pairs place = places[kSquare];
      Ints offset;
      const bool fits = HWY_LIKELY(all_fit) ||
                        (fit(place) && (kRank == 2 || group.last_slice[4 * kSquare] + kTaps <= kMostTableSlices));
      if (HWY_UNLIKELY(!fits)) {
        offset = hn::WidenMulPairwiseAdd(kInts, pairs_at(group.blocks[kSquare].offset), Pair(1, in.size[0]));
        if constexpr (kRank == 3) offset = hn::MulAdd(hn::Load(kInts, group.slice[kSquare]), slice_pixels, offset);
      } else if constexpr (kTaps == 4) {
        offset = DealOut(place, group.blocks[kSquare].weight[1]);
      } else {
        offset = hn::WidenMulPairwiseAdd(kInts, hn::AndNot(Pair(0, 1), place), Pair(1, TableColumns(kTaps) / 2));
        group.starts_odd[kSquare] = hn::BitsFromMask(kInts, HasRowBit(place, 1));
        if constexpr (kRank == 3) {
          hn::Store(hn::Sub(hn::Load(kInts, group.slice[kSquare]), hn::BroadcastBlock<kSquare>(first_slices)), kInts,
                    group.slice[kSquare]);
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
