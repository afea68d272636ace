// Resizes a row along x, from a table of each output column's taps. A vector of pixels is permuted from the few
// vectors that hold its taps, or gathered in pairs.
#if defined(ORTOPS_CPU_STRETCH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_STRETCH_INL_H_
#undef ORTOPS_CPU_STRETCH_INL_H_
#else
#define ORTOPS_CPU_STRETCH_INL_H_
#endif

#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/simd/gather-inl.h"
#include "cpp_ops/cpu/simd/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <class V>
HWY_INLINE V Mix(V low, V high, V high_weight) {
  return hn::MulAdd(high, high_weight, hn::Mul(low, hn::Sub(hn::Set(hn::DFromV<V>(), 1), high_weight)));
}

// -1 where there is one tap, which MixTaps then takes as it is.
template <class Real>
Real SecondWeight(const LinearTaps<Real, int64_t>& taps) {
  return taps.low == taps.high ? -1 : taps.high_weight;
}

template <class V>
HWY_INLINE V MixTaps(V low, V high, V second_weight) {
  return hn::IfNegativeThenElse(second_weight, low, Mix(low, high, second_weight));
}

inline constexpr int64_t kSpareVectors = 5;

template <class Real>
class Stretcher {
 public:
  Stretcher(const ResizeJob& job, Host& host)
      : low_(host, job.out.size[0] + kLanes), high_weight_(host, job.out.size[0] + kLanes) {
    const int64_t width = job.out.size[0];
    for (int64_t x = 0; x < width; ++x) {
      const auto taps = FindLinearTaps<Real>(job.axes[0], x);
      low_[x] = static_cast<int32_t>(taps.low);
      high_weight_[x] = SecondWeight(taps);
    }
    std::fill_n(&low_[width], kLanes, low_[width - 1]);
    std::fill_n(&high_weight_[width], kLanes, Real{-1});
  }

  // Makes whole vectors of output pixels from column `first_x` on. `from` starts at that column's low tap, and has
  // kSpareVectors at its end.
  HWY_NOINLINE void Stretch(const Real* from, int64_t first_x, int64_t pixels, Real* to) const {
    const int32_t* lows = &low_[first_x];
    const Real* weights = &high_weight_[first_x];
    for (int64_t x = 0; x < pixels; x += kStep) {
      V pair[2];
      ReadTaps(from + (lows[x] - lows[0]), lows + x, pair);
      hn::Store(MixTaps(pair[0], pair[1], hn::LoadU(kTag, weights + x)), kTag, to + x);
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr Tag<Real> kTag{};
  static constexpr int64_t kStep = kLanesOf<Real>;

  static HWY_INLINE void ReadTaps(const Real* source, const int32_t* lows, V (&pair)[2]) {
    const hn::Rebind<int32_t, Tag<Real>> ints;
    const auto places = hn::Sub(hn::LoadU(ints, lows), hn::Set(ints, lows[0]));
    if constexpr (std::is_same_v<Real, float>) {
      const auto permutes = [&](auto vectors) ORTOPS_INLINE_LAMBDA {
        constexpr int kVectors = decltype(vectors)::value;
        if (lows[kStep - 1] - lows[0] >= kVectors * kStep) return false;
        for (int k = 0; k < 2; ++k) pair[k] = Shuffle<kVectors>(source + k, places);
        return true;
      };
      if (permutes(std::integral_constant<int, 1>())) return;
      if (kLanes > 4 && permutes(std::integral_constant<int, 2>())) return;
      if (kLanes > 8 && permutes(std::integral_constant<int, 4>())) return;
    }
    int32_t offsets[kStep];
    hn::StoreU(places, ints, offsets);
    GatherRuns<2>(source, offsets, pair);
  }

  // For each output column: its low tap, and its SecondWeight.
  Table<int32_t> low_;
  Table<Real> high_weight_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
