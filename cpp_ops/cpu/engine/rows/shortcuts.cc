// The commonest endings, which make masks and images of small integers. The loop over any steps takes twice as many
// instructions for them.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/shortcuts.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Gives the bits of an int32, which the packs then saturate.
template <Shortcut kShortcut>
HWY_INLINE Vec<float> Ended(Vec<float> value, Vec<float> threshold) {
  const Tag<float> d;
  const Tag<int32_t> ints;
  if constexpr (kShortcut == Shortcut::kAbove) return hn::VecFromMask(d, hn::Gt(value, threshold));
  if constexpr (kShortcut == Shortcut::kFrom) return hn::VecFromMask(d, hn::Ge(value, threshold));
  if constexpr (kShortcut == Shortcut::kRound) return hn::BitCast(d, RoundInRange(value));
  return hn::BitCast(d, hn::And(hn::ConvertInRangeTo(ints, value), hn::Set(ints, 0xFF)));
}

// The row fills at least one vector of T, and its last overlaps the one before.
template <Shortcut kShortcut, class T, int kTaps>
HWY_NOINLINE void EndRow(const Program& program, const Source& source, int64_t count, T* to) {
  constexpr int kVectors = 4 / sizeof(T);
  const Tag<float> d;
  const Tag<int32_t> ints;
  const Vec<float> threshold = hn::Set(d, program.threshold);
  const float* rows[kTaps];
  Vec<float> weights[kTaps];
  for (int k = 0; k < kTaps; ++k) {
    rows[k] = source.rows[k];
    weights[k] = hn::Mul(hn::Set(d, source.taps > 0 ? source.weights[k] : 1), hn::Set(d, program.gain));
  }
  const auto make = [&](int64_t at) ORTOPS_INLINE_LAMBDA {
    Vec<float> whole[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      Vec<float> sum = hn::Mul(hn::LoadU(d, rows[0] + at + v * kLanes), weights[0]);
      for (int k = 1; k < kTaps; ++k) sum = hn::MulAdd(hn::LoadU(d, rows[k] + at + v * kLanes), weights[k], sum);
      whole[v] = Ended<kShortcut>(sum, threshold);
    }
    if constexpr (kVectors == 2) {
      return hn::OrderedDemote2To(Tag<T>(), hn::BitCast(ints, whole[0]), hn::BitCast(ints, whole[1]));
    } else if constexpr (kShortcut == Shortcut::kAbove || kShortcut == Shortcut::kFrom) {
      return hn::Neg(PackBytes<T>(whole));
    } else {
      return PackBytes<T>(whole);
    }
  };
  // A line that is streamed must get no other store.
  if (program.streams && (AddressOf(to) | count * int64_t{sizeof(T)}) % kCacheLine == 0) {
    for (int64_t at = 0; at < count; at += kLanesOf<T>) hn::Stream(make(at), Tag<T>(), to + at);
    return;
  }
  const int64_t last = count - kLanesOf<T>;
  for (int64_t at = 0; at < last; at += kLanesOf<T>) {
    Prefetch(to + at, 2 * kStreamLeadBytes);
    hn::StoreU(make(at), Tag<T>(), to + at);
  }
  hn::StoreU(make(last), Tag<T>(), to + last);
}

template <Shortcut kShortcut, class T>
bool EndRow(const Program& program, const Source& source, int64_t count, void* to) {
  const auto end = source.taps <= 1   ? EndRow<kShortcut, T, 1>
                   : source.taps == 2 ? EndRow<kShortcut, T, 2>
                                      : EndRow<kShortcut, T, 4>;
  if (count < kLanesOf<T> || source.taps == 3 || source.taps > 4) return false;
  end(program, source, count, static_cast<T*>(to));
  return true;
}

}  // namespace

bool TakeShortcut(const Program& program, const Source& source, int64_t count, void* to) {
  if (program.shortcut == Shortcut::kAbove) return EndRow<Shortcut::kAbove, int8_t>(program, source, count, to);
  if (program.shortcut == Shortcut::kFrom) return EndRow<Shortcut::kFrom, int8_t>(program, source, count, to);
  if (program.shortcut == Shortcut::kTruncate) {
    // It shows a sum's last bit, so none is made here.
    if (source.taps > 0 || count < kLanesOf<uint8_t>) return false;
    EndRow<Shortcut::kTruncate, uint8_t, 1>(program, source, count, static_cast<uint8_t*>(to));
    return true;
  }
  if (program.type == DataType::kUint8) return EndRow<Shortcut::kRound, uint8_t>(program, source, count, to);
  if (program.type == DataType::kUint16) return EndRow<Shortcut::kRound, uint16_t>(program, source, count, to);
  return EndRow<Shortcut::kRound, int16_t>(program, source, count, to);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
