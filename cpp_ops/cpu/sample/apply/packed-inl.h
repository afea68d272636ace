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
  if constexpr (kWidth == kLanes) {
    TransposeRows<kTaps == 4>([&](int64_t lane) ORTOPS_INLINE_LAMBDA { return Blend<false>(view(lane), block); },
                              values);
  } else {
    const auto both_columns = [&](int64_t lane) ORTOPS_INLINE_LAMBDA {
      Vec<float> sums[1];
      BlendRows<false, kRank - 1>(view(lane), block, 0, sums);
      return sums[0];
    };
    Vec<float> columns[kLanes];
    TransposeRows(both_columns, columns);
    const AcrossPoints<float, kRank, kTaps> points{window, pixels, block.offset, 0};
    HWY_UNROLL(8)
    for (size_t c = 0; c < kWidth; ++c)
      values[c] = BlendColumns<false>(points, block, {columns[c], columns[c + kWidth]});
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
