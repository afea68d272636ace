// The exponential that Sigmoid and Softmax need.
#if defined(ORTOPS_CPU_EXP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_EXP_INL_H_
#undef ORTOPS_CPU_EXP_INL_H_
#else
#define ORTOPS_CPU_EXP_INL_H_
#endif

#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// For arguments from -105 to 0, within two units in the last place. It keeps a NaN. Highway's takes twice as long.
HWY_INLINE Vec<float> ExpOfBounded(Vec<float> x) {
  using V = Vec<float>;
  const Tag<float> d;
  const auto constant = [&](float number) ORTOPS_INLINE_LAMBDA { return hn::Set(d, number); };
  // The sum's last bits are the exponent of 2^(n + 64), which stays normal where the result does not.
  const V magic = constant(0x1.8p23F + 127 + 64);
  const V sum = hn::MulAdd(x, constant(1.44269504F), magic);
  const V n = hn::Sub(sum, magic);
  const V rest = hn::MulAdd(n, constant(2.12194440e-4F), hn::MulAdd(n, constant(-0.693359375F), x));
  V series = constant(0x1p-64F / 727.2032F);  // the factorials, fitted to make up for the terms that are left out
  for (const float divisor : {119.48934F, 23.998346F, 6.0000534F, 2.0000005F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, constant(0x1p-64F / divisor));
  }
  return hn::Mul(series, hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(Tag<uint32_t>(), sum))));
}

HWY_INLINE Vec<float> ExpOfNegative(Vec<float> value) {
  const Vec<float> lowest = hn::Set(Tag<float>(), -105);
  return ExpOfBounded(hn::IfThenElse(hn::Lt(value, lowest), lowest, value));
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
