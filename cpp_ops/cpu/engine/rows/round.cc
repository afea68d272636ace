// The last pass of an image of small integers: it mixes rows and rounds them, and the packs saturate.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/round.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// A row fills at least one vector of T, and its last overlaps the one before.
template <int kTaps, class T>
HWY_NOINLINE void RoundRows(const MixCall<float>& call, T* output) {
  constexpr int kVectors = 4 / sizeof(T);
  const Tag<float> d;
  const Tag<int32_t> ints;
  const RowTaps<float> inner = *call.inner;
  const int64_t last = call.length - kLanesOf<T>;
  for (int64_t outer = 0; outer < call.outer->rows; ++outer) {
    for (int64_t row = 0; row < inner.rows; ++row) {
      const float* rows[kTaps];
      Vec<float> weights[kTaps];
      for (int k = 0; k < kTaps; ++k) {
        rows[k] = static_cast<const float*>(call.from) + call.outer->offsets[outer] + inner.offsets[row * kTaps + k];
        weights[k] = hn::Set(d, inner.weights[row * kTaps + k]);
      }
      T* to = output + call.outer->targets[outer] + inner.targets[row];
      const int64_t ahead = row + 1 < inner.rows ? inner.targets[row + 1] - inner.targets[row] : 0;
      const auto put = [&](int64_t at) ORTOPS_INLINE_LAMBDA {
        Vec<float> whole[kVectors];
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          Vec<float> sum = hn::LoadU(d, rows[0] + at + v * kLanes);
          if (kTaps > 1) sum = hn::Mul(sum, weights[0]);
          for (int k = 1; k < kTaps; ++k) sum = hn::MulAdd(hn::LoadU(d, rows[k] + at + v * kLanes), weights[k], sum);
          whole[v] = hn::BitCast(d, RoundInRange(sum));
        }
        Prefetch(to + at, ahead * int64_t{sizeof(T)});
        if constexpr (kVectors == 4) {
          hn::StoreU(PackBytes<T>(whole), Tag<T>(), to + at);
        } else {
          hn::StoreU(hn::OrderedDemote2To(Tag<T>(), hn::BitCast(ints, whole[0]), hn::BitCast(ints, whole[1])), Tag<T>(),
                     to + at);
        }
      };
      for (int64_t at = 0; at < last; at += kLanesOf<T>) put(at);
      put(last);
    }
  }
}

template <class T>
void RoundRowsOf(const MixCall<float>& call, void* to) {
  const int64_t taps = call.inner->most;
  (taps == 1 ? RoundRows<1, T> : taps == 2 ? RoundRows<2, T> : RoundRows<4, T>)(call, static_cast<T*>(to));
}

}  // namespace

void MixAndRound(DataType type, const MixCall<float>& call, void* to) {
  if (type == DataType::kUint8) return RoundRowsOf<uint8_t>(call, to);
  type == DataType::kUint16 ? RoundRowsOf<uint16_t>(call, to) : RoundRowsOf<int16_t>(call, to);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
