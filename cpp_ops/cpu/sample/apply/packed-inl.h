// Blends a block of points from a pack, whose pixels have kWidth channels each.
#if defined(ORTOPS_CPU_PACKED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PACKED_INL_H_
#undef ORTOPS_CPU_PACKED_INL_H_
#else
#define ORTOPS_CPU_PACKED_INL_H_
#endif

#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Lane i of values[c] is channel c of point i.
template <int kRank, int kTaps, size_t kWidth>
HWY_INLINE void BlendBlock(const WindowSteps<kRank, kTaps>& window, const float* pixels,
                           const Block<float, kRank, kTaps>& block, Vec<float> (&values)[kWidth]) {
  const auto view = [&](int64_t lane) ORTOPS_INLINE_LAMBDA {
    return AcrossChannels<float, kRank, kTaps>{window, pixels + block.offset[lane] * int64_t{kWidth}, lane, 0};
  };
  if constexpr (kTaps * kWidth > kLanes) {
    TransposeRows<kTaps == 4>([&](int64_t lane) ORTOPS_INLINE_LAMBDA { return Blend<false>(view(lane), block); },
                              values);
  } else {
    const auto all_columns = [&](int64_t lane) ORTOPS_INLINE_LAMBDA {
      Vec<float> sums[1];
      BlendRows<false, kRank - 1>(view(lane), block, 0, sums);
      return sums[0];
    };
    Vec<float> elements[kLanes];
    TransposeRows(all_columns, elements);
    BlendElements(elements, block, values);
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
