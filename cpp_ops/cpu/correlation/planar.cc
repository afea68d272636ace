// LocalCorrelation of a planar image, sampled where it lies with a lane for each point. The pixels that are no taps are
// masked only where samples come out NaN.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/correlation/planar.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/correlation/pass-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class T, int kRank, int kTaps>
class PlaneCorrelator : public PlannedPoints<T, kRank, kTaps> {
 public:
  explicit PlaneCorrelator(const CorrelationPass& pass) : Base(pass) {}

  void Apply() {
    if (count_ * kLanesPerCorrelatedPoint >= kStep && pass_.queries.pixel_stride <= INT32_MAX / kOnePassPoints) {
      return ApplyToPlanes();
    }
    for (int64_t i = 0; i < count_; ++i) results_[i] = Correlate(i);
  }

 private:
  using Base = PlannedPoints<T, kRank, kTaps>;
  using Real = RealFor<T>;
  using BlockType = typename Base::BlockType;
  using Base::count_, Base::first_, Base::image_, Base::kStep, Base::kWindow, Base::pass_, Base::per_query_,
      Base::plan_, Base::results_;

  HWY_NOINLINE void ApplyToPlanes() {
    const Tag<Real> d;
    const int64_t stride = pass_.queries.pixel_stride;
    const int64_t first_query = first_ / per_query_;
    const int64_t queries = this->LastQuery() + 1 - first_query;
    int32_t query_at[kOnePassPoints];  // of each point's features, from the first's
    FindQueries(static_cast<int32_t>(stride), query_at);
    const auto window = window_;  // a copy that no store can alias
    const T* plane = image_;
    const T* features = this->Features(first_query);
    const int64_t to_next[] = {pass_.in.channel_stride, pass_.in.channel_stride + window.last};
    std::fill_n(results_, DivideUp(count_, kLanes) * kLanes, Real{0});
    for (int64_t c = 0; c < pass_.channels; ++c) {
      // Where rows are shorter than a window, loading a window's row runs into the next, and at last past the planes.
      const int64_t last_safe = (pass_.channels - c) * pass_.in.pixels - window.last - kTaps;
      const bool may_overrun = window.narrow && last_safe < pass_.in.pixels;
      for (int64_t i = 0; i < count_; i += kStep) {
        const BlockType& block = plan_.blocks[i / kLanes];
        const int64_t lane = kStep == kLanes ? 0 : i % kLanes;
        for (int64_t k = 0; k < kStep / 4; ++k) {
          Prefetch(plane + block.offset[lane + 4 * k + k % 2 * 3], to_next[k % 2] * int64_t{sizeof(T)});
        }
        const Tag<int32_t> ints;
        const bool overruns =
            HWY_UNLIKELY(may_overrun) && hn::ReduceMax(ints, hn::Load(ints, block.offset)) > last_safe;
        auto samples =
            overruns ? SampleMasked<true>(plane, block, lane)
                     : SampleBlock<false>(AcrossPoints<T, kRank, kTaps>{window, plane, block.offset, lane}, block);
        if (kTaps > 1 && !overruns && HWY_UNLIKELY(!hn::AllFalse(d, hn::IsNaN(samples))))
          samples = SampleMasked<false>(plane, block, lane);
        const auto feature = FeatureLanes(features, stride == 1 ? queries : 0, query_at + i);
        hn::StoreU(hn::MulAdd(samples, feature, hn::LoadU(d, results_ + i)), d, results_ + i);
      }
      plane += pass_.in.channel_stride;
      features += pass_.queries.channel_stride;
    }
  }

  template <bool kNarrow>
  HWY_NOINLINE Vec<Real> SampleMasked(const T* plane, const BlockType& block, int64_t lane) const {
    return SampleBlock<true>(AcrossPoints<T, kRank, kTaps, kNarrow>{window_, plane, block.offset, lane}, block);
  }

  // Lane i is features[at[i]]. `adjacent` is their number if they lie side by side, and else 0.
  static HWY_INLINE Vec<Real> FeatureLanes(const T* features, int64_t adjacent, const int32_t* at) {
    if constexpr (const Tag<int32_t> ints; std::is_same_v<Real, float>) {
      if (adjacent > 0) {
        const auto lanes = hn::IndicesFromVec(Tag<float>(), hn::Sub(hn::LoadU(ints, at), hn::Set(ints, *at)));
        return hn::TableLookupLanes(LoadWide(features + *at, adjacent - *at), lanes);
      }
    }
    Vec<Real> gathered;
    GatherRuns<1>(features, at, &gathered);
    return gathered;
  }

  // The lanes past the last point repeat its query.
  HWY_INLINE void FindQueries(int32_t stride, int32_t* query_at) const {
    const Tag<float> d;
    const Tag<int32_t> ints;
    // A longer query ends at most once among these points, and shorter ones keep the division exact.
    const int64_t length = std::min(per_query_, kOnePassPoints);
    const int64_t done = length - std::min(per_query_ - first_ % per_query_, length);
    const auto last = hn::Set(d, static_cast<float>(done + count_ - 1));
    for (int64_t i = 0; i < count_; i += kLanes) {
      const auto point = hn::Min(hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<float>(done + i))), last);
      const auto query = hn::ConvertInRangeTo(ints, hn::Div(point, hn::Set(d, static_cast<float>(length))));
      hn::StoreU(hn::Mul(query, hn::Set(ints, stride)), ints, query_at + i);
    }
  }

  HWY_NOINLINE Real Correlate(int64_t i) const {
    int64_t taps[kWindow];
    Real weights[kWindow];
    int count = 0;
    for (int tap = 0; tap < kWindow; ++tap) {
      bool is_tap = true;
      weights[count] = 1;
      taps[count] = this->OffsetOf(i);
      for (int axis = 0, rest = tap; axis < kRank; ++axis, rest /= kTaps) {
        const Real weight = this->Weight(i, axis, rest % kTaps);
        is_tap = is_tap && IsTap(weight);
        weights[count] *= weight;
        taps[count] += window_.Step(axis, rest % kTaps);
      }
      count += is_tap ? 1 : 0;
    }
    const T* features = this->Features((first_ + i) / per_query_);
    const auto sum_of = [&](int used) ORTOPS_INLINE_LAMBDA {
      Real sum = 0;
      for (int64_t c = 0; c < pass_.channels; ++c) {
        Real sample = 0;
        for (int k = 0; k < used; ++k) sample += weights[k] * Widen(image_[c * pass_.in.channel_stride + taps[k]]);
        sum += sample * Widen(features[c * pass_.queries.channel_stride]);
      }
      return sum;
    };
    return kWindow <= 4 && count == kWindow ? sum_of(kWindow) : sum_of(count);
  }

  const WindowSteps<kRank, kTaps> window_{pass_.in, 1};
};

}  // namespace

void CorrelatePlanar(const CorrelationPass& pass, Host& host) {
  const int64_t run =
      std::clamp(kTaskElements / pass.channels / kLanes * kLanes, kFewestCorrelatedPoints, kOnePassPoints);
  CorrelateRuns<PlaneCorrelator>(pass, run, kGatheredTaskElements, host);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
