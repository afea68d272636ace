// Loads short runs of neighbours from scattered places. Hardware gathers are slow on many CPUs, and fetch one
// element at a time; a broadcast load and a blend fetch a whole run.
#if defined(ORTOPS_CPU_GATHER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_GATHER_INL_H_
#undef ORTOPS_CPU_GATHER_INL_H_
#else
#define ORTOPS_CPU_GATHER_INL_H_
#endif

#include <cstring>

#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <int kBytes>
HWY_INLINE Vec<float> Repeat(const void* from) {
  const Tag<float> d;
  using Small = std::conditional_t<kBytes == 1, uint8_t, uint16_t>;
  std::conditional_t<kBytes <= 2, Small, std::conditional_t<kBytes == 4, float, double>> unit;
  std::memcpy(&unit, from, kBytes);
  return hn::BitCast(d, hn::Set(Tag<decltype(unit)>(), unit));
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

// Slot i of the result holds the kBytes at base + offsets[i / kGroup * kStep + i % kGroup]. Slots are at least four
// bytes wide, and a narrower run repeats within its slot.
template <int kBytes, int64_t kStep, int64_t kGroup = 1, int64_t kSlots = kLanes * 4 / std::max(kBytes, 4),
          int64_t kFirst = 0, class T, class Offset>
HWY_INLINE Vec<float> GatherSlots(const T* base, const Offset* offsets) {
  if constexpr (kSlots == 1) {
    return Repeat<kBytes>(base + offsets[kFirst / kGroup * kStep + kFirst % kGroup]);
  } else {
    constexpr int64_t kHalf = kSlots / 2;
    return Alternate<kHalf * std::max(kBytes, 4)>(
        GatherSlots<kBytes, kStep, kGroup, kHalf, kFirst>(base, offsets),
        GatherSlots<kBytes, kStep, kGroup, kHalf, kFirst + kHalf>(base, offsets));
  }
}

// GatherSlots for runs of 16 bytes, where inserting one takes a single instruction.
template <int64_t kStep, class D, class T, class Offset>
HWY_INLINE hn::Vec<D> GatherBlocks(D d, const T* base, const Offset* offsets) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::BitCast(d, hn::LoadU(hn::Full128<uint8_t>(), reinterpret_cast<const uint8_t*>(base + *offsets)));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, GatherBlocks<kStep>(half, base, offsets + hn::MaxLanes(half) / 4 * kStep),
                       GatherBlocks<kStep>(half, base, offsets));
  }
}

// Within each group of four lanes: the even (or odd) ones of `low`, then those of `high`. Highway has no name for
// x86's instruction that does this.
template <bool kOdd>
HWY_INLINE Vec<float> Unzip(Vec<float> low, Vec<float> high) {
#if HWY_TARGET == HWY_AVX3
  return Vec<float>{_mm512_shuffle_ps(low.raw, high.raw, kOdd ? 0xDD : 0x88)};
#elif HWY_TARGET == HWY_AVX2
  return Vec<float>{_mm256_shuffle_ps(low.raw, high.raw, kOdd ? 0xDD : 0x88)};
#else
  static_assert(kLanes == 4);
  return kOdd ? hn::ConcatOdd(Tag<float>(), high, low) : hn::ConcatEven(Tag<float>(), high, low);
#endif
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

// The even (or odd) groups of four lanes of `low`, then those of `high`. Highway has no name for this either.
template <bool kOdd>
HWY_INLINE Vec<float> UnzipFours(Vec<float> low, Vec<float> high) {
#if HWY_TARGET == HWY_AVX3
  return Vec<float>{_mm512_shuffle_f32x4(low.raw, high.raw, kOdd ? 0xDD : 0x88)};
#else
  return kOdd ? hn::ConcatUpperUpper(Tag<float>(), high, low) : hn::ConcatLowerLower(Tag<float>(), high, low);
#endif
}

// Swaps rows and columns of a matrix whose entries are groups of four lanes.
template <size_t kRows>
HWY_INLINE void TransposeFours(Vec<float> (&rows)[kRows]) {
  for (size_t round = 1; round < kRows; round *= 2) {
    Vec<float> unzipped[kRows];
    for (size_t i = 0; i < kRows / 2; ++i) {
      unzipped[i] = UnzipFours<false>(rows[2 * i], rows[2 * i + 1]);
      unzipped[i + kRows / 2] = UnzipFours<true>(rows[2 * i], rows[2 * i + 1]);
    }
    for (size_t i = 0; i < kRows; ++i) rows[i] = unzipped[i];
  }
}

// Lane i of words[w] is the w-th 32-bit word at base + offsets[i].
template <int kBytes, class T, size_t kWords>
HWY_INLINE void GatherWords(const T* base, const int32_t* offsets, Vec<float> (&words)[kWords]) {
  if constexpr (kBytes <= 4) {
    words[0] = GatherSlots<kBytes, 1>(base, offsets);
  } else if constexpr (kBytes == 8) {
    const Vec<float> low = GatherSlots<8, 4, 2>(base, offsets);
    const Vec<float> high = GatherSlots<8, 4, 2>(base, offsets + 2);
    words[0] = Unzip<false>(low, high);
    words[1] = Unzip<true>(low, high);
  } else {
    Vec<float> runs[4];
    for (int i = 0; i < 4; ++i) runs[i] = GatherBlocks<4>(Tag<float>(), base, offsets + i);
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
  } else {  // only a run of one float16 comes here
    return WidenLanes<T, float>(hn::TruncateTo(StoredTag<T, float>(), bits));
  }
}

// Converts the elements in the first lanes of `slots`.
template <class T>
HWY_INLINE Vec<float> WidenSlots(Vec<float> slots) {
  return WidenLanes<T, float>(hn::ResizeBitCast(StoredTag<T, float>(), slots));
}

// Lanes 4i to 4i + 3 are the four elements at base + offsets[i * kStep].
template <int64_t kStep, class T, class Offset>
HWY_INLINE Vec<float> GatherFours(const T* base, const Offset* offsets) {
  if constexpr (std::is_same_v<T, float>) {
    return GatherBlocks<kStep>(Tag<float>(), base, offsets);
  } else {
    return WidenSlots<T>(GatherSlots<4 * sizeof(T), kStep, 1, kLanes / 4>(base, offsets));
  }
}

// GatherFours at `base` and at most four floats further on, on AVX-512, with one load of eight floats for both.
template <class D = Tag<float>>
HWY_INLINE void GatherTwoFours(const float* base, const int64_t* offsets, int64_t apart, hn::Vec<D>* fours) {
  const hn::Half<D> half;
  const hn::RebindToSigned<D> ints;
  const auto load = [&](int i) ORTOPS_INLINE_LAMBDA {
    return hn::Combine(D(), hn::LoadU(half, base + offsets[i + 1]), hn::LoadU(half, base + offsets[i]));
  };
  const hn::Vec<D> low = load(0);
  const hn::Vec<D> high = load(2);
  HWY_ALIGN static constexpr int32_t kFirst[] = {0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27};
  const auto second = hn::Add(hn::Load(ints, kFirst), hn::Set(ints, static_cast<int32_t>(apart)));
  fours[0] = UnzipFours<false>(low, high);
  fours[1] = hn::TwoTablesLookupLanes(D(), low, high, hn::IndicesFromVec(D(), second));
}

// Lane i of run[k] is base[offsets[i] + k].
template <int kLength, class T>
HWY_INLINE void GatherRuns(const T* base, const int32_t* offsets, Vec<RealFor<T>>* run) {
  if constexpr (std::is_same_v<T, double> && kLength == 1) {
    run[0] = hn::BitCast(Tag<double>(), GatherSlots<8, 1>(base, offsets));
  } else if constexpr (std::is_same_v<T, double>) {
    const Tag<double> d;
    for (int k = 0; k < kLength; k += 2) {
      const Vec<double> even = hn::BitCast(d, GatherBlocks<2>(Tag<float>(), base + k, offsets));
      const Vec<double> odd = hn::BitCast(d, GatherBlocks<2>(Tag<float>(), base + k, offsets + 1));
      run[k] = hn::InterleaveLower(d, even, odd);
      run[k + 1] = hn::InterleaveUpper(d, even, odd);
    }
  } else if constexpr (std::is_same_v<T, Float16> && kLength == 2) {
    // Converting wants its halves side by side, so it goes before the shuffles.
    const Vec<float> low = WidenSlots<T>(GatherSlots<4, 4, 2, kLanes / 2>(base, offsets));
    const Vec<float> high = WidenSlots<T>(GatherSlots<4, 4, 2, kLanes / 2>(base, offsets + 2));
    run[0] = Unzip<false>(low, high);
    run[1] = Unzip<true>(low, high);
  } else if constexpr (std::is_same_v<T, Float16> && kLength == 4) {
    Vec<float> runs[4];
    for (int i = 0; i < 4; ++i) runs[i] = GatherFours<4>(base, offsets + i);
    Transpose(runs, run);
  } else {
    constexpr int kPerWord = 4 / sizeof(T);
    Vec<float> words[DivideUp(kLength, kPerWord)];
    GatherWords<kLength * sizeof(T)>(base, offsets, words);
    for (int k = 0; k < kLength; ++k) run[k] = Unpack<T>(words[k / kPerWord], k % kPerWord);
  }
}

// Lane i is base[offsets[i]], for elements so small that x86 cannot broadcast them without a shuffle.
template <class D>
HWY_INLINE hn::Vec<D> GatherSmall(D d, const hn::TFromD<D>* base, const int32_t* offsets) {
  constexpr size_t kCount = hn::MaxLanes(D());
  if constexpr (kCount * sizeof(*base) > 16) {
    const hn::Half<D> half;
    return hn::Combine(d, GatherSmall(half, base, offsets + kCount / 2), GatherSmall(half, base, offsets));
  } else {
    hn::Vec<D> value = hn::Zero(d);
    HWY_UNROLL(16)
    for (size_t i = 0; i < kCount; ++i) value = hn::InsertLane(value, i, base[offsets[i]]);
    return value;
  }
}

// to[i] = base[offsets[i]] & masks[i] for one block of unsigned T. Masks have all bits or none, and may be left out.
template <class T, class Masks = std::nullptr_t>
HWY_INLINE void CopyGathered(const T* base, const int32_t* offsets, T* to, Masks masks = nullptr) {
  using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const Tag<Word> words;
  const hn::Rebind<int32_t, Tag<Word>> ints;
  const hn::Rebind<T, Tag<Word>> d;
  if constexpr (sizeof(T) < 4 && kLanes > 4) {
    auto value = GatherSmall(d, base, offsets);
    if constexpr (!std::is_null_pointer_v<Masks>) {
      value = hn::And(value, hn::TruncateTo(d, hn::BitCast(words, hn::LoadU(ints, masks))));
    }
    return hn::StoreU(value, d, to);
  }
  for (int64_t i = 0; i < kLanes; i += kLanesOf<Word>) {
    Vec<Word> value = hn::BitCast(words, GatherSlots<sizeof(T), 1>(base, offsets + i));
    if constexpr (!std::is_null_pointer_v<Masks> && sizeof(T) == 8) {
      value = hn::And(value, hn::BitCast(words, hn::PromoteTo(Tag<int64_t>(), hn::LoadU(ints, masks + i))));
    } else if constexpr (!std::is_null_pointer_v<Masks>) {
      value = hn::And(value, hn::BitCast(words, hn::LoadU(ints, masks)));
    }
    if constexpr (sizeof(T) < 4) {
      hn::StoreU(hn::TruncateTo(d, value), d, to);
    } else {
      hn::StoreU(value, d, to + i);
    }
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
