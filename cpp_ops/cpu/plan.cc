// The second stage of the samplers: from pixel coordinates to a plan.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/plan.cc"
#include <hwy/foreach_target.h>

#include <array>
#include <utility>

#include "cpp_ops/cpu/axis-inl.h"
#include "cpp_ops/cpu/plan-inl.h"
#include "cpp_ops/cpu/source-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class Coord, class Real, int kRank, int kTaps>
class Planner {
 public:
  using BlockType = Block<Real, kRank, kTaps>;
  using Slopes = BlockSlopes<Real, kRank, kTaps>;

  explicit Planner(const Sampler& sampler)
      : width_(static_cast<int32_t>(sampler.in.size[0])), height_(static_cast<int32_t>(sampler.in.size[1])) {
    for (int k = 0; k < kRank; ++k) axes_[k] = Rules(sampler.in.size[k], sampler.sampling);
  }

  template <bool kReflect, bool kSlopes>
  HWY_NOINLINE void PlanRun(const CoordinateRun<Coord, kRank>& run, int64_t count, BlockType* HWY_RESTRICT blocks,
                            uint8_t* HWY_RESTRICT coverage, Slopes* HWY_RESTRICT slopes) const {
    const Planner self = *this;  // a copy that no store can alias
    for (int64_t b = 0; b < count; ++b) {
      unsigned bits = 0;
      for (int64_t lane = 0; lane < kLanes; lane += kLanesOf<Coord>) {
        if constexpr (kTaps == 1) {
          bits |= self.template PlanNearest<kReflect>(run, b * kLanes + lane, blocks[b].offset + lane);
        } else {
          bits |= self.template PlanVector<kReflect, kSlopes>(run, b * kLanes + lane, lane, blocks[b],
                                                              kSlopes ? slopes + b : nullptr);
        }
      }
      coverage[b] = static_cast<uint8_t>(bits);
    }
  }

 private:
  using Rules = AxisRules<Coord, kTaps>;
  using V = Vec<Coord>;
  using Mask = typename Rules::Mask;
  static constexpr Tag<Coord> kTag{};
  static constexpr hn::Rebind<int32_t, Tag<Coord>> kInts{};

  template <bool kReflect>
  HWY_INLINE unsigned PlanNearest(const CoordinateRun<Coord, kRank>& run, int64_t point, int32_t* offsets) const {
    V index[kRank];
    Mask inside = hn::SetMask(kTag, true);
    HWY_UNROLL(3)
    for (int k = 0; k < kRank; ++k) {
      const auto at = axes_[k].Clip(axes_[k].template Locate<kReflect>(hn::Load(kTag, run.Axis(k) + point)));
      index[k] = at.first;
      inside = hn::And(inside, axes_[k].IsInside(at));
    }
    const auto no_tap = ToInts(hn::IfThenZeroElse(inside, hn::Set(kTag, -1)));
    hn::Store(hn::Or(PixelNumber(index), no_tap), kInts, offsets);
    return kEdge;  // the offsets say it all
  }

  template <bool kReflect, bool kSlopes>
  HWY_INLINE Coverage PlanVector(const CoordinateRun<Coord, kRank>& run, int64_t point, int64_t lane, BlockType& block,
                                 Slopes* slopes) const {
    typename Rules::Position at[kRank];
    Mask inside = hn::SetMask(kTag, true);
    HWY_UNROLL(3)
    for (int k = 0; k < kRank; ++k) {
      at[k] = axes_[k].template Locate<kReflect>(hn::Load(kTag, run.Axis(k) + point));
      inside = hn::And(inside, axes_[k].IsInside(at[k]));
      if constexpr (kSlopes) Keep(axes_[k].Gain(at[k]), slopes->gain[k] + lane);
    }
    V start[kRank];
    if (HWY_LIKELY(hn::AllTrue(kTag, inside))) {
      HWY_UNROLL(3)
      for (int k = 0; k < kRank; ++k) start[k] = KeepWindow<kSlopes>(Rules::Interior(at[k]), k, lane, block, slopes);
      hn::Store(PixelNumber(start), kInts, block.offset + lane);
      return kInside;
    }

    Mask has_gap = hn::MaskFalse(kTag);
    Mask outside = hn::MaskFalse(kTag);
    HWY_UNROLL(3)
    for (int k = 0; k < kRank; ++k) {
      const auto window = axes_[k].Folded(axes_[k].Clip(at[k]));
      start[k] = KeepWindow<kSlopes>(window, k, lane, block, slopes);
      Mask no_taps = hn::SetMask(kTag, true);
      for (const V& weight : window.weight) {
        no_taps = hn::And(no_taps, IsNoTap(weight));
        has_gap = hn::Or(has_gap, IsNoTap(weight));
      }
      outside = hn::Or(outside, no_taps);
    }
    hn::Store(PixelNumber(start), kInts, block.offset + lane);
    if (hn::AllTrue(kTag, outside)) return kOutside;
    return kTaps == 4 && hn::AllFalse(kTag, has_gap) ? kInside : kEdge;
  }

  template <bool kSlopes>
  static HWY_INLINE V KeepWindow(const typename Rules::Window& window, int axis, int64_t lane, BlockType& block,
                                 Slopes* slopes) {
    for (int k = 0; k < kTaps; ++k) {
      Keep(window.weight[k], block.weight[axis][k] + lane);
      if constexpr (kSlopes) Keep(window.slope[k], slopes->slope[axis][k] + lane);
    }
    return window.start;
  }

  static HWY_INLINE void Keep(V value, Real* to) {
    const hn::Rebind<Real, Tag<Coord>> d;
    if constexpr (std::is_same_v<Coord, Real>) {
      hn::StoreU(value, d, to);
    } else {
      hn::StoreU(hn::DemoteTo(d, value), d, to);
    }
  }

  static HWY_INLINE auto ToInts(V whole) {
    if constexpr (std::is_same_v<Coord, float>) {
      return hn::ConvertInRangeTo(kInts, whole);
    } else {
      return hn::DemoteInRangeTo(kInts, whole);
    }
  }

  HWY_INLINE auto PixelNumber(const V (&index)[kRank]) const {
    auto row = ToInts(index[1]);
    if constexpr (kRank == 3) row = hn::MulAdd(ToInts(index[2]), hn::Set(kInts, height_), row);
    return hn::MulAdd(row, hn::Set(kInts, width_), ToInts(index[0]));
  }

  Rules axes_[kRank];
  int32_t width_, height_;
};

template <class Coord, class Real, int kRank, int kTaps>
HWY_NOINLINE void MakePlan(const Sampler& sampler, const Tile& tile, Plan<Real, kRank, kTaps>& plan,
                           BlockSlopes<Real, kRank, kTaps>* slopes) {
  using Maker = Planner<Coord, Real, kRank, kTaps>;
  const Maker planner(sampler);
  const bool reflect = sampler.sampling.padding == Padding::kReflection;
  constexpr bool kHasSlopes = kTaps > 1;
  const std::array variants = {&Maker::template PlanRun<false, false>, &Maker::template PlanRun<true, false>,
                               &Maker::template PlanRun<false, kHasSlopes>, &Maker::template PlanRun<true, kHasSlopes>};
  const auto plan_run = variants[(slopes != nullptr ? 2 : 0) + (reflect ? 1 : 0)];
  CoordinateRun<Coord, kRank> run(sampler, tile.n);
  int64_t planned = 0;  // blocks
  int64_t filled = 0;
  const auto plan_filled = [&] {
    (planner.*plan_run)(run, filled, plan.blocks + planned, plan.coverage + planned,
                        slopes ? slopes + planned : nullptr);
    planned += std::exchange(filled, 0);
  };
  for (int64_t row = 0; row < tile.rows; ++row) {
    for (int64_t column = 0; column < tile.columns; column += kRunPoints) {
      const int64_t points = std::min(kRunPoints, tile.columns - column);
      if (filled * kLanes + points > kRunPoints) plan_filled();
      run.Fill(tile.RowStart(row) + column, points, filled * kLanes);
      filled += DivideUp(points, kLanes);
    }
  }
  plan_filled();
}

}  // namespace

template <class Real, int kRank, int kTaps>
void Plan<Real, kRank, kTaps>::Make(const Sampler& sampler, const Tile& tile, BlockSlopes<Real, kRank, kTaps>* slopes) {
  if constexpr (std::is_same_v<Real, float>) {
    if (!NeedsDoubleCoordinates(sampler.type, sampler.source.type, sampler.sampling.mode)) {
      return MakePlan<float>(sampler, tile, *this, slopes);
    }
  }
  MakePlan<double>(sampler, tile, *this, slopes);
}

template struct Plan<float, 2, 1>;
template struct Plan<float, 3, 1>;
template struct Plan<float, 2, 2>;
template struct Plan<float, 3, 2>;
template struct Plan<float, 2, 4>;
template struct Plan<float, 3, 4>;
template struct Plan<double, 2, 2>;
template struct Plan<double, 3, 2>;
template struct Plan<double, 2, 4>;
template struct Plan<double, 3, 4>;

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
