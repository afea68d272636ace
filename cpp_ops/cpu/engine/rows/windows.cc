// The weights of antialiasing, with a lane for each output. One at a time, their branches take five times as long. The
// arithmetic is that of taps.cc, in its order.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/windows.cc"
#include <hwy/foreach_target.h>

#include <cfloat>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec<float> All(float value) { return hn::Set(Tag<float>(), value); }

HWY_INLINE Vec<float> Keys(float a, Vec<float> x) {
  const auto times_x_plus = [x](Vec<float> sum, float term)
                                ORTOPS_INLINE_LAMBDA { return hn::Add(hn::Mul(sum, x), All(term)); };
  const auto inner = times_x_plus(hn::Mul(times_x_plus(All(a + 2), -(a + 3)), x), 1);
  const auto outer = hn::Mul(times_x_plus(times_x_plus(hn::Sub(x, All(5)), 8), -4), All(a));
  return hn::IfThenElse(hn::Lt(x, All(1)), inner, hn::IfThenElseZero(hn::Lt(x, All(2)), outer));
}

HWY_INLINE void Scale(float* weights, int64_t taps, Vec<float> factor, bool guards) {
  const Tag<float> d;
  for (float excess = FLT_EPSILON;; excess *= 2) {
    Vec<float> sum = hn::Zero(d);
    Vec<float> least = hn::Zero(d);
    for (int64_t k = 0; k < taps; ++k) {
      const Vec<float> weight = hn::Mul(hn::Load(d, weights + k * kLanes), factor);
      hn::Store(weight, d, weights + k * kLanes);
      sum = hn::Add(sum, hn::Mul(weight, All(FLT_MAX)));
      least = hn::Min(least, weight);
    }
    const auto overflows = hn::AndNot(hn::Lt(least, hn::Zero(d)), hn::IsInf(sum));
    if (!guards || hn::AllFalse(d, overflows) || excess >= 1) return;
    factor = hn::IfThenElse(overflows, All(1 - excess), All(1));
  }
}

}  // namespace

void MakeWindows(const WindowsCall& given) {
  const WindowsCall call = given;
  const Tag<float> d;
  const Tag<int32_t> ints;
  const Vec<float> half = All(0.5F);
  const Vec<float> inputs = All(static_cast<float>(call.inputs));
  for (int64_t done = 0; done < call.outputs; done += kLanes) {
    const int64_t lanes = std::min(kLanes, call.outputs - done);
    const Vec<float> center = hn::Add(hn::LoadN(d, call.coordinates + done, lanes), half);
    const Vec<float> low = hn::Floor(hn::Add(hn::Sub(center, All(call.support)), half));
    const Vec<float> end = hn::Floor(hn::Add(hn::Add(center, All(call.support)), half));
    const Vec<float> first = hn::Clamp(low, hn::Zero(d), hn::Sub(inputs, All(1)));
    const Vec<float> beyond = hn::Max(hn::Min(end, inputs), first);
    const Vec<float> count = hn::Sub(beyond, first);
    const auto weigh = [&](Vec<float> tap) ORTOPS_INLINE_LAMBDA {
      const Vec<float> distance = hn::Abs(hn::Mul(hn::Add(hn::Sub(tap, center), half), All(call.narrowing)));
      return call.cubic ? Keys(call.a, distance) : hn::Sub(All(1), hn::Min(distance, All(1)));
    };
    // The taps past an edge go to the edge, unless they are excluded.
    const auto fold = [&](Vec<float> sum, Vec<float> tap, Vec<float> limit) ORTOPS_INLINE_LAMBDA {
      for (; call.folds && !hn::AllFalse(d, hn::Lt(tap, limit)); tap = hn::Add(tap, All(1)))
        sum = hn::MaskedAddOr(sum, hn::Lt(tap, limit), sum, weigh(tap));
      return sum;
    };
    const auto taps = static_cast<int64_t>(hn::ReduceMax(d, count));
    HWY_ALIGN float weights[kMostVectorTaps * kLanes];
    Vec<float> sum = fold(hn::Zero(d), low, first);
    Vec<float> tap = first;
    for (int64_t k = 0; k < taps; ++k) {
      Vec<float> weight = hn::IfThenElseZero(hn::Lt(tap, beyond), weigh(tap));
      sum = hn::Add(sum, weight);
      if (k == 0) weight = fold(weight, low, first);
      tap = hn::Add(tap, All(1));
      hn::Store(fold(weight, tap, hn::IfThenElseZero(hn::Eq(tap, beyond), end)), d, weights + k * kLanes);
    }
    sum = fold(sum, beyond, end);
    Scale(weights, taps, hn::Div(All(1), hn::IfThenElse(hn::Eq(sum, hn::Zero(d)), All(1), sum)), call.guards);
    HWY_ALIGN int32_t windows[2 * kLanes];
    hn::Store(hn::ConvertTo(ints, first), ints, windows);
    hn::Store(hn::ConvertTo(ints, count), ints, windows + kLanes);
    std::copy_n(windows, lanes, call.first + done);
    std::copy_n(windows + kLanes, lanes, call.counts + done);
    for (int64_t k = 0; k < taps; ++k) {
      float* to = call.weights + done * call.room + k;
      for (int64_t lane = 0; lane < lanes; ++lane) to[lane * call.room] = weights[k * kLanes + lane];
    }
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
