// The second stage of the samplers: from pixel coordinates to a plan. Nearest and linear have closed forms without
// branches. Any other filter, and any plan with slopes, folds its taps into the window where a block meets the edge.
#if defined(ORTOPS_CPU_PLANNER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PLANNER_INL_H_
#undef ORTOPS_CPU_PLANNER_INL_H_
#else
#define ORTOPS_CPU_PLANNER_INL_H_
#endif

#include "cpp_ops/cpu/sample/plan/axis-inl.h"
#include "cpp_ops/cpu/sample/plan/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <class Coord, class Real, int kRank, class Filter>
class Planner {
 public:
  static constexpr int kTaps = Filter::kTaps;
  using BlockType = Block<Real, kRank, kTaps>;
  using Slopes = BlockSlopes<Real, kRank, kTaps>;

  explicit Planner(const Sampler& sampler) : padding_(sampler.sampling.padding) {
    for (int k = 0; k < kRank; ++k) {
      axes_[k] = Rules(sampler.in.size[k], sampler.sampling);
      size_[k] = static_cast<int32_t>(sampler.in.size[k]);
    }
  }

  // Plans `rows` runs of `count` blocks. Only a single run can have slopes.
  template <bool kSlopes, class Points>
  void PlanRows(const Points& points, int64_t rows, int64_t count, BlockType* blocks, Slopes* slopes = nullptr) const {
    auto plan = &Planner::PlanPadded<Padding::kZeros, kSlopes, Points>;  // folding tells border from it at run time
    if (padding_ == Padding::kReflection) plan = &Planner::PlanPadded<Padding::kReflection, kSlopes, Points>;
    if constexpr (kTaps == 1 || (kLinear && !kSlopes)) {
      if (padding_ == Padding::kBorder) plan = &Planner::PlanPadded<Padding::kBorder, kSlopes, Points>;
    }
    (this->*plan)(points, rows, count, blocks, slopes);
  }

  // One block, for nearest or linear on coordinates in float.
  template <Padding kPadding>
  HWY_INLINE void PlanBlock(const Vec<Coord> (&pixel)[kRank], BlockType& block) const {
    if constexpr (kTaps == 1) {
      PlanNearest<kPadding>(pixel, 0, block);
    } else {
      PlanWindows<kPadding, false>(pixel, 0, block, nullptr);
    }
  }

  // The same for points that are all Within the axes. It leaves `is_tap` unset.
  HWY_INLINE void PlanWithin(const Vec<Coord> (&pixel)[kRank], BlockType& block) const {
    hn::Vec<Ints> index[kRank];
    HWY_UNROLL(3)
    for (int k = 0; k < kRank; ++k) {
      if constexpr (kTaps == 1) {
        index[k] = axes_[k].template Nearest<Padding::kZeros>(pixel[k]);
      } else {
        const auto window = Rules::LinearWithin(pixel[k]);
        for (int tap = 0; tap < kTaps; ++tap) Keep(window.weight[tap], block.weight[k][tap]);
        index[k] = window.start;
      }
    }
    hn::Store(PixelNumber(index), kInts, block.offset);
  }

 private:
  using Rules = AxisRules<Coord, Filter>;
  using V = Vec<Coord>;
  using Ints = hn::Rebind<int32_t, Tag<Coord>>;
  static constexpr Tag<Coord> kTag{};
  static constexpr Ints kInts{};
  static constexpr bool kLinear = std::is_same_v<Filter, LinearFilter>;

  template <class Points>
  static HWY_INLINE bool StartsStraight(const Points& points) {
    V pixel[kRank];
    points.Load(0, 0, pixel);
    HWY_ALIGN Coord x[kLanesOf<Coord>];
    hn::Store(hn::Add(pixel[0], pixel[1]), kTag, x);
    constexpr int64_t kLast = kLanesOf<Coord> - 1;
    return std::fabs(x[0] + kLast * (x[1] - x[0]) - x[kLast]) < kStraightPixels;
  }

  HWY_INLINE bool AreWithin(const V (&pixel)[kRank]) const {
    auto within = axes_[0].Within(pixel[0]);
    for (int k = 1; k < kRank; ++k) within = hn::And(within, axes_[k].Within(pixel[k]));
    return hn::AllTrue(kTag, within);
  }

  template <Padding kPadding, bool kSlopes, class Points>
  HWY_NOINLINE void PlanPadded(const Points& source, int64_t rows, int64_t count, BlockType* HWY_RESTRICT block,
                               Slopes* HWY_RESTRICT slopes) const {
    const Planner self = *this;  // copies that no store can alias
    const Points points = source;
    constexpr bool kCanSkipPadding =
        kLinear && !kSlopes && kPadding != Padding::kReflection && std::is_same_v<Coord, float>;
    const bool is_smooth = kCanSkipPadding && count > 1 && StartsStraight(points);
    for (int64_t row = 0; row < (kSlopes ? 1 : rows); ++row) {
      for (int64_t b = 0; b < count; ++b, ++block) {
        for (int64_t lane = 0; lane < kLanes; lane += kLanesOf<Coord>) {
          V pixel[kRank];
          points.Load(row, b * kLanes + lane, pixel);
          if constexpr (kCanSkipPadding) {
            if (is_smooth && self.AreWithin(pixel)) {
              self.PlanWithin(pixel, *block);
              continue;
            }
          }
          if constexpr (kTaps == 1) {
            self.template PlanNearest<kPadding>(pixel, lane, *block);
          } else {
            self.template PlanWindows<kPadding, kSlopes>(pixel, lane, *block, kSlopes ? slopes + b : nullptr);
          }
        }
      }
    }
  }

  template <Padding kPadding>
  HWY_INLINE void PlanNearest(const V (&pixel)[kRank], int64_t lane, BlockType& block) const {
    const hn::RebindToUnsigned<Ints> naturals;
    hn::Vec<Ints> index[kRank];
    auto inside = hn::SetMask(naturals, true);
    HWY_UNROLL(3)
    for (int k = 0; k < kRank; ++k) {
      index[k] = axes_[k].template Nearest<kPadding>(pixel[k]);
      if constexpr (kPadding == Padding::kZeros) {
        const auto natural = hn::BitCast(naturals, index[k]);  // a negative index turns huge
        inside = hn::And(inside, hn::Lt(natural, hn::Set(naturals, size_[k])));
      }
    }
    hn::Store(hn::IfThenElseZero(hn::RebindMask(kInts, inside), PixelNumber(index)), kInts, block.offset + lane);
    hn::Store(hn::VecFromMask(kInts, hn::RebindMask(kInts, inside)), kInts, block.is_tap + lane);
  }

  template <Padding kPadding, bool kSlopes>
  HWY_INLINE void PlanWindows(const V (&pixel)[kRank], int64_t lane, BlockType& block, Slopes* slopes) const {
    hn::Vec<Ints> start[kRank];
    HWY_UNROLL(3)
    for (int k = 0; k < kRank; ++k) {
      if constexpr (kLinear && !kSlopes) {
        const auto window = axes_[k].template Linear<kPadding>(pixel[k]);
        for (int tap = 0; tap < kTaps; ++tap) Keep(window.weight[tap], block.weight[k][tap] + lane);
        start[k] = window.start;
      } else {
        const auto at = axes_[k].template Locate<kPadding == Padding::kReflection>(pixel[k]);
        if constexpr (kSlopes) Keep(axes_[k].Gain(at), slopes->gain[k] + lane);
        start[k] = HWY_LIKELY(hn::AllTrue(kTag, axes_[k].IsInside(at.first)))
                       ? KeepWindow<kSlopes>(Rules::Interior(at), k, lane, block, slopes)
                       : KeepWindow<kSlopes>(axes_[k].Folded(axes_[k].Clip(at)), k, lane, block, slopes);
      }
    }
    hn::Store(PixelNumber(start), kInts, block.offset + lane);
  }

  template <bool kSlopes>
  static HWY_INLINE auto KeepWindow(const typename Rules::Window& window, int axis, int64_t lane, BlockType& block,
                                    Slopes* slopes) {
    for (int k = 0; k < kTaps; ++k) {
      Keep(window.weight[k], block.weight[axis][k] + lane);
      if constexpr (kSlopes) Keep(window.slope[k], slopes->slope[axis][k] + lane);
    }
    return Rules::ToInts(window.start);
  }

  static HWY_INLINE void Keep(V value, Real* to) {
    const hn::Rebind<Real, Tag<Coord>> d;
    if constexpr (std::is_same_v<Coord, Real>) {
      hn::StoreU(value, d, to);
    } else {
      hn::StoreU(hn::DemoteTo(d, value), d, to);
    }
  }

  HWY_INLINE auto PixelNumber(const hn::Vec<Ints> (&index)[kRank]) const {
    auto row = index[1];
    if constexpr (kRank == 3) row = hn::MulAdd(index[2], hn::Set(kInts, size_[1]), row);
    return hn::MulAdd(row, hn::Set(kInts, size_[0]), index[0]);
  }

  Rules axes_[kRank];
  int32_t size_[kRank];
  Padding padding_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
