// The pass along x that shrinks small integers a little, straight from the input: only the taps are converted. It mixes
// the rows too.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/words.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"
#include "cpp_ops/cpu/simd/gather-inl.h"
#include "cpp_ops/cpu/simd/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Goes down a few rows, whose lines stay in the first-level cache, with one vector's table in registers. One shuffle
// brings each lane the word that holds its tap, or a load its block. Another cuts the tap out: a signed one to the top.
template <int kTaps, int kVectors, bool kSigned>
HWY_NOINLINE void ShuffleWords(const TappedCall<float>& call, const RowTaps<float>& given,
                               const ElementTaps<float>& table, int64_t ahead) {
  const Tag<float> d;
  const Tag<int32_t> ints;
  const RowTaps<float> rows = given;
  const ElementTaps<float> taps = table;
  const int wide = SizeOf(call.type) == 2 ? 1 : 0;
  const int shift = kSigned ? 24 - 8 * wide : 0;
  const auto units = hn::Set(ints, (wide == 1 ? 0x101 : 1) << shift);
  const auto rest = hn::Set(
      ints, static_cast<int32_t>(0x80808080U & ~((wide == 1 ? 0xFFFFU : 0xFFU) << shift)) + (wide << 8 << shift));
  const auto word_starts = hn::ShiftLeft<2>(hn::And(hn::Iota(ints, 0), hn::Set(ints, 3)));
  const auto* from = static_cast<const uint8_t*>(call.from);
  float* to = call.to;
  for (int64_t i = 0; i < taps.stride; i += kLanes) {
    Vec<int32_t> words[kTaps];
    Vec<int32_t> patterns[kTaps];
    Vec<float> weights[kTaps];
    for (int k = 0; k < kTaps; ++k) {
      const auto bytes = hn::Sub(hn::ShiftLeftSame(hn::Load(ints, taps.indices + k * taps.stride + i), wide),
                                 hn::Load(ints, taps.bases + i));
      words[k] = hn::ShiftRight<2>(bytes);
      const auto place = kVectors == 1 ? bytes : hn::Add(hn::And(bytes, hn::Set(ints, 3)), word_starts);
      patterns[k] = hn::Add(hn::Mul(place, units), rest);
      weights[k] = hn::Load(d, taps.weights + k * taps.stride + i);
    }
    int64_t starts[kLanes / 4];
    for (int64_t block = 0; block < kLanes / 4; ++block) starts[block] = taps.bases[i + 4 * block];
    const auto resize = [&](int64_t offset) ORTOPS_INLINE_LAMBDA {
      const uint8_t* row = from + offset * (1 + wide);
      Prefetch(row + starts[0], ahead);
      Vec<float> sum;
      Vec<float> word;
      if constexpr (kVectors == 1) word = GatherBlocks<1>(d, row, starts);
      for (int k = 0; k < kTaps; ++k) {
        if constexpr (kVectors > 1) word = Shuffle<kVectors>(reinterpret_cast<const float*>(row + starts[0]), words[k]);
        const auto bits = hn::TableLookupBytesOr0(hn::BitCast(ints, word), patterns[k]);
        const Vec<float> tap = hn::ConvertTo(d, kSigned ? hn::ShiftRightSame(bits, shift) : bits);
        sum = k == 0 ? hn::Mul(tap, weights[k]) : hn::MulAdd(tap, weights[k], sum);
      }
      return sum;
    };
    const auto down = [&](const auto& count_of) ORTOPS_INLINE_LAMBDA {
      for (int64_t row = 0; row < rows.rows; ++row) {
        const int64_t* offsets = rows.offsets + row * rows.most;
        const float* factors = rows.weights + row * rows.most;
        Vec<float> sum = hn::Mul(resize(offsets[0]), hn::Set(d, factors[0]));
        for (int64_t k = 1; k < count_of(row); ++k) sum = hn::MulAdd(resize(offsets[k]), hn::Set(d, factors[k]), sum);
        hn::StoreU(sum, d, to + rows.targets[row] + i);
      }
    };
    if (rows.most == 1) {
      down([](int64_t) { return 1; });
    } else if (rows.most == 2 && rows.counts == nullptr) {
      down([](int64_t) { return 2; });
    } else {
      down([&](int64_t row) { return rows.Count(row); });
    }
  }
}

template <int kVectors, bool kSigned>
void ShuffleRows(const TappedCall<float>& call, const ElementTaps<float>& taps) {
  const auto shuffle = taps.taps == 2   ? ShuffleWords<2, kVectors, kSigned>
                       : taps.taps == 3 ? ShuffleWords<3, kVectors, kSigned>
                                        : ShuffleWords<4, kVectors, kSigned>;
  const RowTaps<float> rows = *call.rows;
  const int64_t group = std::max<int64_t>(kWordRows / rows.most, 1);
  int64_t ahead = 0;
  for (int64_t first = 0; first < rows.rows; first += group) {
    const RowTaps<float> part = rows.Part(first, group);
    if (first + group < rows.rows) ahead = part.offsets[group * rows.most] - part.offsets[0];
    shuffle(call, part, taps, ahead * static_cast<int64_t>(SizeOf(call.type)));
  }
}

template <int kVectors>
void ShuffleRows(const TappedCall<float>& call, const ElementTaps<float>& taps) {
  RangeOf(call.type).first < 0 ? ShuffleRows<kVectors, true>(call, taps) : ShuffleRows<kVectors, false>(call, taps);
}

}  // namespace

void LookUpWords([[maybe_unused]] const TappedCall<float>& call, [[maybe_unused]] const ElementTaps<float>& taps,
                 [[maybe_unused]] int64_t vectors) {
  if constexpr (kLanes == kWordLanes) {
    if (vectors > 1) return ShuffleRows<2>(call, taps);
  }
  if constexpr (kShuffles) ShuffleRows<1>(call, taps);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
