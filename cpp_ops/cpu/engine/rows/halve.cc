// Averages squares of two by two pixels, in the input's own type.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/halve.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"
#include "cpp_ops/cpu/simd/gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// The first tap of an output element.
HWY_INLINE int64_t LeftOf(int64_t element, int64_t depth) { return 2 * element - element % depth; }

// make(top, bottom) gives `step` elements, and reads `reach` of each row. average(a, b, c, d) gives the last few.
template <class T, class Make, class Average>
HWY_INLINE void ForEachRow(const HalveCall& given, int64_t step, int64_t reach, const Make& make,
                           const Average& average) {
  const Tag<T> d;
  const HalveCall call = given;
  const int64_t last = call.length - DivideUp(DivideUp<int64_t>(reach, 2), call.depth) * call.depth;
  for (int64_t row = 0; row < call.rows; ++row) {
    const T* top = static_cast<const T*>(call.from) + 2 * row * call.in_pitch;
    const T* bottom = top + call.in_pitch;
    T* to = static_cast<T*>(call.to) + row * call.out_pitch;
    int64_t i = 0;
    for (; i < last && i + kLanesOf<T> <= call.length; i += step) {
      for (int64_t at = 0; at < 2 * kLanesOf<T>; at += kCacheLine / int64_t{sizeof(T)}) {
        Prefetch(top + 2 * i, (2 * call.in_pitch + at) * int64_t{sizeof(T)});
        Prefetch(top + 2 * i, (3 * call.in_pitch + at) * int64_t{sizeof(T)});
      }
      hn::StoreU(make(top + 2 * i, bottom + 2 * i), d, to + i);
    }
    for (; last >= 0 && i < last + step; i += step) {
      i = std::min(i, last);
      const Vec<T> made = make(top + 2 * i, bottom + 2 * i);
      step < kLanesOf<T> ? StoreFirst(made, d, to + i, step) : hn::StoreU(made, d, to + i);
    }
    for (; i < call.length; ++i) {
      const int64_t left = LeftOf(i, call.depth);
      to[i] = average(top[left], bottom[left], top[left + call.depth], bottom[left + call.depth]);
    }
  }
}

[[maybe_unused]] HWY_NOINLINE void HalveFloats(const HalveCall& call) {
  const Tag<float> d;
  const int64_t step = kLanes / call.depth * call.depth;
  int32_t places[2][kLanes] = {};
  for (int64_t i = 0; i < 2 * step; ++i) {
    places[i / step][i % step] = static_cast<int32_t>(LeftOf(i % step, call.depth) + i / step * call.depth);
  }
  const auto left = hn::SetTableIndices(d, places[0]);
  const auto right = hn::SetTableIndices(d, places[1]);
  const Vec<float> quarter = hn::Set(d, 0.25F);
  const auto make = [&](const float* top, const float* bottom) ORTOPS_INLINE_LAMBDA {
    const auto column = [&](int64_t at) ORTOPS_INLINE_LAMBDA {
      return hn::Add(hn::Mul(hn::LoadU(d, top + at), quarter), hn::Mul(hn::LoadU(d, bottom + at), quarter));
    };
    const Vec<float> low = column(0);
    const Vec<float> high = column(kLanes);
    return hn::Add(hn::TwoTablesLookupLanes(d, low, high, left), hn::TwoTablesLookupLanes(d, low, high, right));
  };
  ForEachRow<float>(call, step, 2 * kLanes, make, [](float a, float b, float c, float e) {
    return (a * 0.25F + b * 0.25F) + (c * 0.25F + e * 0.25F);
  });
}

// Each block of 16 bytes comes from two runs of whole pairs of pixels: 16 bytes each, or 12 for three channels. A
// kDepth of 4 serves two channels too.
template <class T, int64_t kDepth>
HWY_NOINLINE void HalveIntegers(const HalveCall& call) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kBlocks = kLanes / 4;
  const Tag<T> d;
  const Tag<uint8_t> bytes;
  const Tag<int32_t> words;
  const Tag<hwy::MakeSigned<hwy::MakeWide<T>>> wide;
  const int64_t run = kDepth == 3 ? 12 : 16;
  uint8_t pairing[16] = {};
  uint8_t joining[16] = {};
  int32_t packing[kLanes] = {};
  int64_t starts[kBlocks];
  for (int64_t i = 0; i < run; ++i) {
    const int64_t element = LeftOf(i / kSize / 2, call.depth) + i / kSize % 2 * call.depth;
    pairing[i] = static_cast<uint8_t>(element * kSize + i % kSize);
    joining[i] = static_cast<uint8_t>(i / (run / 2) * 8 + i % (run / 2));
  }
  for (int64_t i = 0; i < kBlocks * run / 4; ++i) packing[i] = static_cast<int32_t>(i / (run / 4) * 4 + i % (run / 4));
  for (int64_t i = 0; i < kBlocks; ++i) starts[i] = 2 * i * run / kSize;
  const auto pairs = hn::LoadDup128(bytes, pairing);
  const auto joined = hn::LoadDup128(bytes, joining);
  const auto packed = hn::SetTableIndices(words, packing);
  const auto make = [&](const T* top, const T* bottom) ORTOPS_INLINE_LAMBDA {
    const auto across = [&](const T* row) ORTOPS_INLINE_LAMBDA {
      auto runs = hn::BitCast(bytes, hn::LoadU(d, row));
      if (kDepth == 3) runs = hn::BitCast(bytes, GatherBlocks<1>(Tag<float>(), row, starts));
      if (kDepth > 1) runs = hn::TableLookupBytes(runs, pairs);
      return hn::BitCast(wide, hn::SumsOf2(hn::BitCast(d, runs)));
    };
    const auto average = [&](int64_t at) ORTOPS_INLINE_LAMBDA {
      const auto sum = hn::Add(across(top + at), across(bottom + at));
      const auto one = hn::Set(wide, 1);
      return hn::ShiftRight<2>(hn::Add(hn::Add(sum, one), hn::And(hn::ShiftRight<2>(sum), one)));
    };
    if constexpr (kDepth != 3) return hn::OrderedDemote2To(d, average(0), average(kLanesOf<T>));
    const auto both = hn::BitCast(bytes, hn::ReorderDemote2To(d, average(0), average(run / kSize)));
    return hn::BitCast(d, hn::TableLookupLanes(hn::BitCast(words, hn::TableLookupBytes(both, joined)), packed));
  };
  ForEachRow<T>(call, kBlocks * run / kSize, ((2 * kBlocks - 1) * run + 16) / kSize, make, [](T a, T b, T c, T e) {
    const int sum = a + b + c + e;
    return static_cast<T>((sum + 1 + (sum >> 2 & 1)) >> 2);  // NOLINT(*-signed-bitwise): rounds half to even
  });
}

template <class T>
void HalveIntegers(const HalveCall& call) {
  (call.depth == 1 ? HalveIntegers<T, 1> : call.depth == 3 ? HalveIntegers<T, 3> : HalveIntegers<T, 4>)(call);
}

}  // namespace

void HalveRows(const HalveCall& call) {
  if constexpr (kShuffles) {
    if (call.type == DataType::kFloat32) return HalveFloats(call);
    if (call.type == DataType::kUint8) return HalveIntegers<uint8_t>(call);
    call.type == DataType::kUint16 ? HalveIntegers<uint16_t>(call) : HalveIntegers<int16_t>(call);
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
