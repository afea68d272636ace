// Makes the plan of a tile: reads its coordinates in the cheapest way that the source allows, and plans them.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/plan/plan.cc"
#include <hwy/foreach_target.h>

#include <utility>

#include "cpp_ops/cpu/sample/plan/planner-inl.h"
#include "cpp_ops/cpu/sample/plan/source-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class Coord, class Filter, class Real, int kRank, int kTaps>
HWY_NOINLINE void MakePlan(const Sampler& sampler, const Tile& tile, Plan<Real, kRank, kTaps>& plan,
                           BlockSlopes<Real, kRank, kTaps>* slopes) {
  const Planner<Coord, Real, kRank, Filter> planner(sampler);
  if constexpr (std::is_same_v<Coord, float>) {
    if (slopes == nullptr && GridInPlace<kRank>::Holds(sampler.source, tile)) {
      return planner.template PlanRows<false>(GridInPlace<kRank>(sampler.source, tile), tile.rows,
                                              DivideUp(tile.columns, kLanes), plan.blocks);
    }
  }
  CoordinateRun<Coord, kRank> run(sampler, tile);
  if constexpr (std::is_same_v<Coord, float> && kTaps <= 2) {
    if (slopes == nullptr && sampler.source.kind == SourceKind::kAffine && tile.IsPatch()) {
      return planner.template PlanRows<false>(run.template AffineRows<kPatchRows>(tile), tile.rows,
                                              DivideUp(tile.columns, kLanes), plan.blocks);
    }
  }
  int64_t planned = 0;  // blocks
  int64_t filled = 0;
  const auto plan_filled = [&]() HWY_ATTR {
    const typename CoordinateRun<Coord, kRank>::Filled points{run};
    if (kTaps == 1 || slopes == nullptr) {
      planner.template PlanRows<false>(points, 1, filled, plan.blocks + planned);
    } else if constexpr (kTaps > 1) {
      planner.template PlanRows<true>(points, 1, filled, plan.blocks + planned, slopes + planned);
    }
    planned += std::exchange(filled, 0);
  };
  for (int64_t row = 0; row < tile.rows; ++row) {
    if (tile.stacked && row > 0) run.SelectImage(tile.RowImage(row));
    for (int64_t column = 0; column < tile.columns; column += kRunPoints) {
      const int64_t points = std::min(kRunPoints, tile.columns - column);
      if (filled * kLanes + points > kRunPoints) plan_filled();
      run.Fill(tile.RowStart(row) + column, points, filled * kLanes);
      filled += DivideUp(points, kLanes);
    }
  }
  plan_filled();
}

template <class Real, int kRank, int kTaps>
HWY_INLINE Coverage CoverageOf(const Block<Real, kRank, kTaps>& block, int64_t lane) {
  const Tag<Real> d;
  auto has_gap = hn::MaskFalse(d);
  auto outside = hn::MaskFalse(d);
  if constexpr (kTaps == 1) {
    outside = has_gap = hn::RebindMask(d, hn::Not(hn::IsNegative(hn::Load(Tag<int32_t>(), block.is_tap))));
  } else {
    for (const auto& weights : block.weight) {
      auto no_taps = hn::SetMask(d, true);
      for (const Real* weight : weights) {
        no_taps = hn::And(no_taps, IsNoTap(hn::LoadU(d, weight + lane)));
        has_gap = hn::Or(has_gap, IsNoTap(hn::LoadU(d, weight + lane)));
      }
      outside = hn::Or(outside, no_taps);
    }
  }
  if (hn::AllFalse(d, has_gap)) return kInside;
  return hn::AllTrue(d, outside) ? kOutside : kEdge;
}

}  // namespace

template <class Real, int kRank, int kTaps>
void Plan<Real, kRank, kTaps>::Make(const Sampler& sampler, const Tile& tile, BlockSlopes<Real, kRank, kTaps>* slopes) {
  const bool wide = NeedsDoubleCoordinates(sampler.type, sampler.source.type, sampler.sampling.mode);
  VisitFilter(sampler.sampling.mode, [&](auto filter) {
    using Filter = decltype(filter);
    if constexpr (Filter::kTaps == kTaps) {
      if (wide) return MakePlan<double, Filter>(sampler, tile, *this, slopes);
      MakePlan<Real, Filter>(sampler, tile, *this, slopes);
    }
  });
}

template <class Real, int kRank, int kTaps>
void Plan<Real, kRank, kTaps>::FindCoverage(const Tile& tile) {
  for (int64_t b = 0; b < tile.Blocks(kLanes); ++b) {
    coverage[b] = 0;
    for (int64_t lane = 0; lane < kLanes; lane += kLanesOf<Real>) coverage[b] |= CoverageOf(blocks[b], lane);
  }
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
