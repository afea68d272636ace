// The pass along x that shrinks, straight from the input: only the taps are converted. It mixes the rows too.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/sparse.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"
#include "cpp_ops/cpu/simd/gather-inl.h"
#include "cpp_ops/cpu/simd/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// What a shuffle leaves in a lane. A signed tap lies at its top.
enum class Lane : uint8_t { kUnsigned, kSigned, kFloat };

template <Lane kLane>
HWY_INLINE Vec<float> TapOf(Vec<float> bytes, Vec<uint32_t> pattern, int shift) {
  const Tag<int32_t> ints;
  const auto tap = hn::TableLookupBytesOr0(hn::BitCast(ints, bytes), hn::BitCast(ints, pattern));
  if constexpr (kLane == Lane::kFloat) return hn::BitCast(Tag<float>(), tap);
  return hn::ConvertTo(Tag<float>(), kLane == Lane::kSigned ? hn::ShiftRightSame(tap, shift) : tap);
}

// The weights keep the largest float finite only where each product is rounded.
template <Lane kLane>
HWY_INLINE Vec<float> AddTerm(Vec<float> value, Vec<float> weight, Vec<float> sum) {
  return kLane == Lane::kFloat ? hn::Add(hn::Mul(value, weight), sum) : hn::MulAdd(value, weight, sum);
}

// Goes down a few rows at a time, whose lines stay in the first-level cache, with one vector's table in registers.
// column(vector, down) calls down(place in the row, resize, finish), where resize(row, bytes ahead) gives the vector.
template <Lane kLane, class Column>
HWY_INLINE void ForEachColumn(const TappedCall& call, int64_t vectors, const Column& column) {
  const Tag<float> d;
  const RowTaps<float> rows = *call.rows;
  const auto size = static_cast<int64_t>(SizeOf(call.type));
  const int64_t group = std::max<int64_t>(kSlottedRows / rows.most, 1);
  int64_t ahead = 0;
  for (int64_t first = 0; first < rows.rows; first += group) {
    const RowTaps<float> part = rows.Part(first, group);
    if (first + group < rows.rows) ahead = (part.offsets[group * rows.most] - part.offsets[0]) * size;
    const auto* from = static_cast<const uint8_t*>(call.from);
    for (int64_t vector = 0; vector < vectors; ++vector) {
      column(vector, [&](int64_t at, const auto& resize, const auto& finish) ORTOPS_INLINE_LAMBDA {
        const auto each_row = [&](const auto& count_of) ORTOPS_INLINE_LAMBDA {
          for (int64_t row = 0; row < part.rows; ++row) {
            const int64_t* offsets = part.offsets + row * part.most;
            const float* weights = part.weights + row * part.most;
            Vec<float> sum = hn::Mul(resize(from + offsets[0] * size, ahead), hn::Set(d, weights[0]));
            for (int64_t k = 1; k < count_of(row); ++k)
              sum = AddTerm<kLane>(resize(from + offsets[k] * size, ahead), hn::Set(d, weights[k]), sum);
            hn::StoreU(finish(sum), d, call.to + part.targets[row] + at);
          }
        };
        if (part.most == 1) return each_row([](int64_t) { return 1; });
        if (part.most == 2 && part.counts == nullptr) return each_row([](int64_t) { return 2; });
        each_row([&](int64_t row) { return part.Count(row); });
      });
    }
  }
}

[[maybe_unused]] int ShiftOf(DataType type) { return type == DataType::kInt8 ? 24 : type == DataType::kInt16 ? 16 : 0; }

template <int kSlotBytes, int kShared, int kTaps, Lane kLane>
HWY_NOINLINE void ShuffleSlots(const TappedCall& given, const SlottedTaps& table) {
  constexpr int64_t kSlots = 4 * kLanes / kSlotBytes;
  constexpr int64_t kLoads = kTaps / kShared;
  const Tag<float> d;
  const TappedCall call = given;
  const SlottedTaps taps = table;
  const int shift = ShiftOf(call.type);
  int32_t places[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) places[i] = static_cast<int32_t>(std::min(i + i / 3, kLanes - 1));
  const auto closed = hn::SetTableIndices(d, places);
  ForEachColumn<kLane>(call, taps.vectors, [&](int64_t vector, const auto& down) ORTOPS_INLINE_LAMBDA {
    const int32_t* listed = taps.slots + vector * kLoads * kSlots;
    // A few stay in registers.
    int64_t held[kLoads * kSlots];
    if (kLoads * kSlots <= 8) std::copy_n(listed, kLoads * kSlots, held);
    Vec<uint32_t> patterns[kTaps];
    Vec<float> weights[kTaps];
    for (int k = 0; k < kTaps; ++k) {
      patterns[k] = hn::Load(Tag<uint32_t>(), taps.patterns + (vector * kTaps + k) * kLanes);
      weights[k] = hn::Load(d, taps.weights + (vector * kTaps + k) * kLanes);
    }
    const auto gather = [](const uint8_t* row, const auto* slots) ORTOPS_INLINE_LAMBDA {
      if constexpr (kSlotBytes == 16) {
        return GatherBlocks<1>(Tag<float>(), row, slots);
      } else {
        return GatherSlots<kSlotBytes, 1>(row, slots);
      }
    };
    const auto resize = [&](const uint8_t* row, int64_t) ORTOPS_INLINE_LAMBDA {
      Vec<float> sum;
      Vec<float> bytes;
      if constexpr (kLane == Lane::kFloat && kSlotBytes == 4) {
        Vec<float> run[kTaps];
        GatherWords<4 * kTaps>(row, listed, run);
        sum = hn::Mul(run[0], weights[0]);
        for (int k = 1; k < kTaps; ++k) sum = AddTerm<kLane>(run[k], weights[k], sum);
        return sum;
      }
      HWY_UNROLL(4)
      for (int k = 0; k < kTaps; ++k) {
        const int64_t first = k / kShared * kSlots;
        if (k % kShared == 0) bytes = kLoads * kSlots <= 8 ? gather(row, held + first) : gather(row, listed + first);
        const Vec<float> tap = TapOf<kLane>(bytes, patterns[k], shift);
        sum = k == 0 ? hn::Mul(tap, weights[k]) : AddTerm<kLane>(tap, weights[k], sum);
      }
      return sum;
    };
    down(vector * (taps.has_gaps ? kLanes / 4 * 3 : kLanes), resize, [&](Vec<float> sum) ORTOPS_INLINE_LAMBDA {
      return kSlotBytes == 16 && taps.has_gaps ? hn::TableLookupLanes(sum, closed) : sum;
    });
  });
}

// One shuffle brings each lane the word that holds its tap, and another cuts the tap out.
template <int kTaps, int kVectors, Lane kLane>
HWY_NOINLINE void ShuffleWords(const TappedCall& given, const ElementTaps<float>& table) {
  const Tag<int32_t> ints;
  const TappedCall call = given;
  const ElementTaps<float> taps = table;
  const int wide = SizeOf(call.type) == 2 ? 1 : 0;
  const int shift = ShiftOf(call.type);
  const auto units = hn::Set(ints, (wide == 1 ? 0x101 : 1) << shift);
  const auto rest = hn::Set(
      ints, static_cast<int32_t>(0x80808080U & ~((wide == 1 ? 0xFFFFU : 0xFFU) << shift)) + (wide << 8 << shift));
  const auto word_starts = hn::ShiftLeft<2>(hn::And(hn::Iota(ints, 0), hn::Set(ints, 3)));
  ForEachColumn<kLane>(call, taps.stride / kLanes, [&](int64_t vector, const auto& down) ORTOPS_INLINE_LAMBDA {
    const int64_t i = vector * kLanes;
    const int32_t base = taps.bases[vector];
    Vec<int32_t> words[kTaps];
    Vec<uint32_t> patterns[kTaps];
    Vec<float> weights[kTaps];
    for (int k = 0; k < kTaps; ++k) {
      const auto bytes =
          hn::ShiftLeftSame(hn::Sub(hn::Load(ints, taps.indices + k * taps.stride + i), hn::Set(ints, base)), wide);
      words[k] = hn::ShiftRight<2>(bytes);
      patterns[k] = hn::BitCast(Tag<uint32_t>(),
                                hn::Add(hn::Mul(hn::Add(hn::And(bytes, hn::Set(ints, 3)), word_starts), units), rest));
      weights[k] = hn::Load(Tag<float>(), taps.weights + k * taps.stride + i);
    }
    const int64_t start = int64_t{base} * (1 + wide);
    const auto resize = [&](const uint8_t* row, int64_t ahead) ORTOPS_INLINE_LAMBDA {
      for (int v = 0; v < kVectors; v += 2) Prefetch(row + start, ahead + v * kCacheLine);
      Vec<float> sum;
      for (int k = 0; k < kTaps; ++k) {
        const Vec<float> word = Shuffle<kVectors>(reinterpret_cast<const float*>(row + start), words[k]);
        const Vec<float> tap = TapOf<kLane>(word, patterns[k], shift);
        sum = k == 0 ? hn::Mul(tap, weights[k]) : hn::MulAdd(tap, weights[k], sum);
      }
      return sum;
    };
    down(i, resize, [](Vec<float> sum) ORTOPS_INLINE_LAMBDA { return sum; });
  });
}

template <int kSlotBytes, Lane kLane>
void ShuffleSlotsOf(const TappedCall& call, const SlottedTaps& taps) {
  // Small integers always share a load between two taps.
  constexpr int kFewer = kLane == Lane::kFloat && kSlotBytes > 4 ? 1 : 2;
  constexpr int kMore = 2 * kFewer;
  if (taps.taps == 2)
    return (taps.shared_taps == 2 ? ShuffleSlots<kSlotBytes, 2, 2, kLane>
                                  : ShuffleSlots<kSlotBytes, kFewer, 2, kLane>)(call, taps);
  (taps.shared_taps == kMore ? ShuffleSlots<kSlotBytes, kMore, 4, kLane>
                             : ShuffleSlots<kSlotBytes, kFewer, 4, kLane>)(call, taps);
}

template <Lane kLane>
void ShuffleSlotsOf(const TappedCall& call, const SlottedTaps& taps) {
  if (taps.slot_bytes == 16) return ShuffleSlotsOf<16, kLane>(call, taps);
  taps.slot_bytes == 8 ? ShuffleSlotsOf<8, kLane>(call, taps) : ShuffleSlotsOf<4, kLane>(call, taps);
}

template <int kVectors, Lane kLane>
void ShuffleWordsOf(const TappedCall& call, const ElementTaps<float>& taps) {
  if (taps.taps == 2) return ShuffleWords<2, kVectors, kLane>(call, taps);
  taps.taps == 3 ? ShuffleWords<3, kVectors, kLane>(call, taps) : ShuffleWords<4, kVectors, kLane>(call, taps);
}

}  // namespace

void LookUpSlots([[maybe_unused]] const TappedCall& call, [[maybe_unused]] const SlottedTaps& taps) {
  if constexpr (kShuffles) {
    if (call.type == DataType::kFloat32) return ShuffleSlotsOf<Lane::kFloat>(call, taps);
    ShiftOf(call.type) > 0 ? ShuffleSlotsOf<Lane::kSigned>(call, taps) : ShuffleSlotsOf<Lane::kUnsigned>(call, taps);
  }
}

void LookUpWords([[maybe_unused]] const TappedCall& call, [[maybe_unused]] const ElementTaps<float>& taps,
                 [[maybe_unused]] int64_t vectors) {
  if constexpr (kLanes == kWordLanes) {
    if (ShiftOf(call.type) > 0)
      return vectors == 2 ? ShuffleWordsOf<2, Lane::kSigned>(call, taps) : ShuffleWordsOf<4, Lane::kSigned>(call, taps);
    vectors == 2 ? ShuffleWordsOf<2, Lane::kUnsigned>(call, taps) : ShuffleWordsOf<4, Lane::kUnsigned>(call, taps);
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
