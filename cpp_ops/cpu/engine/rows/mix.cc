// Weighted sums of whole rows or pixels. No product is fused with its sum, because ONNX Runtime's are not.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/mix.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class Real>
HWY_INLINE Vec<Real> Finished(Vec<Real> sum, bool mixes, const MixCall<Real>& call) {
  if constexpr (std::is_integral_v<Real>) {
    if (mixes) sum = RoundToByte(sum, call.is_signed);
    if (call.to_float) return hn::BitCast(Tag<Real>(), hn::ConvertTo(Tag<float>(), sum));
  }
  return sum;
}

// Any numbers of taps, for one outer row and some inner ones. It never reads past the end.
template <bool kOneVector, class T, class Real>
HWY_NOINLINE void MixAny(const MixCall<Real>& given, int64_t outer_row, int64_t first_row, int64_t end_row) {
  constexpr int64_t kStep = kLanesOf<Real>;
  const Tag<Real> d;
  const MixCall<Real> call = given;
  const RowTaps<Real> outer = call.outer->Part(outer_row, 1);
  const RowTaps<Real> inner = *call.inner;
  const int64_t length = call.length;
  const int64_t outer_taps = outer.Count(0);
  const bool mixes = outer.mixes || inner.mixes;
  const auto* from = static_cast<const T*>(call.from);
  const int64_t furthest = static_cast<const T*>(call.end) - from - outer.offsets[outer_taps - 1] - kStep;
  Real* first_to = call.to + TargetOf(*call.outer, call.outer_pitch, outer_row);
  int64_t ahead = 0;
  for (int64_t row = first_row; row < end_row; ++row) {
    const int64_t* offsets = inner.offsets + row * inner.most;
    const Real* weights = inner.weights + row * inner.most;
    const int64_t taps = inner.Count(row);
    Real* to = first_to + TargetOf(inner, call.inner_pitch, row);
    LookAhead(inner, row, call.lead, ahead);
    // Several vectors share each weight, and hide the latency of their sums.
    const auto sum = [&](auto vectors, int64_t i, const auto& load) ORTOPS_INLINE_LAMBDA {
      constexpr int kVectors = decltype(vectors)::value;
      Vec<Real> sums[kVectors];
      for (int v = 0; v < kVectors; ++v) sums[v] = hn::Neg(hn::Zero(d));
      for (int64_t m = 0; m < outer_taps; ++m) {
        const T* first = from + outer.offsets[m] + i;
        for (int64_t k = 0; k < taps; ++k) {
          const Vec<Real> weight = hn::Set(d, outer.mixes ? weights[k] * outer.weights[m] : weights[k]);
          for (int v = 0; v < kVectors && ahead != 0; v += kCacheLine / (kStep * sizeof(T))) {
            Prefetch(first + offsets[k], (ahead + v * kStep) * int64_t{sizeof(T)});
          }
          for (int v = 0; v < kVectors; ++v)
            sums[v] = hn::Add(sums[v], hn::Mul(load(first + offsets[k] + v * kStep), weight));
        }
      }
      for (int v = 0; v < kVectors; ++v) hn::StoreU(Finished(sums[v], mixes, call), d, to + i + v * kStep);
    };
    const auto whole = [](const T* tap) ORTOPS_INLINE_LAMBDA { return LoadAs<Real>(tap); };
    const std::integral_constant<int, 1> one;
    if constexpr (kOneVector) {
      if (HWY_LIKELY(offsets[taps - 1] <= furthest)) {
        sum(one, 0, whole);
      } else {
        sum(one, 0, [&](const T* tap) ORTOPS_INLINE_LAMBDA { return LoadAs<Real>(tap, length); });
      }
    } else {
      int64_t i = 0;
      for (; i + 4 * kStep <= length; i += 4 * kStep) sum(std::integral_constant<int, 4>(), i, whole);
      for (; i < length; i += kStep) sum(one, std::min(i, length - kStep), whole);
    }
  }
}

enum class Runs : uint8_t { kOneVector, kCached, kPrefetched, kStreamed };

// Stores make(i) at each i. The last vector overlaps the one before.
template <Runs kRuns, class Real, class Make>
HWY_INLINE void StoreRun(int64_t length, Real* to, const Make& make) {
  constexpr int64_t kStep = kLanesOf<Real>;
  const Tag<Real> d;
  const int64_t last = length - kStep;
  if constexpr (kRuns == Runs::kOneVector) {
    hn::StoreU(make(0), d, to);
  } else if constexpr (kRuns == Runs::kStreamed) {
    // A line that is streamed must get no other store.
    auto i = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % (kStep * sizeof(Real)) / sizeof(Real));
    if (i > 0) StoreFirst(make(0), d, to, i);
    for (; i <= last; i += kStep) hn::Stream(make(i), d, to + i);
    if (i < length) StoreFirst(hn::SlideDownLanes(d, make(last), i - last), d, to + i, length - i);
  } else {
    int64_t i = 0;
    do {
      if (kRuns == Runs::kCached) Prefetch(to + i, kStreamLeadBytes);
      hn::StoreU(make(i), d, to + i);
    } while ((i += kStep) < last);
    if (kRuns == Runs::kCached) Prefetch(to + last, kStreamLeadBytes);
    hn::StoreU(make(last), d, to + last);
  }
}

// With so few taps, their weights stay in registers.
template <int kOuter, int kInner, Runs kRuns, class T, class Real>
HWY_NOINLINE void MixFew(const MixCall<Real>& call) {
  constexpr int kTaps = kOuter * kInner;
  const Tag<Real> d;
  const RowTaps<Real> inner = *call.inner;
  const int64_t length = call.length;
  const int64_t pitch = call.inner_pitch;
  const int64_t lead = call.lead;
  for (int64_t outer_row = 0; outer_row < call.outer->rows; ++outer_row) {
    const T* starts[kOuter];
    Vec<Real> factors[kOuter];
    for (int m = 0; m < kOuter; ++m) {
      starts[m] = static_cast<const T*>(call.from) + call.outer->offsets[outer_row * kOuter + m];
      factors[m] = hn::Set(d, call.outer->weights[outer_row * kOuter + m]);
    }
    Real* to = call.to + TargetOf(*call.outer, call.outer_pitch, outer_row);
    const int64_t furthest = static_cast<const T*>(call.end) - starts[kOuter - 1] - kLanesOf<Real>;
    int64_t ahead = call.ahead;
    for (int64_t row = 0; row < inner.rows; ++row) {
      const int64_t* offsets = inner.offsets + row * kInner;
      if (kRuns == Runs::kOneVector && HWY_UNLIKELY(offsets[kInner - 1] > furthest)) {
        MixAny<true, T>(call, outer_row, row, row + 1);
        continue;
      }
      if (kRuns == Runs::kPrefetched) LookAhead(inner, row, lead, ahead);
      const T* taps[kTaps];
      Vec<Real> weights[kTaps];
      for (int t = 0; t < kTaps; ++t) {
        taps[t] = starts[t / kInner] + offsets[t % kInner];
        weights[t] = kInner > 1 ? hn::Set(d, inner.weights[row * kInner + t % kInner]) : factors[t];
        if (kInner > 1 && kOuter > 1) weights[t] = hn::Mul(weights[t], factors[t / kInner]);
      }
      for (int t = 0; kRuns == Runs::kPrefetched && t < kTaps; ++t)  // the last vector may end in a further line
        Prefetch(taps[t] + length - 1, ahead * int64_t{sizeof(T)});
      StoreRun<kRuns>(length, to + TargetOf(inner, pitch, row), [&](int64_t i) ORTOPS_INLINE_LAMBDA {
        for (int t = 0; kRuns == Runs::kPrefetched && t < kTaps; ++t) Prefetch(taps[t] + i, ahead * int64_t{sizeof(T)});
        if constexpr (kTaps == 1) return Finished(LoadAs<Real>(taps[0] + i), false, call);
        Vec<Real> sum = hn::Mul(LoadAs<Real>(taps[0] + i), weights[0]);
        for (int t = 1; t < kTaps; ++t) sum = hn::Add(sum, hn::Mul(LoadAs<Real>(taps[t] + i), weights[t]));
        return sum;
      });
    }
  }
}

template <int kOuter, int kInner, class T, class Real>
void MixRuns(const MixCall<Real>& call) {
  if (call.length <= kLanesOf<Real>) return MixFew<kOuter, kInner, Runs::kOneVector, T>(call);
  if constexpr (std::is_same_v<T, Real> && !std::is_integral_v<Real>) {
    const int64_t shortest =
        call.length % kLanesOf<Real> == 0 ? 4 * kLanesOf<Real> : kShortestStreamedRun / int64_t{sizeof(Real)};
    if (call.streams && call.length >= shortest) return MixFew<kOuter, kInner, Runs::kStreamed, T>(call);
    if (call.lead == 0) return MixFew<kOuter, kInner, Runs::kCached, T>(call);
  }
  MixFew<kOuter, kInner, Runs::kPrefetched, T>(call);
}

template <class T, class Real>
void Mix(const MixCall<Real>& call) {
  // One tap with a weight counts as many.
  const auto taps_of = [](const RowTaps<Real>& x) {
    return x.counts != nullptr || x.mixes != (x.most > 1) ? 0 : x.most;
  };
  const int64_t outer = taps_of(*call.outer);
  const int64_t inner = taps_of(*call.inner);
  if (outer == 1 && inner == 1) return MixRuns<1, 1, T>(call);
  if constexpr (!std::is_integral_v<Real>) {
    if (outer == 1 && inner == 2) return MixRuns<1, 2, T>(call);
    if (outer == 1 && inner == 4) return MixRuns<1, 4, T>(call);
    if (outer == 2 && inner == 2) return MixRuns<2, 2, T>(call);
    if constexpr (std::is_same_v<T, Real>) {
      if (outer == 2 && inner == 1) return MixRuns<2, 1, T>(call);
    }
  }
  const auto mix = call.length <= kLanesOf<Real> ? MixAny<true, T, Real> : MixAny<false, T, Real>;
  for (int64_t row = 0; row < call.outer->rows; ++row) mix(call, row, 0, call.inner->rows);
}

}  // namespace

template <class Real>
void MixRows(const MixCall<Real>& call) {
  VisitSource<Real>(call.type, [&](auto zero) HWY_ATTR { Mix<decltype(zero)>(call); });
}

template void MixRows(const MixCall<float>&);
template void MixRows(const MixCall<double>&);
template void MixRows(const MixCall<int32_t>&);

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
