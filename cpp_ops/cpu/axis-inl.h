// The rules of core/taps.h for one axis, on vectors.
#if defined(ORTOPS_CPU_AXIS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_AXIS_INL_H_
#undef ORTOPS_CPU_AXIS_INL_H_
#else
#define ORTOPS_CPU_AXIS_INL_H_
#endif

#include "cpp_ops/core/taps.h"
#include "cpp_ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <class Coord, int kTaps>
class AxisRules {
 public:
  using V = Vec<Coord>;
  using Mask = hn::Mask<Tag<Coord>>;

  // A coordinate, split into its first tap and the fraction that sets the weights.
  struct Position {
    V x, gain, first, fraction;
  };

  struct Window {
    V start;
    V weight[kTaps];
    V slope[kTaps];
  };

  AxisRules() = default;
  AxisRules(int64_t length, Sampling sampling)
      : last_(static_cast<Coord>(length - 1)),
        last_start_(static_cast<Coord>(length - kTaps)),
        margin_(sampling.align_corners ? 0 : 0.5),
        padding_(sampling.padding) {
    const bool clip = kTaps != 4 && padding_ != Padding::kZeros;
    low_ = clip ? 0 : -3;
    high_ = clip ? last_ : last_ + 2;
    // No tap reads a slot past the end of a short axis.
    for (int slot = 0; slot < kTaps; ++slot) slots_[slot] = static_cast<Coord>(slot < length ? slot : 2 * kTaps);
  }

  template <bool kReflect>
  HWY_INLINE Position Locate(V x) const {
    V gain = Splat(1);
    if constexpr (kReflect) {
      // Reflecting a point inside only rounds it, which matters to nearest's ties.
      const bool inside = hn::AllTrue(Tag<Coord>(), hn::And(hn::Ge(x, Splat(0)), hn::Lt(x, Splat(last_))));
      x = HWY_LIKELY(inside) ? hn::Sub(hn::Add(x, Splat(margin_)), Splat(margin_)) : Reflect(x, gain);
    }
    return Split(x, gain);
  }

  HWY_INLINE Position Clip(const Position& at) const { return Split(Limit(at.x, Splat(low_), Splat(high_)), at.gain); }

  HWY_INLINE V Gain(const Position& at) const {
    return hn::IfThenElseZero(hn::And(hn::Gt(at.x, Splat(low_)), hn::Lt(at.x, Splat(high_))), at.gain);
  }

  HWY_INLINE Mask IsInside(const Position& at) const {
    return hn::And(hn::Ge(at.first, Splat(0)), hn::Le(at.first, Splat(last_start_)));
  }

  // The window of points whose taps are all inside.
  static HWY_INLINE Window Interior(const Position& at) {
    const V t = at.fraction;
    const V u = hn::Sub(Splat(1), t);
    if constexpr (kTaps == 2) {
      return {at.first, {u, t}, {Splat(-1), Splat(1)}};
    } else {
      return {at.first,
              {OuterWeight(t, u), InnerWeight(t), InnerWeight(u), OuterWeight(u, t)},
              {OuterSlope(t, u), InnerSlope(t), hn::Neg(InnerSlope(u)), hn::Neg(OuterSlope(u, t))}};
    }
  }

  // The window of any clipped position: moved inside the image, with each tap added to the pixel that it reads.
  HWY_INLINE Window Folded(const Position& at) const {
    const Window taps = Interior(at);
    Window window;
    window.start = hn::Max(hn::Min(at.first, Splat(last_start_)), Splat(0));
    V slot_of[kTaps];
    for (int k = 0; k < kTaps; ++k) slot_of[k] = hn::Sub(PadTap(hn::Add(at.first, Splat(k))), window.start);
    for (int slot = 0; slot < kTaps; ++slot) {
      V weight = Splat(-0.0);
      V slope = Splat(0);
      const V wanted = Splat(slots_[slot]);
      for (int k = 0; k < kTaps; ++k) {
        const Mask reads = hn::Eq(slot_of[k], wanted);
        // Only cubic taps can share a pixel.
        weight = hn::IfThenElse(reads, kTaps == 4 ? hn::Add(weight, taps.weight[k]) : taps.weight[k], weight);
        slope = hn::Add(slope, hn::IfThenElseZero(reads, taps.slope[k]));
      }
      window.weight[slot] = weight;
      window.slope[slot] = slope;
    }
    return window;
  }

 private:
  template <class Number>
  static HWY_INLINE V Splat(Number value) {
    return hn::Set(Tag<Coord>(), static_cast<Coord>(value));
  }

  // NaN gives `low` on every instruction set, which Max does not promise.
  static HWY_INLINE V Limit(V x, V low, V high) { return hn::Min(hn::IfThenElse(hn::Gt(x, low), x, low), high); }

  static HWY_INLINE Position Split(V x, V gain) {
    if constexpr (kTaps == 1) return {x, gain, hn::Round(x), Splat(0)};
    V whole = hn::Floor(x);
    if constexpr (kTaps == 4) {
      whole = hn::IfThenElse(hn::Lt(gain, Splat(0)), hn::Sub(hn::Ceil(x), Splat(1)), whole);
      return {x, gain, hn::Sub(whole, Splat(1)), hn::Sub(x, whole)};
    }
    return {x, gain, whole, hn::Sub(x, whole)};
  }

  HWY_INLINE V Reflect(V x, V& gain) const {
    const Coord span = last_ + 2 * margin_;
    const V period = Splat(2 * span);
    const V shifted = hn::Add(x, Splat(margin_));
    const V distance = hn::Abs(shifted);
    const V phase = hn::Sub(distance, hn::Mul(hn::Floor(hn::Div(distance, period)), period));
    const Mask returning = hn::Ge(phase, Splat(span));
    const Mask defined = hn::And(hn::IsFinite(x), hn::Gt(period, Splat(0)));
    const Mask flipped = hn::Xor(returning, hn::Lt(shifted, Splat(0)));
    gain = hn::IfThenElseZero(defined, hn::IfThenElse(flipped, Splat(-1), Splat(1)));
    const V folded = Limit(hn::IfThenElse(returning, hn::Sub(period, phase), phase), Splat(0), Splat(span));
    return hn::IfThenElseZero(defined, hn::Sub(folded, Splat(margin_)));
  }

  HWY_INLINE V PadTap(V tap) const {
    if (kTaps != 4 || padding_ == Padding::kZeros) return tap;
    for (int fold = 0; fold < 2 && padding_ == Padding::kReflection; ++fold) {
      tap = hn::Max(tap, hn::Sub(Splat(-2 * margin_), tap));
      tap = hn::Min(tap, hn::Sub(Splat(2 * (last_ + margin_)), tap));
    }
    return hn::Max(hn::Min(tap, Splat(last_)), Splat(0));
  }

  // Adding 0 turns a weight of -0.0, which would mean "no tap", into +0.0.
  static HWY_INLINE V OuterWeight(V t, V u) { return hn::MulAdd(hn::Mul(Splat(kCubicA), t), hn::Mul(u, u), Splat(0)); }
  static HWY_INLINE V InnerWeight(V t) {
    return hn::MulAdd(hn::MulSub(Splat(kCubicA + 2), t, Splat(kCubicA + 3)), hn::Mul(t, t), Splat(1));
  }
  static HWY_INLINE V OuterSlope(V t, V u) {
    return hn::Mul(hn::Mul(Splat(kCubicA), u), hn::NegMulAdd(Splat(3), t, Splat(1)));
  }
  static HWY_INLINE V InnerSlope(V t) {
    return hn::Mul(hn::MulSub(Splat(3 * (kCubicA + 2)), t, Splat(2 * (kCubicA + 3))), t);
  }

  Coord last_, last_start_, margin_, low_, high_, slots_[kTaps];
  Padding padding_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
