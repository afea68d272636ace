// The elementwise steps and the store. A few vectors pass through all of them in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/steps.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"
#include "cpp_ops/cpu/simd/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

using V = Vec<float>;

HWY_INLINE V Sigmoid(V value) {
  const Tag<float> d;
  const V one = hn::Set(d, 1);
  const V power = ExpOfNegative(hn::Neg(hn::Abs(value)));
  return hn::Div(hn::IfNegativeThenElse(value, power, one), hn::Add(one, power));
}

// NaN gives the least value, as in QuantizeLinear.
HWY_INLINE V Clamped(V value, std::pair<float, float> range) {
  const Tag<float> d;
  const auto [least, greatest] = range;
  if (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) {  // whose Max gives its second operand for a NaN
    return hn::Min(hn::Max(value, hn::Set(d, least)), hn::Set(d, greatest));
  }
  return hn::Min(hn::IfThenElse(hn::Gt(value, hn::Set(d, least)), value, hn::Set(d, least)), hn::Set(d, greatest));
}

HWY_INLINE V LongStep(V value, Op op, DataType type) {
  const Tag<float> d;
  const Tag<int32_t> ints;
  if (op == Op::kCeil) return hn::Ceil(value);
  if (op == Op::kRoundAway) return hn::Trunc(hn::Add(value, hn::CopySign(hn::Set(d, 0.49999997F), value)));
  if (op == Op::kSaturate) return hn::Round(Clamped(value, RangeOf(type)));
  if (type == DataType::kBool) return hn::IfThenZeroElse(hn::Eq(value, hn::Zero(d)), hn::Set(d, 1));
  if (type == DataType::kFloat16) return WidenLanes<Float16, float>(NarrowLanes<Float16, float>(value));
  if (type == DataType::kBFloat16) return WidenLanes<BFloat16, float>(NarrowLanes<BFloat16, float>(value));
  if (SizeOf(type) > 2) return hn::Trunc(value);
  const int unused = 32 - 8 * static_cast<int>(SizeOf(type));
  const auto high = hn::ShiftLeftSame(hn::ConvertInRangeTo(ints, value), unused);
  if (RangeOf(type).first < 0) return hn::ConvertTo(d, hn::ShiftRightSame(high, unused));
  return hn::ConvertTo(d, hn::BitCast(ints, hn::ShiftRightSame(hn::BitCast(Tag<uint32_t>(), high), unused)));
}

// For the steps that are too rare or too long to be repeated for each vector of a block.
HWY_NOINLINE void RunLongStep(BoundStep step, float* values, int vectors) {
  const Tag<float> d;
  for (float* at = values; at < values + vectors * kLanes; at += kLanes)
    hn::Store(LongStep(hn::Load(d, at), step.op, step.type), d, at);
}

HWY_NOINLINE void StoreWide(const float* values, int64_t count, DataType type, void* to) {
  for (int64_t i = 0; i < count; ++i) {
    if (type == DataType::kFloat64) static_cast<double*>(to)[i] = values[i];
    if (type == DataType::kInt64)
      static_cast<int64_t*>(to)[i] = std::fabs(values[i]) < 0x1p63F ? static_cast<int64_t>(values[i]) : INT64_MIN;
  }
}

template <int kVectors>
HWY_INLINE void RunStep(const BoundStep& step, int64_t channel, int64_t phase, V (&values)[kVectors]) {
  const Tag<float> d;
  const auto each = [&](const auto& apply) ORTOPS_INLINE_LAMBDA {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) values[v] = apply(values[v]);
  };
  const auto with_constants = [&](const auto& apply) ORTOPS_INLINE_LAMBDA {
    if (step.pattern != nullptr && channel == kInterleaved) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) values[v] = apply(values[v], hn::LoadU(d, step.pattern + phase + v * kLanes));
      return;
    }
    const V constant = hn::Set(d, step.constants[step.pattern != nullptr ? channel : 0]);
    each([&](V value) ORTOPS_INLINE_LAMBDA { return apply(value, constant); });
  };
  const auto compare = [&](const auto& holds) ORTOPS_INLINE_LAMBDA {
    with_constants([&](V a, V b)
                       ORTOPS_INLINE_LAMBDA { return hn::IfThenElseZero(holds(a, b), hn::Set(d, step.truth)); });
  };
  switch (step.op) {
    case Op::kAdd:
      return with_constants([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::Add(a, b); });
    case Op::kSub:
      return with_constants([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::Sub(a, b); });
    case Op::kMul:
      return with_constants([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::Mul(a, b); });
    case Op::kDiv:
      return with_constants([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::Div(a, b); });
    case Op::kMin:  // these two keep a NaN
      return with_constants([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::IfThenElse(hn::Gt(a, b), b, a); });
    case Op::kMax:
      return with_constants([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::IfThenElse(hn::Lt(a, b), b, a); });
    case Op::kGreater:
      return compare([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::Gt(a, b); });
    case Op::kGreaterOrEqual:
      return compare([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::Ge(a, b); });
    case Op::kLess:
      return compare([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::Lt(a, b); });
    case Op::kLessOrEqual:
      return compare([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::Le(a, b); });
    case Op::kEqual:
      return compare([](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::Eq(a, b); });
    case Op::kRound:
      return each([](V value) ORTOPS_INLINE_LAMBDA { return hn::Round(value); });
    case Op::kFloor:
      return each([](V value) ORTOPS_INLINE_LAMBDA { return hn::Floor(value); });
    case Op::kTruncate:
      return each([](V value) ORTOPS_INLINE_LAMBDA { return hn::Trunc(value); });
    case Op::kSigmoid:
      return each([](V value) ORTOPS_INLINE_LAMBDA { return Sigmoid(value); });
    default:
      HWY_ALIGN float held[kVectors * kLanes];
      for (int v = 0; v < kVectors; ++v) hn::Store(values[v], d, held + v * kLanes);
      RunLongStep(step, held, kVectors);
      for (int v = 0; v < kVectors; ++v) values[v] = hn::Load(d, held + v * kLanes);
  }
}

// Makes the values the bits of integers, with none set past their type's.
template <int kVectors>
HWY_INLINE void ToIntegers(const Program& program, V (&values)[kVectors]) {
  const Tag<int32_t> ints;
  const auto each = [&](const auto& convert) ORTOPS_INLINE_LAMBDA {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) values[v] = hn::BitCast(Tag<float>(), convert(values[v]));
  };
  if (program.conversion == Conversion::kNone) return;
  if (program.conversion == Conversion::kSaturate) {
    each([&](V value) ORTOPS_INLINE_LAMBDA { return RoundInRange(Clamped(value, program.range)); });
    if (program.range.first == 0) return;
  } else {
    each([&](V value) ORTOPS_INLINE_LAMBDA { return hn::ConvertInRangeTo(ints, value); });
  }
  const auto mask = hn::Set(ints, SizeOf(program.type) == 1 ? 0xFF : SizeOf(program.type) == 2 ? 0xFFFF : -1);
  each([&](V value) ORTOPS_INLINE_LAMBDA { return hn::And(hn::BitCast(ints, value), mask); });
}

// Stores `count` elements: all the vectors, or a part of a single one.
template <int kVectors>
HWY_INLINE void Store(const Program& program, V (&values)[kVectors], void* output, int64_t at, int64_t count) {
  // one(vector) converts a vector, and all(vectors) as many as fill one.
  const auto put = [&](auto zero, [[maybe_unused]] const auto& one,
                       [[maybe_unused]] const auto& all) ORTOPS_INLINE_LAMBDA {
    using T = decltype(zero);
    T* to = static_cast<T*>(output) + at;
    if constexpr (const hn::Rebind<T, Tag<float>> d; kVectors == 1) {
      count < kLanes ? StoreFirst(one(values[0]), d, to, count) : hn::StoreU(one(values[0]), d, to);
    } else if (program.streams) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; v += 4 / sizeof(T)) hn::Stream(all(values + v), Tag<T>(), to + v * kLanes);
    } else {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; v += 4 / sizeof(T)) {
        if (v * kLanes * sizeof(T) % kCacheLine == 0) Prefetch(to + v * kLanes, kOutputLeadBytes);
        hn::StoreU(all(values + v), Tag<T>(), to + v * kLanes);
      }
    }
  };
  const auto halves = [&](const auto& one) ORTOPS_INLINE_LAMBDA {
    put(uint16_t{}, one,
        [&](const V* two) ORTOPS_INLINE_LAMBDA { return hn::Combine(Tag<uint16_t>(), one(two[1]), one(two[0])); });
  };
  const auto integers = [&](auto zero, const auto& all) ORTOPS_INLINE_LAMBDA {
    const hn::Rebind<decltype(zero), Tag<float>> d;
    put(
        zero, [&](V value) ORTOPS_INLINE_LAMBDA { return hn::TruncateTo(d, hn::BitCast(Tag<uint32_t>(), value)); },
        all);
  };
  const DataType type = program.type;
  if (type == DataType::kFloat16)
    return halves([](V value) ORTOPS_INLINE_LAMBDA { return NarrowLanes<Float16, float>(value); });
  if (type == DataType::kBFloat16)
    return halves([](V value) ORTOPS_INLINE_LAMBDA { return NarrowLanes<BFloat16, float>(value); });
  if (SizeOf(type) == 8) {
    HWY_ALIGN float held[kVectors * kLanes];
    for (int v = 0; v < kVectors; ++v) hn::Store(values[v], Tag<float>(), held + v * kLanes);
    return StoreWide(held, count, type, static_cast<int64_t*>(output) + at);
  }
  if (type != DataType::kFloat32) ToIntegers(program, values);
  if (SizeOf(type) == 1)
    return integers(uint8_t{}, [](const V* four) ORTOPS_INLINE_LAMBDA { return PackBytes<uint8_t>(four); });
  if (SizeOf(type) == 2) {
    return integers(uint16_t{}, [](const V* two) ORTOPS_INLINE_LAMBDA {
      return hn::OrderedDemote2To(Tag<uint16_t>(), hn::BitCast(Tag<int32_t>(), two[0]),
                                  hn::BitCast(Tag<int32_t>(), two[1]));
    });
  }
  put(
      float{}, [](V value) ORTOPS_INLINE_LAMBDA { return value; },
      [](const V* one) ORTOPS_INLINE_LAMBDA { return *one; });
}

// Returns where it stopped. A single vector takes all that is left.
template <int kVectors>
HWY_NOINLINE int64_t RunBlocks(const Program& given, int64_t channel, const Source& from, int64_t at, int64_t count,
                               void* to) {
  constexpr int64_t kBlock = kVectors * kLanes;
  const Tag<float> d;
  const Source source = from;
  Program program = given;
  // A line that is streamed must get no other store.
  program.streams = program.streams &&
                    (AddressOf(to) | count * static_cast<int64_t>(SizeOf(program.type))) % kCacheLine == 0 &&
                    count % (4 * kLanes) == 0 && at % kBlock == 0;
  const int64_t period = channel == kInterleaved ? program.period : 1;
  const int64_t advance = period > 1 ? kBlock % period : 0;
  for (int64_t phase = period > 1 ? at % period : 0; kVectors == 1 ? at < count : at + kBlock <= count; at += kBlock) {
    V values[kVectors];
    const auto take = [&](int64_t k, const auto& combine) ORTOPS_INLINE_LAMBDA {
      const float* row = source.rows[k] + at;
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) values[v] = combine(v, hn::LoadU(d, row + v * kLanes));
    };
    if (source.taps == 0) {
      take(0, [](int, V value) ORTOPS_INLINE_LAMBDA { return value; });
    } else {
      V weight = hn::Set(d, source.weights[0]);
      take(0, [&](int, V value) ORTOPS_INLINE_LAMBDA { return hn::Mul(value, weight); });
      for (int64_t k = 1; k < source.taps; ++k) {
        weight = hn::Set(d, source.weights[k]);
        take(k, [&](int v, V value) ORTOPS_INLINE_LAMBDA { return hn::Add(values[v], hn::Mul(value, weight)); });
      }
    }
    for (int64_t i = 0; i < program.count; ++i) RunStep(program.steps[i], channel, phase, values);
    Store(program, values, to, at, std::min(kBlock, count - at));
    phase += advance - (phase + advance >= period ? period : 0);
  }
  return at;
}

template <int kVectors = kStepVectors>
HWY_INLINE void RunRow(const Program& program, int64_t channel, const Source& from, int64_t at, int64_t count,
                       void* to) {
  constexpr int64_t kBlock = kVectors * kLanes;
  constexpr int kFewer = kVectors > 4 ? kVectors / 2 : 1;
  if (kVectors == 1 || count - at >= kBlock) at = RunBlocks<kVectors>(program, channel, from, at, count, to);
  if constexpr (kVectors > 1) {
    // A whole block that overlaps the last is faster than several smaller ones.
    if (count >= kBlock && count - at > kFewer * kLanes && from.rows[0] != to) {
      RunBlocks<kVectors>(program, channel, from, count - kBlock, count, to);
    } else if (at < count) {
      RunRow<kFewer>(program, channel, from, at, count, to);
    }
  }
}

HWY_INLINE void RunRow(const Program& program, int64_t channel, const Source& from, int64_t count, void* to) {
  if (program.shortcut == Shortcut::kNone || !TakeShortcut(program, from, count, to))
    RunRow(program, channel, from, 0, count, to);
}

}  // namespace

void RunSteps(const Program& program, int64_t channel, const float* from, int64_t count, void* to) {
  RunRow(program, channel, {0, &from, nullptr}, count, to);
}

void MixIntoSteps(const Program& program, int64_t channel, const MixCall<float>& call, void* to) {
  const RowTaps<float> outer = *call.outer;
  const RowTaps<float> inner = *call.inner;
  const auto size = static_cast<int64_t>(SizeOf(program.type));
  for (int64_t o = 0; o < outer.rows; ++o) {
    for (int64_t row = 0; row < inner.rows; ++row) {
      const float* rows[kMostFusedTaps];
      float weights[kMostFusedTaps];
      int64_t taps = 0;
      for (int64_t m = o * outer.most; m < o * outer.most + outer.Count(o); ++m) {
        for (int64_t k = row * inner.most; k < row * inner.most + inner.Count(row); ++k, ++taps) {
          rows[taps] = static_cast<const float*>(call.from) + outer.offsets[m] + inner.offsets[k];
          weights[taps] = inner.weights[k] * outer.weights[m];
        }
      }
      RunRow(program, channel, {outer.mixes || inner.mixes ? taps : 0, rows, weights}, call.length,
             static_cast<std::byte*>(to) + (outer.targets[o] + inner.targets[row]) * size);
    }
  }
}

void Softmax(float* planes, int64_t channels, int64_t pitch, int64_t count) {
  const Tag<float> d;
  for (float* first = planes; first < planes + count; first += kLanes) {
    V largest = hn::LoadU(d, first);
    for (int64_t c = 1; c < channels; ++c) largest = hn::Max(largest, hn::LoadU(d, first + c * pitch));
    V sum = hn::Zero(d);
    for (int64_t c = 0; c < channels; ++c) {
      const V power = ExpOfNegative(hn::Sub(hn::LoadU(d, first + c * pitch), largest));
      sum = hn::Add(sum, power);
      hn::StoreU(power, d, first + c * pitch);
    }
    const V share = hn::Div(hn::Set(d, 1), sum);
    for (int64_t c = 0; c < channels; ++c)
      hn::StoreU(hn::Mul(hn::LoadU(d, first + c * pitch), share), d, first + c * pitch);
  }
}

// A pixel has at least a vector of channels, and its last vector overlaps the one before. Each pass takes several
// pixels, so that none waits for the lanes of its own to be joined.
void SoftmaxOfPixels(float* pixels, int64_t channels, int64_t count) {
  constexpr int64_t kTogether = 8;
  const Tag<float> d;
  const int64_t last = channels - kLanes;
  const auto is_repeated = hn::FirstN(d, DivideUp(last, kLanes) * kLanes - last);
  for (int64_t first = 0; first < count; first += kTogether) {
    V joined[kTogether];
    const auto each = [&](const auto& pass) ORTOPS_INLINE_LAMBDA {
      for (int64_t i = 0; i < std::min(kTogether, count - first); ++i) {
        float* pixel = pixels + (first + i) * channels;
        pass(pixel, hn::LoadU(d, pixel + last), joined[i]);
      }
    };
    each([&](const float* pixel, V value, V& largest) ORTOPS_INLINE_LAMBDA {
      for (int64_t c = 0; c < last; c += kLanes) value = hn::Max(value, hn::LoadU(d, pixel + c));
      largest = hn::MaxOfLanes(d, value);
    });
    each([&](float* pixel, V value, V& share) ORTOPS_INLINE_LAMBDA {
      const V largest = share;
      const V last_power = ExpOfNegative(hn::Sub(value, largest));
      V sum = hn::IfThenZeroElse(is_repeated, last_power);
      for (int64_t c = 0; c < last; c += kLanes) {
        const V power = ExpOfNegative(hn::Sub(hn::LoadU(d, pixel + c), largest));
        sum = hn::Add(sum, power);
        hn::StoreU(power, d, pixel + c);
      }
      hn::StoreU(last_power, d, pixel + last);
      share = hn::Div(hn::Set(d, 1), hn::SumOfLanes(d, sum));
    });
    each([&](float* pixel, V value, V share) ORTOPS_INLINE_LAMBDA {
      for (int64_t c = 0; c < last; c += kLanes) hn::StoreU(hn::Mul(hn::LoadU(d, pixel + c), share), d, pixel + c);
      hn::StoreU(hn::Mul(value, share), d, pixel + last);
    });
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
