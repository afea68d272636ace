// Picks floats that lie close together with permutes, which is faster than gathering them.
#if defined(ORTOPS_CPU_SHUFFLE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_SHUFFLE_INL_H_
#undef ORTOPS_CPU_SHUFFLE_INL_H_
#else
#define ORTOPS_CPU_SHUFFLE_INL_H_
#endif

#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Lane i is source[places[i]], if those lie within kVectors vectors.
template <int kVectors>
HWY_INLINE Vec<float> Shuffle(const float* source, Vec<int32_t> places) {
  const Tag<float> d;
  const Tag<int32_t> ints;
  const auto at = hn::IndicesFromVec(d, kVectors > 2 ? hn::And(places, hn::Set(ints, 2 * kLanes - 1)) : places);
  const auto pair = [&](const float* first) ORTOPS_INLINE_LAMBDA {
    return hn::TwoTablesLookupLanes(d, hn::LoadU(d, first), hn::LoadU(d, first + kLanes), at);
  };
  if constexpr (kVectors == 1) return hn::TableLookupLanes(hn::LoadU(d, source), at);
  if constexpr (kVectors == 2) return pair(source);
  const auto is_far = hn::RebindMask(d, hn::Ge(places, hn::Set(ints, 2 * kLanes)));
  return hn::IfThenElse(is_far, pair(source + 2 * kLanes), pair(source));
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
