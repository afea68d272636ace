// Vector types, and loads and stores that convert as they go.
#if defined(ORTOPS_CPU_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_VECTORS_INL_H_
#undef ORTOPS_CPU_VECTORS_INL_H_
#else
#define ORTOPS_CPU_VECTORS_INL_H_
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "cpp_ops/core/element.h"
#include "cpp_ops/cpu/tuning.h"

#undef ORTOPS_INLINE_LAMBDA
#if HWY_COMPILER_MSVC
#define ORTOPS_INLINE_LAMBDA
#else
#define ORTOPS_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))
#endif

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int64_t kLanesOf = static_cast<int64_t>(hn::MaxLanes(Tag<T>()));

// Points are planned in blocks of one float vector; doubles take two vectors per block.
inline constexpr int64_t kLanes = kLanesOf<float>;
inline constexpr bool kConvertsFloat16 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

// The lane type that holds the bits of a T.
template <class T>
using Stored = std::conditional_t<std::is_class_v<T>, uint16_t, T>;
template <class T, class Real>
using StoredTag = hn::Rebind<Stored<T>, Tag<Real>>;

// AVX's own rounding, which gives the lowest int32 for NaN and for what does not fit. Highway's takes three
// instructions, to saturate.
template <class V>
HWY_INLINE auto RoundOrLowest(V value) {
  using Ints = hn::Vec<hn::RebindToSigned<hn::DFromV<V>>>;
  if constexpr (sizeof(V) == 64) {
    return Ints{_mm512_cvtps_epi32(value.raw)};
  } else {
    return Ints{_mm256_cvtps_epi32(value.raw)};
  }
}

template <class T, class Real>
HWY_INLINE Vec<Real> WidenLanes(hn::Vec<StoredTag<T, Real>> stored) {
  const Tag<Real> d;
  if constexpr (std::is_same_v<T, Real>) {
    return stored;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return hn::ConvertTo(d, hn::PromoteTo(Tag<int32_t>(), stored));
  } else {
    using Half = std::conditional_t<std::is_same_v<T, Float16>, hwy::float16_t, hwy::bfloat16_t>;
    const Vec<Real> wide = hn::PromoteTo(d, hn::BitCast(hn::Rebind<Half, Tag<Real>>(), stored));
    if constexpr (std::is_same_v<T, BFloat16> || kConvertsFloat16) return wide;
    // Highway's software conversion reads Inf and NaN as numbers from 65536 up.
    return hn::IfThenElse(hn::Ge(hn::Abs(wide), hn::Set(d, 65536)), hn::Or(wide, hn::Inf(d)), wide);
  }
}

template <class T, class Real>
HWY_INLINE hn::Vec<StoredTag<T, Real>> NarrowLanes(Vec<Real> value) {
  const StoredTag<T, Real> d;
  if constexpr (std::is_same_v<T, Real>) {
    return value;
  } else if constexpr (std::is_same_v<T, uint8_t> && HWY_TARGET == HWY_AVX2) {
    // Packing the two halves avoids a slow shuffle across the vector.
    const hn::Half<Tag<int32_t>> half;
    const hn::Rebind<int16_t, Tag<Real>> shorts;
    const auto whole = RoundOrLowest(value);
    return hn::DemoteTo(d, hn::OrderedDemote2To(shorts, hn::LowerHalf(half, whole), hn::UpperHalf(half, whole)));
  } else if constexpr (std::is_same_v<T, uint8_t> && HWY_TARGET == HWY_AVX3) {
    return hn::DemoteTo(d, RoundOrLowest(value));
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return hn::DemoteTo(d, hn::NearestInt(value));
  } else {
    using Half = std::conditional_t<std::is_same_v<T, Float16>, hwy::float16_t, hwy::bfloat16_t>;
    return hn::BitCast(d, hn::DemoteTo(hn::Rebind<Half, Tag<Real>>(), value));
  }
}

template <class T, class Real = RealFor<T>>
HWY_INLINE Vec<Real> LoadWide(const T* from) {
  return WidenLanes<T, Real>(hn::LoadU(StoredTag<T, Real>(), reinterpret_cast<const Stored<T>*>(from)));
}

// Touches only `count` elements; the other lanes are 0.
template <class T, class Real = RealFor<T>>
HWY_INLINE Vec<Real> LoadWide(const T* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanesOf<Real>)) return LoadWide(from);
  return WidenLanes<T, Real>(hn::LoadN(StoredTag<T, Real>(), reinterpret_cast<const Stored<T>*>(from), count));
}

template <class T, class Real = RealFor<T>>
HWY_INLINE void StoreNarrow(Vec<RealFor<T>> value, T* to) {
  hn::StoreU(NarrowLanes<T, Real>(value), StoredTag<T, Real>(), reinterpret_cast<Stored<T>*>(to));
}

// Stores the first `count` lanes, fewer than all, in pieces: AVX2's masked store is very slow on AMD.
template <class D>
HWY_INLINE void StoreFirst(hn::Vec<D> value, D d, hn::TFromD<D>* to, int64_t count) {
  if constexpr (HWY_TARGET != HWY_AVX2) {
    hn::StoreN(value, d, to, count);
  } else if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    if (count < kHalf) return StoreFirst(hn::LowerHalf(half, value), half, to, count);
    hn::StoreU(hn::LowerHalf(half, value), half, to);
    StoreFirst(hn::UpperHalf(half, value), half, to + kHalf, count - kHalf);
  }
}

// Touches at most `count` elements.
template <class T, class Real = RealFor<T>>
HWY_INLINE void StoreNarrow(Vec<RealFor<T>> value, T* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanesOf<Real>)) return StoreNarrow(value, to);
  StoreFirst(NarrowLanes<T, Real>(value), StoredTag<T, Real>(), reinterpret_cast<Stored<T>*>(to), count);
}

template <class From, class To>
HWY_INLINE void ConvertRow(const From* from, int64_t count, To* to) {
  if constexpr (std::is_same_v<RealFor<From>, RealFor<To>>) {
    for (int64_t i = 0; i < count; i += kLanesOf<RealFor<To>>)
      StoreNarrow(LoadWide(from + i, count - i), to + i, count - i);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = Narrow<To>(Widen(from[i]));
  }
}

// Converts `count` elements, from element `first` on, of a tensor whose type is known at run time.
template <class Real>
void ReadRow(const void* tensor, DataType type, int64_t first, int64_t count, Real* to) {
  VisitInterpolated(
      type, [&](auto zero) HWY_ATTR { ConvertRow(static_cast<const decltype(zero)*>(tensor) + first, count, to); });
}

template <class Real>
void WriteRow(const Real* from, int64_t count, void* tensor, DataType type, int64_t first) {
  VisitFloating(type,
                [&](auto zero) HWY_ATTR { ConvertRow(from, count, static_cast<decltype(zero)*>(tensor) + first); });
}

// What is prefetched may lie outside any buffer, so such addresses are integers and not pointers.
HWY_INLINE intptr_t AddressOf(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

HWY_INLINE void Prefetch(intptr_t address) {
  hwy::Prefetch(reinterpret_cast<const char*>(address));  // NOLINT(*-no-int-to-ptr)
}

HWY_INLINE void Prefetch(const void* base, int64_t bytes) { Prefetch(AddressOf(base) + bytes); }

// Leaves the first-level cache alone.
HWY_INLINE void PrefetchFar(intptr_t address) {
#if HWY_COMPILER_MSVC
  Prefetch(address);
#else
  __builtin_prefetch(reinterpret_cast<const char*>(address), 0, 2);  // NOLINT(*-no-int-to-ptr)
#endif
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
