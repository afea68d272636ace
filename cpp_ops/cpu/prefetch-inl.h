// Follows a Lookahead's hints, a little with each block, because bursts fill the queue of cache misses.
#if defined(ORTOPS_CPU_PREFETCH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PREFETCH_INL_H_
#undef ORTOPS_CPU_PREFETCH_INL_H_
#else
#define ORTOPS_CPU_PREFETCH_INL_H_
#endif

#include "cpp_ops/cpu/lookahead.h"
#include "cpp_ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <Lookahead::Density kDensity, class BlockType, class T>
HWY_INLINE void FetchForBlock(Hints& hints, const BlockType& block, const T* channel, const T* output) {
  if constexpr (kDensity != Lookahead::Density::kNone) {
    const auto* next =
        reinterpret_cast<const BlockType*>(AddressOf(&block) + hints.to_block);  // NOLINT(*-no-int-to-ptr)
    const auto fetch = [&](int64_t corner, int64_t lane) ORTOPS_INLINE_LAMBDA {
      Prefetch(channel, hints.to_corners[corner] + next->offset[lane] * int64_t{sizeof(T)});
    };
    Prefetch(output, hints.to_output);
    if constexpr (kDensity == Lookahead::Density::kSparse) {
      for (int64_t i = 0; i < 2 * kLanes; ++i) fetch(i % 2, i / 2);
    } else {
      fetch(1, kLanes / 4);
      fetch(0, kLanes * 3 / 4);
      Sweep& sweep = hints.sweep;
      PrefetchFar(sweep.address);
      if (HWY_UNLIKELY(sweep.step > kCacheLine)) {
        for (int64_t line = 1; line < kSweepLines; ++line) PrefetchFar(sweep.address + line * sweep.step / kSweepLines);
      }
      sweep.address += sweep.step;
    }
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
