// LocalCorrelation of channels-last pixels, with a lane for each channel. Neighbouring points share most of their
// pixels, so a query lists its pixels once, multiplies them with its features and applies the plan to those products.
// Where listing costs more than it saves, each point blends its own window.
//
// Neither masks the pixels that are no taps. A result that is not finite is computed again, with masks.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/correlation/channels_last.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/correlation/pass-inl.h"
#include "cpp_ops/cpu/correlation/products-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class T, int kRank, int kTaps>
class PixelCorrelator : public PlannedPoints<T, kRank, kTaps> {
 public:
  explicit PixelCorrelator(const CorrelationPass& pass) : Base(pass) {
    const WindowSteps<kRank, kTaps> pixels(pass.in, 1);
    for (int tap = 0; tap < kWindow; ++tap) {
      int64_t step = 0;
      for (int axis = 0, rest = tap; axis < kRank; ++axis, rest /= kTaps) step += pixels.Step(axis, rest % kTaps);
      steps_[tap] = static_cast<int32_t>(step);
    }
  }

  void Apply() {
    end_turned_ = 0;
    lists_ ? ApplyListed() : ApplyByPoint();
    this->ForEachNotFinite([&](int64_t i) HWY_ATTR {
      results_[i] = Correlate<true>(window_, i, FeatureVector((first_ + i) / per_query_));
    });
  }

 private:
  using Base = PlannedPoints<T, kRank, kTaps>;
  using Real = RealFor<T>;
  using BlockType = typename Base::BlockType;
  using Base::count_, Base::first_, Base::image_, Base::kStep, Base::kWindow, Base::OffsetOf, Base::pass_,
      Base::per_query_, Base::plan_, Base::results_;

  // With its channels side by side.
  HWY_INLINE const T* FeatureVector(int64_t query) {
    if (pass_.queries.channel_stride == 1) return this->Features(query);
    if (query < first_turned_ || query >= end_turned_) {
      const int64_t room = kTurnedFeatureBytes / (pass_.channels * int64_t{sizeof(T)});
      first_turned_ = query;
      end_turned_ = std::min(query + (room < kLanes ? room : room / kLanes * kLanes), this->LastQuery() + 1);
      TurnPlanes(this->Features(query), pass_.channels, pass_.queries.pixels, end_turned_ - query, turned_);
    }
    return turned_ + (query - first_turned_) * pass_.channels;
  }

  template <bool kMasked>
  HWY_INLINE Real Correlate(const WindowSteps<kRank, kTaps>& window, uint64_t i, const T* features) const {
    const BlockType& block = plan_.blocks[i / kLanes];
    const auto lane = static_cast<int64_t>(i % kLanes);
    const T* pixel = image_ + OffsetOf(i) * pass_.in.pixel_stride;
    Vec<Real> sum = hn::Zero(Tag<Real>());
    const auto add = [&](int64_t c, int64_t count) ORTOPS_INLINE_LAMBDA {
      Vec<Real> sample;
      if constexpr (kTaps == 1) {
        sample = !kMasked || block.is_tap[lane] != 0 ? LoadWide(pixel + c, count) : hn::Zero(Tag<Real>());
      } else {
        sample = Blend<kMasked>(AcrossChannels<T, kRank, kTaps, true>{window, pixel + c, lane, count}, block);
      }
      sum = hn::MulAdd(sample, LoadWide(features + c, count), sum);
    };
    int64_t c = 0;
    for (; c + kStep <= pass_.channels; c += kStep) add(c, kStep);
    if (c < pass_.channels) add(c, pass_.channels - c);
    const Real total = hn::ReduceSum(Tag<Real>(), sum);
    return kTaps == 1 ? Real{0} + this->Weight(i, 0, 0) * total : total;
  }

  HWY_NOINLINE void ApplyByPoint() {
    const auto window = window_;  // a copy that no store can alias
    int64_t query = first_ / per_query_;
    const T* features = FeatureVector(query);
    for (int64_t i = 0, left = per_query_ - first_ % per_query_; i < count_; ++i, --left) {
      if (left == 0) features = FeatureVector(++query), left = per_query_;
      for (int tap = 0; fetches_ && i + kCorrelationLead < count_ && tap < kWindow; tap += kTaps) {
        const T* row = image_ + (int64_t{OffsetOf(i + kCorrelationLead)} + steps_[tap]) * pass_.in.pixel_stride;
        Prefetch(row, 0);
        Prefetch(row, kCacheLine);
      }
      results_[i] = Correlate<false>(window, i, features);
    }
  }

  HWY_INLINE void ApplyListed() {
    for (int64_t first = 0, count = 0; first < count_; first += count) {
      const int64_t at = first_ + first;
      count = std::min({count_ - first, per_query_ - at % per_query_, kCorrelationTaps / kWindow});
      List(first, count);
      products_.Multiply(image_, pass_.in.pixel_stride, FeatureVector(at / per_query_), pass_.channels);
      BlendListed(first, count);
    }
  }

  HWY_NOINLINE void List(int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const int32_t offset = OffsetOf(first + i);
      for (int tap = 0; tap < kWindow; ++tap) pixels_[i * kWindow + tap] = offset + steps_[tap];
    }
    products_.Clear();
    products_.Add(pixels_, count * kWindow, places_);
  }

  HWY_NOINLINE void BlendListed(int64_t first, int64_t count) {
    const uint16_t* places = places_;
    for (int64_t i = first; i < first + count; ++i) {
      results_[i] = BlendListed<kRank - 1>(i, places);
    }
  }

  // Moves `places` past the taps that it sums.
  template <int kAxis>
  HWY_INLINE Real BlendListed(int64_t i, const uint16_t*& places) const {
    if constexpr (kAxis < 0) {
      return products_[*places++];
    } else {
      Real sum = 0;
      for (int k = 0; k < kTaps; ++k) sum += this->Weight(i, kAxis, k) * BlendListed<kAxis - 1>(i, places);
      return sum;
    }
  }

  Products<Real> products_;
  int32_t steps_[kWindow], pixels_[kCorrelationTaps];
  uint16_t places_[kCorrelationTaps];
  alignas(kCacheLine) T turned_[kTurnedFeatureBytes / sizeof(T)];
  const WindowSteps<kRank, kTaps> window_{pass_.in, pass_.in.pixel_stride};
  int64_t first_turned_ = 0, end_turned_ = 0;  // queries
  bool is_scattered_ = IsScattered(pass_);
  bool lists_ = per_query_ != 1 && pass_.channels > kMostUnlistedChannels && !is_scattered_;
  // A point takes too few loads of such short pixels to keep the memory busy.
  bool fetches_ = is_scattered_ && pass_.channels * sizeof(T) <= kCacheLine && InputBytes(pass_) > kCachedBytes;
};

}  // namespace

// A run is whole queries, if those are short enough.
void CorrelateChannelsLast(const CorrelationPass& pass, Host& host) {
  const int64_t per_query = pass.out.size[0];
  const int64_t run = per_query < kOnePassPoints ? kOnePassPoints / per_query * per_query : kOnePassPoints;
  CorrelateRuns<PixelCorrelator>(pass, run, kTaskElements, host);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
