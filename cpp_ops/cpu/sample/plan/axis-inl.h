// The rules of core/filters.h and core/taps.h for one axis, on vectors: pads a coordinate, and gives the window inside
// the image that holds its taps, with their weights.
#if defined(ORTOPS_CPU_AXIS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_AXIS_INL_H_
#undef ORTOPS_CPU_AXIS_INL_H_
#else
#define ORTOPS_CPU_AXIS_INL_H_
#endif

#include <limits>

#include "cpp_ops/core/taps.h"
#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <class Coord, class Filter>
class AxisRules {
 public:
  static constexpr int kTaps = Filter::kTaps;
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

  struct LinearWindow {
    hn::Vec<hn::Rebind<int32_t, Tag<Coord>>> start;
    V weight[2];
  };

  AxisRules() = default;
  AxisRules(int64_t length, Sampling sampling)
      : last_(static_cast<Coord>(length - 1)),
        last_start_(static_cast<Coord>(length - kTaps)),
        margin_(sampling.align_corners ? 0 : 0.5),
        second_from_(length == 1 ? std::numeric_limits<Coord>::quiet_NaN() : 0),
        second_end_(length == 1 ? -3 : 2),
        padding_(sampling.padding) {
    const bool clip = !Filter::kPadsTaps && padding_ != Padding::kZeros;
    low_ = clip ? 0 : -3;
    high_ = clip ? last_ : last_ + 2;
    // No tap reads a slot past the end of a short axis.
    for (int slot = 0; slot < kTaps; ++slot) slots_[slot] = static_cast<Coord>(slot < length ? slot : 2 * kTaps);
  }

  template <bool kReflect>
  HWY_INLINE Position Locate(V x) const {
    V gain = Splat(1);
    if constexpr (kReflect) x = Reflect(x, gain);
    return Split(x, gain);
  }

  // The nearest pixel. Under zeros padding it may be outside, and then it is any number that is.
  template <Padding kPadding>
  HWY_INLINE auto Nearest(V x) const {
    if constexpr (std::is_same_v<Coord, float> && kLanes > 4) {
      return RoundOrLowest(Pad<kPadding>(x));
    } else {
      return ToInts(hn::Round(kPadding == Padding::kZeros ? Limit(x, Splat(-1), Splat(last_ + 1)) : Pad<kPadding>(x)));
    }
  }

  static HWY_INLINE auto ToInts(V whole) {
    const hn::Rebind<int32_t, Tag<Coord>> ints;
    if constexpr (std::is_same_v<Coord, float>) {
      return hn::ConvertInRangeTo(ints, whole);
    } else {
      return hn::DemoteInRangeTo(ints, whole);
    }
  }

  // The linear window of any coordinate, without slopes. It takes no branch, because scattered points would
  // mispredict one that asks whether all of them are inside.
  template <Padding kPadding>
  HWY_INLINE LinearWindow Linear(V x) const {
    const V last_start = Splat(std::max<Coord>(last_start_, 0));
    if constexpr (kPadding == Padding::kZeros) {
      x = AtLeast(x, Splat(-2));
      const V start = hn::Floor(hn::Min(hn::Max(x, Splat(0)), last_start));
      const V t = hn::Sub(x, start);
      const V second = hn::Min(t, Before(second_end_, t));
      return {ToInts(start), {NoTapIfNegative(hn::Min(hn::Add(t, Splat(1)), Before(1, t))), NoTapIfNegative(second)}};
    } else {
      if constexpr (V gain; kPadding == Padding::kReflection) x = Reflect(x, gain);
      const V inside = Limit(x, Splat(0), Splat(last_));
      const V start = hn::Min(hn::Floor(inside), last_start);
      const V t = hn::Sub(inside, start);
      return {ToInts(start), {Before(1, t), hn::IfThenElse(hn::Ge(x, Splat(second_from_)), t, Splat(-0.0))}};
    }
  }

  // From +0.0 up to, but not at, the last pixel. As unsigned bits, negative numbers and NaN lie beyond.
  HWY_INLINE Mask Within(V x) const {
    const hn::RebindToUnsigned<Tag<Coord>> bits;
    return hn::RebindMask(Tag<Coord>(), hn::Lt(hn::BitCast(bits, x), hn::BitCast(bits, Splat(last_))));
  }

  // What Linear gives for those, unless it reflects.
  static HWY_INLINE LinearWindow LinearWithin(V x) {
    const auto start = ToInts(x);
    const V t = hn::Sub(x, hn::ConvertTo(Tag<Coord>(), start));
    return {start, {hn::Sub(Splat(1), t), t}};
  }

  HWY_INLINE Position Clip(const Position& at) const { return Split(Limit(at.x, Splat(low_), Splat(high_)), at.gain); }

  HWY_INLINE V Gain(const Position& at) const {
    return hn::IfThenElseZero(hn::And(hn::Gt(at.x, Splat(low_)), hn::Lt(at.x, Splat(high_))), at.gain);
  }

  HWY_INLINE Mask IsInside(V first) const {
    return hn::And(hn::Ge(first, Splat(0)), hn::Le(first, Splat(last_start_)));
  }

  // The window of points whose taps are all inside.
  static HWY_INLINE Window Interior(const Position& at) {
    return Weigh(Filter(), at.first, at.fraction, hn::Sub(Splat(1), at.fraction));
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
        // Only padded taps can share a pixel.
        weight = hn::IfThenElse(reads, Filter::kPadsTaps ? hn::Add(weight, taps.weight[k]) : taps.weight[k], weight);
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

  // NaN gives `low`, which only x86's Max promises.
  static HWY_INLINE V AtLeast(V x, V low) {
    return HWY_TARGET <= HWY_SSE2 ? hn::Max(x, low) : hn::IfThenElse(hn::Gt(x, low), x, low);
  }
  static HWY_INLINE V Limit(V x, V low, V high) { return hn::Min(AtLeast(x, low), high); }

  // end - t, but -0.0 at `end` itself, where the pixel stops being a tap.
  static HWY_INLINE V Before(Coord end, V t) { return hn::Neg(hn::Sub(t, Splat(end))); }

  // As unsigned bits, -0.0 lies above every positive number and below every other negative one.
  static HWY_INLINE V NoTapIfNegative(V weight) {
    const hn::RebindToUnsigned<Tag<Coord>> bits;
    return hn::BitCast(Tag<Coord>(), hn::Min(hn::BitCast(bits, weight), hn::SignBit(bits)));
  }

  template <Padding kPadding>
  HWY_INLINE V Pad(V x) const {
    V gain;
    if constexpr (kPadding == Padding::kReflection) x = Reflect(x, gain);
    return kPadding == Padding::kZeros ? x : Limit(x, Splat(0), Splat(last_));
  }

  static HWY_INLINE Position Split(V x, V gain) {
    V whole = hn::Floor(x);
    if constexpr (Filter::kPadsTaps) {
      whole = hn::IfThenElse(hn::Lt(gain, Splat(0)), hn::Sub(hn::Ceil(x), Splat(1)), whole);
      return {x, gain, hn::Sub(whole, Splat((kTaps - 1) / 2)), hn::Sub(x, whole)};
    }
    return {x, gain, whole, hn::Sub(x, whole)};
  }

  HWY_INLINE V Reflect(V x, V& gain) const {
    const Coord span = last_ + 2 * margin_;
    const V period = Splat(2 * span);
    const V shifted = hn::Add(x, Splat(margin_));
    const V distance = hn::Abs(shifted);
    const auto fold = [&](V phase) ORTOPS_INLINE_LAMBDA {
      const Mask flipped = hn::Xor(hn::Ge(phase, Splat(span)), hn::Lt(shifted, Splat(0)));
      gain = hn::IfThenElse(flipped, Splat(-1), Splat(1));
      return hn::Min(phase, hn::Sub(period, phase));
    };
    if (HWY_LIKELY(hn::AllTrue(Tag<Coord>(), hn::Lt(distance, period)))) return hn::Sub(fold(distance), Splat(margin_));
    const V folded = fold(hn::Sub(distance, hn::Mul(hn::Floor(hn::Div(distance, period)), period)));
    const Mask defined = hn::And(hn::IsFinite(x), hn::Gt(period, Splat(0)));
    gain = hn::IfThenElseZero(defined, gain);
    return hn::IfThenElseZero(defined, hn::Sub(Limit(folded, Splat(0), Splat(span)), Splat(margin_)));
  }

  HWY_INLINE V PadTap(V tap) const {
    if (!Filter::kPadsTaps || padding_ == Padding::kZeros) return tap;
    for (int fold = 0; fold < 2 && padding_ == Padding::kReflection; ++fold) {
      tap = hn::Max(tap, hn::Sub(Splat(-2 * margin_), tap));
      tap = hn::Min(tap, hn::Sub(Splat(2 * (last_ + margin_)), tap));
    }
    return hn::Max(hn::Min(tap, Splat(last_)), Splat(0));
  }

  // Each filter's Weigh, with u = 1 - t and the multiply-adds fused.
  static HWY_INLINE Window Weigh(LinearFilter /*filter*/, V first, V t, V u) {
    return {first, {u, t}, {Splat(-1), Splat(1)}};
  }

  static HWY_INLINE Window Weigh(CubicFilter /*filter*/, V first, V t, V u) {
    return {first,
            {OuterWeight(t, u), InnerWeight(t), InnerWeight(u), OuterWeight(u, t)},
            {OuterSlope(t, u), InnerSlope(t), hn::Neg(InnerSlope(u)), hn::Neg(OuterSlope(u, t))}};
  }

  static constexpr double kA = CubicFilter::kA;
  // Adding 0 turns a weight of -0.0, which would mean "no tap", into +0.0.
  static HWY_INLINE V OuterWeight(V t, V u) { return hn::MulAdd(hn::Mul(Splat(kA), t), hn::Mul(u, u), Splat(0)); }
  static HWY_INLINE V InnerWeight(V t) {
    return hn::MulAdd(hn::MulSub(Splat(kA + 2), t, Splat(kA + 3)), hn::Mul(t, t), Splat(1));
  }
  static HWY_INLINE V OuterSlope(V t, V u) {
    return hn::Mul(hn::Mul(Splat(kA), u), hn::NegMulAdd(Splat(3), t, Splat(1)));
  }
  static HWY_INLINE V InnerSlope(V t) { return hn::Mul(hn::MulSub(Splat(3 * (kA + 2)), t, Splat(2 * (kA + 3))), t); }

  Coord last_, last_start_, margin_;
  Coord second_from_;  // the least coordinate that has the second pixel as a tap, if it is padded
  Coord second_end_, low_, high_, slots_[kTaps];
  Padding padding_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
