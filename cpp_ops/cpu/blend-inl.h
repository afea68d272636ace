// The last stage of the samplers: weighted sums over windows, for either layout.
#if defined(ORTOPS_CPU_BLEND_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_BLEND_INL_H_
#undef ORTOPS_CPU_BLEND_INL_H_
#else
#define ORTOPS_CPU_BLEND_INL_H_
#endif

#include "cpp_ops/cpu/gather-inl.h"
#include "cpp_ops/cpu/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// A view reads windows and their weights. Row(at, row) loads the kTaps pixels that lie `at` elements after
// each window's first; Pick(lanes) takes its share of one of a block's arrays.

// Planar images: a lane is a point.
template <class T, int kRank, int kTaps, bool kNarrow = false>
struct AcrossPoints {
  using Real = RealFor<T>;
  const WindowSteps<kRank, kTaps>& window;
  const T* channel;
  const int32_t* offsets;  // the block's
  int64_t lane;            // the first, for the second vector of a block of doubles

  HWY_INLINE Vec<Real> Pick(const Real* lanes) const { return hn::LoadU(Tag<Real>(), lanes + lane); }

  HWY_INLINE void Row(int64_t at, Vec<Real> (&row)[kTaps]) const {
    if constexpr (kNarrow) {
      for (int k = 0; k < kTaps; ++k) GatherRuns<1>(channel + at + window.Step(0, k), offsets + lane, row + k);
    } else {
      GatherRuns<kTaps>(channel + at, offsets + lane, row);
    }
  }
};

// Channels-last images: a lane is a channel of one point.
template <class T, int kRank, int kTaps, bool kPartial = false>
struct AcrossChannels {
  using Real = RealFor<T>;
  const WindowSteps<kRank, kTaps>& window;
  const T* first;
  int64_t lane;      // the point's, in its block
  int64_t channels;  // how many may be read, if kPartial

  HWY_INLINE Vec<Real> Pick(const Real* lanes) const { return hn::Set(Tag<Real>(), lanes[lane]); }

  HWY_INLINE void Row(int64_t at, Vec<Real> (&row)[kTaps]) const {
    for (int k = 0; k < kTaps; ++k) {
      const T* pixel = first + at + window.Step(0, k);
      row[k] = kPartial ? LoadWide(pixel, channels) : LoadWide(pixel);
    }
  }
};

// Channels-last images with up to four channels: four lanes are one point, the kPoint-th of four in the block.
template <class T, int kRank, int kTaps, int kPoint>
struct AcrossPixels {
  const WindowSteps<kRank, kTaps>& window;
  const T* image;
  const int32_t* elements;  // the block's offsets, in elements

  HWY_INLINE Vec<float> Pick(const float* lanes) const { return hn::Broadcast<kPoint>(hn::Load(Tag<float>(), lanes)); }

  HWY_INLINE void Row(int64_t at, Vec<float> (&row)[kTaps]) const {
    for (int k = 0; k < kTaps; ++k) row[k] = GatherFours(image + at + window.Step(0, k), elements + kPoint);
  }
};

template <bool kMasked, class V>
HWY_INLINE V OnlyTaps(V weight, V value) {
  return kMasked ? hn::IfThenZeroElse(IsNoTap(weight), value) : value;
}

// Calls body(k) for each tap of an axis. A cubic's rarer loops stay loops, to keep the code small.
template <int kTaps, bool kRare, class Body>
HWY_INLINE void ForTaps(const Body& body) {
  if constexpr (kTaps == 4 && kRare) {
    HWY_UNROLL(1)
    for (int k = 0; k < kTaps; ++k) body(k);
  } else {
    HWY_UNROLL(4)
    for (int k = 0; k < kTaps; ++k) body(k);
  }
}

// The interpolated value, over the axes up to kAxis.
template <bool kMasked, int kAxis, class View, class Real, int kRank, int kTaps>
HWY_INLINE Vec<Real> BlendAxes(const View& view, const Block<Real, kRank, kTaps>& block, int64_t at) {
  Vec<Real> row[kTaps];
  if constexpr (kAxis == 0) view.Row(at, row);
  Vec<Real> sum = hn::Zero(Tag<Real>());
  ForTaps<kTaps, (kAxis > (kMasked || kRank == 3 ? 0 : 1))>([&](int k) ORTOPS_INLINE_LAMBDA {
    const Vec<Real> weight = view.Pick(block.weight[kAxis][k]);
    Vec<Real> value;
    if constexpr (kAxis == 0) {
      value = OnlyTaps<kMasked>(weight, row[k]);
    } else {
      value = OnlyTaps<kMasked>(weight, BlendAxes<kMasked, kAxis - 1>(view, block, at + view.window.Step(kAxis, k)));
    }
    // The outer sums start from +0.0, so that a point without taps gives that and not -0.0.
    sum = k == 0 && kAxis == 0 ? hn::Mul(weight, value) : hn::MulAdd(weight, value, sum);
  });
  return sum;
}

template <bool kMasked, class View, class Real, int kRank, int kTaps>
HWY_INLINE Vec<Real> Blend(const View& view, const Block<Real, kRank, kTaps>& block) {
  return BlendAxes<kMasked, kRank - 1>(view, block, 0);
}

// A pixel that is no tap has the weight -0.0, so all it can do to an unmasked sum is to make it NaN. The planar
// samplers therefore blend without masks, watch for NaN, and redo just those outputs with masks. That is cheaper
// than a branch on each block's coverage.
template <class T>
class NaNWatch {
 public:
  using V = Vec<RealFor<T>>;

  HWY_INLINE NaNWatch() : seen_(hn::Zero(kTag)) {}

  // Returns `value`. A true lane of a mask is itself a NaN, so it stays true.
  HWY_INLINE V operator()(V value) {
    if constexpr (!std::is_integral_v<T>) seen_ = hn::VecFromMask(kTag, hn::IsEitherNaN(seen_, value));
    return value;
  }

  HWY_INLINE bool SawNaN() const { return !std::is_integral_v<T> && !hn::AllFalse(kTag, hn::IsNaN(seen_)); }

 private:
  static constexpr Tag<RealFor<T>> kTag{};
  V seen_;
};

// Calls use(c, value) for each vector of channels of one point. Lanes past `channels` hold anything. Nothing is
// read at or after `end`.
template <class T, int kRank, int kTaps, class Use>
HWY_INLINE void BlendChannels(const WindowSteps<kRank, kTaps>& window, const Block<RealFor<T>, kRank, kTaps>& block,
                              int64_t lane, bool masked, const T* first, const T* end, int64_t channels,
                              const Use& use) {
  constexpr int64_t kStep = kLanesOf<RealFor<T>>;
  using Whole = AcrossChannels<T, kRank, kTaps>;
  if (HWY_UNLIKELY(end - first < window.last + DivideUp(channels, kStep) * kStep)) {
    for (int64_t c = 0; c < channels; c += kStep) {
      use(c, Blend<true>(AcrossChannels<T, kRank, kTaps, true>{window, first + c, lane, channels - c}, block));
    }
  } else if (masked) {
    for (int64_t c = 0; c < channels; c += kStep) use(c, Blend<true>(Whole{window, first + c, lane, 0}, block));
  } else {
    for (int64_t c = 0; c < channels; c += kStep) use(c, Blend<false>(Whole{window, first + c, lane, 0}, block));
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
