// Loads short runs of neighbours from scattered places. Hardware gathers are slow on many CPUs, and fetch one
// element at a time; a broadcast load and a blend fetch a whole run.
#if defined(ORTOPS_CPU_GATHER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_GATHER_INL_H_
#undef ORTOPS_CPU_GATHER_INL_H_
#else
#define ORTOPS_CPU_GATHER_INL_H_
#endif

#include <cstring>

#include "cpp_ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <int kBytes>
HWY_INLINE Vec<float> Repeat(const void* from) {
  const Tag<float> d;
  if constexpr (kBytes == 16) {
    const hn::Repartition<uint8_t, Tag<float>> bytes;
    return hn::BitCast(d, hn::LoadDup128(bytes, static_cast<const uint8_t*>(from)));
  } else {
    using Small = std::conditional_t<kBytes == 1, uint8_t, uint16_t>;
    std::conditional_t<kBytes <= 2, Small, std::conditional_t<kBytes == 4, float, double>> unit;
    std::memcpy(&unit, from, kBytes);
    return hn::BitCast(d, hn::Set(Tag<decltype(unit)>(), unit));
  }
}

// Alternates groups of kBytes from `even` and `odd`.
template <int kBytes>
HWY_INLINE Vec<float> Alternate(Vec<float> even, Vec<float> odd) {
  const Tag<float> d;
  const Tag<double> pairs;
  if constexpr (kBytes == 4) {
    return hn::OddEven(odd, even);
  } else if constexpr (kBytes == 8) {
    return hn::BitCast(d, hn::OddEven(hn::BitCast(pairs, odd), hn::BitCast(pairs, even)));
  } else if constexpr (kBytes == 16) {
    return hn::OddEvenBlocks(odd, even);
  } else {
    return hn::ConcatUpperLower(d, odd, even);
  }
}

// Slot i of the result holds the kBytes at base + offsets[i * kStep]. Slots are at least four bytes wide, and a
// narrower run repeats within its slot.
template <int kBytes, int64_t kStep, int64_t kSpan = kLanes * 4, class T>
HWY_INLINE Vec<float> GatherSlots(const T* base, const int32_t* offsets) {
  constexpr int64_t kSlot = std::max(kBytes, 4);
  if constexpr (kSpan == kSlot) {
    return Repeat<kBytes>(base + *offsets);
  } else {
    constexpr int64_t kHalf = kSpan / 2;
    return Alternate<kHalf>(GatherSlots<kBytes, kStep, kHalf>(base, offsets),
                            GatherSlots<kBytes, kStep, kHalf>(base, offsets + kHalf / kSlot * kStep));
  }
}

// Swaps rows and columns within each group of four lanes.
HWY_INLINE void Transpose(const Vec<float> (&rows)[4], Vec<float>* columns) {
  const Tag<float> d;
  const Vec<float> low02 = hn::InterleaveLower(d, rows[0], rows[2]);
  const Vec<float> low13 = hn::InterleaveLower(d, rows[1], rows[3]);
  const Vec<float> high02 = hn::InterleaveUpper(d, rows[0], rows[2]);
  const Vec<float> high13 = hn::InterleaveUpper(d, rows[1], rows[3]);
  columns[0] = hn::InterleaveLower(d, low02, low13);
  columns[1] = hn::InterleaveUpper(d, low02, low13);
  columns[2] = hn::InterleaveLower(d, high02, high13);
  columns[3] = hn::InterleaveUpper(d, high02, high13);
}

// Lane i of words[w] is the w-th 32-bit word at base + offsets[i].
template <int kBytes, class T, size_t kWords>
HWY_INLINE void GatherWords(const T* base, const int32_t* offsets, Vec<float> (&words)[kWords]) {
  if constexpr (kBytes <= 4) {
    words[0] = GatherSlots<kBytes, 1>(base, offsets);
  } else if constexpr (kBytes == 8) {
    const Vec<float> even = GatherSlots<8, 2>(base, offsets);
    const Vec<float> odd = GatherSlots<8, 2>(base, offsets + 1);
    words[0] = hn::OddEven(hn::DupEven(odd), even);
    words[1] = hn::OddEven(odd, hn::DupOdd(even));
  } else {
    Vec<float> runs[4];
    for (int i = 0; i < 4; ++i) runs[i] = GatherSlots<16, 4>(base, offsets + i);
    Transpose(runs, words);
  }
}

// Element `index` of those that share each 32-bit word.
template <class T>
HWY_INLINE Vec<float> Unpack(Vec<float> words, int index) {
  const Tag<float> d;
  const Tag<uint32_t> du;
  const auto bits = hn::BitCast(du, words);
  if constexpr (std::is_same_v<T, float>) {
    return words;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    const auto byte = hn::And(hn::ShiftRightSame(bits, 8 * index), hn::Set(du, 0xFF));
    return hn::ConvertTo(d, hn::BitCast(Tag<int32_t>(), byte));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(d, index == 0 ? hn::ShiftLeft<16>(bits) : hn::And(bits, hn::Set(du, 0xFFFF0000U)));
  } else {
    // Sorting both halves at once lets the two calls for one word share the shuffle.
    const Tag<uint16_t> halves;
    const auto sorted = hn::OrderedTruncate2To(halves, bits, hn::ShiftRight<16>(bits));
    const StoredTag<T, float> half;
    return WidenLanes<T, float>(index == 0 ? hn::LowerHalf(half, sorted) : hn::UpperHalf(half, sorted));
  }
}

// Lane i of run[k] is base[offsets[i] + k].
template <int kLength, class T>
HWY_INLINE void GatherRuns(const T* base, const int32_t* offsets, Vec<RealFor<T>>* run) {
  if constexpr (std::is_same_v<T, double> && kLength == 1) {
    run[0] = hn::BitCast(Tag<double>(), GatherSlots<8, 1>(base, offsets));
  } else if constexpr (std::is_same_v<T, double>) {
    const Tag<double> d;
    for (int k = 0; k < kLength; k += 2) {
      const Vec<double> even = hn::BitCast(d, GatherSlots<16, 2>(base + k, offsets));
      const Vec<double> odd = hn::BitCast(d, GatherSlots<16, 2>(base + k, offsets + 1));
      run[k] = hn::InterleaveLower(d, even, odd);
      run[k + 1] = hn::InterleaveUpper(d, even, odd);
    }
  } else if constexpr (std::is_same_v<T, Float16> && kLength == 4) {
    // Converting wants its halves side by side, so it goes before the transposition.
    Vec<float> runs[4];
    for (int i = 0; i < 4; ++i) {
      const auto halves = hn::BitCast(Tag<uint16_t>(), GatherSlots<8, 4, kLanes * 2>(base, offsets + i));
      runs[i] = WidenLanes<T, float>(hn::LowerHalf(StoredTag<T, float>(), halves));
    }
    Transpose(runs, run);
  } else {
    constexpr int kPerWord = 4 / sizeof(T);
    Vec<float> words[DivideUp(kLength, kPerWord)];
    GatherWords<kLength * sizeof(T)>(base, offsets, words);
    for (int k = 0; k < kLength; ++k) run[k] = Unpack<T>(words[k / kPerWord], k % kPerWord);
  }
}

inline constexpr bool kGathers = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

template <class T>
HWY_INLINE void CopyTapsOneByOne(const T* plane, const int32_t* offsets, int64_t count, T* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = offsets[i] < 0 ? T{0} : plane[offsets[i]];
}

// to[i] = plane[offsets[i]] for one block of unsigned T, or 0 where the offset is negative. With a single tap the
// hardware's gather wins, because it overlaps its cache misses better.
template <class T>
HWY_INLINE void CopyTaps(const T* plane, int64_t pixels, const int32_t* offsets, T* to) {
  if constexpr (!kGathers) {
    CopyTapsOneByOne(plane, offsets, kLanes, to);
  } else if constexpr (sizeof(T) >= 4) {
    const Tag<T> d;
    const hn::RebindToSigned<Tag<T>> indices;
    for (int64_t i = 0; i < kLanes; i += kLanesOf<T>) {
      hn::Vec<hn::RebindToSigned<Tag<T>>> index;
      if constexpr (sizeof(T) == 4) {
        index = hn::LoadU(indices, offsets);
      } else {
        index = hn::PromoteTo(indices, hn::LoadU(hn::Rebind<int32_t, Tag<T>>(), offsets + i));
      }
      hn::StoreU(hn::MaskedGatherIndex(hn::RebindMask(d, hn::Not(hn::IsNegative(index))), d, plane, index), d, to + i);
    }
  } else {
    // Gathers fetch whole 32-bit words, and the plane's last may be incomplete.
    constexpr int32_t kPerWord = 4 / sizeof(T);
    const Tag<int32_t> ints;
    const Tag<uint32_t> words;
    const auto offset = hn::LoadU(ints, offsets);
    const auto index = hn::ShiftRight<kPerWord / 2>(offset);
    if (HWY_UNLIKELY(!hn::AllTrue(ints, hn::Lt(index, hn::Set(ints, static_cast<int32_t>(pixels / kPerWord)))))) {
      return CopyTapsOneByOne(plane, offsets, kLanes, to);
    }
    const auto is_tap = hn::RebindMask(words, hn::Not(hn::IsNegative(offset)));
    const auto word = hn::MaskedGatherIndex(is_tap, words, reinterpret_cast<const uint32_t*>(plane), index);
    const auto place = hn::BitCast(words, hn::And(offset, hn::Set(ints, kPerWord - 1)));
    const auto value = hn::Shr(word, hn::ShiftLeft<2 + sizeof(T)>(place));
    const hn::Rebind<T, Tag<float>> d;
    hn::StoreU(hn::TruncateTo(d, value), d, to);
  }
}

// to[i] = base[offsets[i]] for one block of unsigned T, bit for bit.
template <class T>
HWY_INLINE void CopyGathered(const T* base, const int32_t* offsets, T* to) {
  if constexpr (sizeof(T) < 4) {
    const hn::Rebind<T, Tag<float>> d;
    hn::StoreU(hn::TruncateTo(d, hn::BitCast(Tag<uint32_t>(), GatherSlots<sizeof(T), 1>(base, offsets))), d, to);
  } else {
    for (int64_t i = 0; i < kLanes; i += kLanesOf<T>) {
      hn::StoreU(hn::BitCast(Tag<T>(), GatherSlots<sizeof(T), 1>(base, offsets + i)), Tag<T>(), to + i);
    }
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
