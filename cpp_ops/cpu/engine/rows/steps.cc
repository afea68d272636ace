// The elementwise steps and the store. A few vectors pass through all of them in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/steps.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

using V = Vec<float>;

// For arguments that are not positive. It keeps a NaN.
HWY_INLINE V ExpOfNegative(V value) { return hn::IfThenElse(hn::IsNaN(value), value, hn::Exp(Tag<float>(), value)); }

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
  return hn::Min(hn::IfThenElse(hn::Gt(value, hn::Set(d, least)), value, hn::Set(d, least)), hn::Set(d, greatest));
}

HWY_INLINE Vec<int32_t> RoundInRange(V value) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return RoundOrLowest(value);
#else
  return hn::NearestInt(value);
#endif
}

HWY_INLINE V LongStep(V value, Op op, DataType type) {
  const Tag<float> d;
  const Tag<int32_t> ints;
  if (op == Op::kSigmoid) return Sigmoid(value);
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
    with_constants([&](V a, V b) ORTOPS_INLINE_LAMBDA { return hn::IfThenElseZero(holds(a, b), hn::Set(d, 1)); });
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
    default:
      HWY_ALIGN float held[kVectors * kLanes];
      for (int v = 0; v < kVectors; ++v) hn::Store(values[v], d, held + v * kLanes);
      RunLongStep(step, held, kVectors);
      for (int v = 0; v < kVectors; ++v) values[v] = hn::Load(d, held + v * kLanes);
  }
}

// The low byte of each lane of four vectors.
HWY_INLINE Vec<uint8_t> LowBytes(const V* values) {
  const Tag<int32_t> ints;
  const Tag<int16_t> shorts;
  const Tag<uint8_t> bytes;
  const auto low = [&](int k)
                       ORTOPS_INLINE_LAMBDA { return hn::And(hn::BitCast(ints, values[k]), hn::Set(ints, 255)); };
  const auto packed = hn::ReorderDemote2To(bytes, hn::ReorderDemote2To(shorts, low(0), low(1)),
                                           hn::ReorderDemote2To(shorts, low(2), low(3)));
  if constexpr (kLanes == 4) return packed;
  // AVX packs within each group of four lanes, so one shuffle puts them in order.
  const auto lane = hn::Iota(ints, 0);
  const auto places =
      hn::Add(hn::ShiftLeft<2>(hn::And(lane, hn::Set(ints, kLanes / 4 - 1))), hn::ShiftRight<kLanes / 8>(lane));
  return hn::BitCast(bytes, hn::TableLookupLanes(hn::BitCast(ints, packed), hn::IndicesFromVec(ints, places)));
}

// Stores `count` elements: all the vectors, or a part of a single one.
template <int kVectors>
HWY_INLINE void Store(const Program& program, V (&values)[kVectors], void* output, int64_t at, int64_t count) {
  const Tag<int32_t> ints;
  const auto each = [&](auto zero, const auto& convert) ORTOPS_INLINE_LAMBDA {
    const hn::Rebind<decltype(zero), Tag<float>> d;
    auto* to = static_cast<decltype(zero)*>(output) + at;
    if (kVectors == 1 && count < kLanes) return StoreFirst(convert(values[0]), d, to, count);
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      if (v * kLanes * sizeof(zero) % kCacheLine == 0) Prefetch(to + v * kLanes, kStreamLeadBytes);
      hn::StoreU(convert(values[v]), d, to + v * kLanes);
    }
  };
  const DataType type = program.type;
  if (type == DataType::kFloat32) return each(float{}, [](V value) ORTOPS_INLINE_LAMBDA { return value; });
  if (type == DataType::kFloat16)
    return each(uint16_t{}, [](V value) ORTOPS_INLINE_LAMBDA { return NarrowLanes<Float16, float>(value); });
  if (type == DataType::kBFloat16)
    return each(uint16_t{}, [](V value) ORTOPS_INLINE_LAMBDA { return NarrowLanes<BFloat16, float>(value); });
  if (SizeOf(type) == 8) {
    HWY_ALIGN float held[kVectors * kLanes];
    for (int v = 0; v < kVectors; ++v) hn::Store(values[v], Tag<float>(), held + v * kLanes);
    return StoreWide(held, count, type, static_cast<int64_t*>(output) + at);
  }
  // From here on the values are the bits of integers, which wrap around.
  const Tag<float> d;
  if (program.saturates) {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) values[v] = hn::BitCast(d, RoundInRange(Clamped(values[v], program.range)));
  } else {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) values[v] = hn::BitCast(d, hn::ConvertInRangeTo(ints, values[v]));
  }
  const auto low_bits = [&](auto zero) ORTOPS_INLINE_LAMBDA {
    each(zero, [](V value) ORTOPS_INLINE_LAMBDA {
      return hn::TruncateTo(hn::Rebind<decltype(zero), Tag<float>>(), hn::BitCast(Tag<uint32_t>(), value));
    });
  };
  if (SizeOf(type) == 4) return each(float{}, [](V value) ORTOPS_INLINE_LAMBDA { return value; });
  if (SizeOf(type) == 2) return low_bits(uint16_t{});
  if constexpr (kVectors % 4 == 0) {
    HWY_UNROLL(2)
    for (int v = 0; v < kVectors; v += 4) {
      auto* to = static_cast<uint8_t*>(output) + at + v * kLanes;
      Prefetch(to, kStreamLeadBytes);
      hn::StoreU(LowBytes(values + v), Tag<uint8_t>(), to);
    }
  } else {
    low_bits(uint8_t{});
  }
}

// Returns where it stopped. A single vector takes all that is left.
template <int kVectors>
HWY_NOINLINE int64_t RunBlocks(const Program& given, int64_t channel, const float* from, int64_t at, int64_t count,
                               void* to) {
  constexpr int64_t kBlock = kVectors * kLanes;
  const Program program = given;
  const int64_t period = channel == kInterleaved ? program.period : 1;
  const int64_t advance = period > 1 ? kBlock % period : 0;
  for (int64_t phase = period > 1 ? at % period : 0; kVectors == 1 ? at < count : at + kBlock <= count; at += kBlock) {
    V values[kVectors];
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) values[v] = hn::LoadU(Tag<float>(), from + at + v * kLanes);
    for (int64_t i = 0; i < program.count; ++i) RunStep(program.steps[i], channel, phase, values);
    Store(program, values, to, at, std::min(kBlock, count - at));
    phase += advance - (phase + advance >= period ? period : 0);
  }
  return at;
}

}  // namespace

void RunSteps(const Program& program, int64_t channel, const float* from, int64_t count, void* to) {
  const int64_t done =
      count >= kStepVectors * kLanes ? RunBlocks<kStepVectors>(program, channel, from, 0, count, to) : 0;
  // A whole block that overlaps the last is faster than single vectors.
  if (done > 0 && count - done > 2 * kLanes && from != to) {
    RunBlocks<kStepVectors>(program, channel, from, count - kStepVectors * kLanes, count, to);
  } else if (done < count) {
    RunBlocks<1>(program, channel, from, done, count, to);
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

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
