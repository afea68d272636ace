// The pass along x by a table of each element's taps. It goes down the rows, so that the table stays in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/look_up.cc"
#include <hwy/foreach_target.h>

#include <cstring>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"
#include "cpp_ops/cpu/simd/gather-inl.h"
#include "cpp_ops/cpu/simd/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// How a vector gets its taps: by shuffling the same vectors for all, or so many for each, by a load of all the taps of
// each lane, or one by one.
enum Reach : uint8_t { kSameVector, kOneVector, kSameTwoVectors, kTwoVectors, kFourVectors, kRuns, kGathered };

// Shuffling more costs what gathering does.
constexpr int kMostVectors = !kShuffles ? 1 : kLanes == 16 ? 4 : 2;

// Calls use(read) once. read(row, values) then gives each tap of one vector of elements.
template <int kTaps, class Real, class Use>
HWY_INLINE void WithReader(const ElementTaps<Real>& taps, int64_t vector, const Use& use, bool may_overread = true) {
  const int32_t* indices = taps.indices + vector * kLanesOf<Real>;
  const uint8_t reach = may_overread ? taps.reaches[vector] : uint8_t{kGathered};
  if constexpr (std::is_same_v<Real, float>) {
    const auto shuffle = [&](auto vectors, bool are_same) ORTOPS_INLINE_LAMBDA {
      const Tag<int32_t> ints;
      constexpr int kVectors = decltype(vectors)::value;
      int64_t bases[kTaps];
      Vec<int32_t> places[kTaps];
      for (int k = 0; k < kTaps; ++k) {
        const int32_t* base = taps.bases + vector * kTaps + (are_same ? 0 : k);
        bases[k] = *base;
        places[k] = hn::Sub(hn::Load(ints, indices + k * taps.stride), hn::Set(ints, *base));
      }
      use([&](const float* row, Vec<float>* values) ORTOPS_INLINE_LAMBDA {
        for (int k = 0; k < kTaps; ++k) values[k] = Shuffle<kVectors>(row + bases[k], places[k]);
      });
    };
    const std::integral_constant<int, 1> one;
    const std::integral_constant<int, 2> two;
    if (kTaps > 1 && reach == kSameVector) return shuffle(one, true);
    if (reach <= kOneVector) return shuffle(one, false);
    if (kMostVectors >= 2 && kTaps > 1 && reach == kSameTwoVectors) return shuffle(two, true);
    if (kMostVectors >= 2 && reach <= kTwoVectors) return shuffle(two, false);
    if (kMostVectors >= 4 && reach == kFourVectors) return shuffle(std::integral_constant<int, 4>(), false);
  }
  if constexpr (kTaps % 2 == 0) {
    if (reach == kRuns) {
      return use([&](const Real* row, Vec<Real>* values)
                     ORTOPS_INLINE_LAMBDA { GatherRuns<kTaps>(row, indices, values); });
    }
  }
  use([&](const Real* row, Vec<Real>* values) ORTOPS_INLINE_LAMBDA {
    for (int k = 0; k < kTaps; ++k) GatherRuns<1>(row, indices + k * taps.stride, values + k);
  });
}

// No taps stands for one that is copied.
template <int kMixed, class Real>
HWY_NOINLINE void LookUpTaps(const AlongCall<Real>& given, const ElementTaps<Real>& table) {
  const AlongCall<Real> call = given;
  constexpr int kTaps = std::max(kMixed, 1);
  const Tag<Real> d;
  const ElementTaps<Real> taps = table;
  const int64_t pitch = call.pitch;
  const int64_t* targets = call.targets;
  const int64_t* end = targets + call.rows;
  for (int64_t i = 0; i < taps.length; i += kLanesOf<Real>) {
    Vec<Real> weights[kTaps];
    for (int k = 0; k < kMixed; ++k) weights[k] = hn::Load(d, taps.weights + k * taps.stride + i);
    WithReader<kTaps>(taps, i / kLanesOf<Real>, [&](const auto& read) ORTOPS_INLINE_LAMBDA {
      const auto* row = static_cast<const Real*>(call.from);
      Real* to = call.to + i;
      const int64_t ahead = (call.lead + taps.indices[i]) * int64_t{sizeof(Real)};
      for (const int64_t* target = targets; target != end; ++target, row += pitch) {
        Vec<Real> values[kTaps];
        Prefetch(row, ahead);
        read(row, values);
        Vec<Real> sum = kMixed > 0 ? hn::Mul(values[0], weights[0]) : values[0];
        for (int k = 1; k < kTaps; ++k) sum = hn::Add(sum, hn::Mul(values[k], weights[k]));
        hn::Store(sum, d, to + *target);
      }
    });
  }
}

// Goes along the rows instead, from the input to the output. Memory then never waits for a pass over a buffer.
template <int kRowTaps>
HWY_NOINLINE void MixAndLookUpRows(const MixCall<float>& given, const ElementTaps<float>& table) {
  const Tag<float> d;
  const MixCall<float> call = given;
  const ElementTaps<float> taps = table;
  const RowTaps<float> rows = *call.inner;
  const float* origin = static_cast<const float*>(call.from) + call.outer->offsets[0];
  const int64_t furthest = static_cast<const float*>(call.end) - origin - call.length - kMostVectors * kLanes;
  int64_t ahead = call.ahead;
  for (int64_t row = 0; row < rows.rows; ++row) {
    LookAhead(rows, row, call.lead, ahead);
    const float* from[kRowTaps];
    Vec<float> factors[kRowTaps];
    for (int m = 0; m < kRowTaps; ++m) {
      from[m] = origin + rows.offsets[row * kRowTaps + m];
      factors[m] = hn::Set(d, rows.weights[row * kRowTaps + m]);
    }
    const bool has_room = from[kRowTaps - 1] - origin <= furthest;
    float* to = call.to + TargetOf(*call.outer, call.outer_pitch, 0) + TargetOf(rows, call.inner_pitch, row);
    for (int64_t i = 0; i < taps.length; i += kLanes) {
      Vec<float> sums[2];
      const auto mix = [&](const auto& read) ORTOPS_INLINE_LAMBDA {
        for (int m = 0; m < kRowTaps; ++m) {
          for (int64_t at = 0; at < 2 * kLanes; at += kCacheLine / 4)
            Prefetch(from[m] + taps.indices[i], 4 * (ahead + at));
          Vec<float> values[2];
          read(from[m], values);
          for (int k = 0; k < 2; ++k) {
            const Vec<float> term = hn::Mul(values[k], factors[m]);
            sums[k] = m == 0 ? term : hn::Add(sums[k], term);
          }
        }
      };
      WithReader<2>(taps, i / kLanes, mix, has_room);
      const Vec<float> sum = hn::Add(hn::Mul(sums[0], hn::Load(d, taps.weights + i)),
                                     hn::Mul(sums[1], hn::Load(d, taps.weights + taps.stride + i)));
      Prefetch(to + i, kOutputLeadBytes / 2);
      i + kLanes <= taps.length ? hn::StoreU(sum, d, to + i) : StoreFirst(sum, d, to + i, taps.length - i);
    }
  }
}

// kRowTaps is 0 for any number, with the weights of a third axis. The last vector goes first, since it spills.
template <int kTaps, int kRowTaps>
HWY_NOINLINE void SumCorners(const TappedCall<float>& call, const ElementTaps<float>& table) {
  const Tag<float> d;
  const ElementTaps<float> taps = table;
  const RowTaps<float> rows = *call.rows;
  const int64_t row_taps = kRowTaps > 0 ? kRowTaps : rows.most;
  const auto* from = static_cast<const float*>(call.from);
  for (int64_t i = taps.stride - kLanes; i >= 0; i -= kLanes) {
    Vec<float> weights[kTaps];
    for (int k = 0; k < kTaps; ++k) weights[k] = hn::Load(d, taps.weights + k * taps.stride + i);
    WithReader<kTaps>(taps, i / kLanes, [&](const auto& read) ORTOPS_INLINE_LAMBDA {
      float* to = call.to + i;
      // Where y grows, neighbouring outputs have the same two rows.
      Vec<float> held[2][kTaps] = {};
      int64_t held_at[] = {INT64_MIN, INT64_MIN};
      for (int64_t at = 0; at < rows.rows * row_taps; to += taps.length) {
        if (kRowTaps == 2 && (rows.offsets[at] != held_at[0] || rows.offsets[at + 1] != held_at[1])) {
          for (int m = 0; m < 2; ++m) read(from + (held_at[m] = rows.offsets[at + m]), held[m]);
        }
        Vec<float> sum = hn::Neg(hn::Zero(d));
        for (int64_t m = 0; m < row_taps; ++m, ++at) {
          Vec<float>* values = held[kRowTaps == 2 ? m : 0];
          if (kRowTaps == 0) read(from + rows.offsets[at], values);
          for (int k = 0; k < kTaps; ++k) {
            Vec<float> weight = hn::Mul(weights[k], hn::Set(d, rows.weights[at]));
            if (kRowTaps == 0) weight = hn::Mul(weight, hn::Set(d, rows.outer_weights[at]));
            sum = kRowTaps > 0 && m + k == 0 ? hn::Mul(weight, values[k]) : hn::Add(sum, hn::Mul(weight, values[k]));
          }
        }
        hn::StoreU(sum, d, to);
      }
    });
  }
}

template <class Real, class T>
HWY_INLINE Real ScalarAs(T value) {
  if constexpr (std::is_class_v<T>) {
    // Vectors have an instruction for it.
    Stored<T> bits;
    std::memcpy(&bits, &value, sizeof(bits));
    return hn::GetLane(Converted<Real, T>(hn::Set(StoredTag<T, Real>(), bits)));
  } else {
    return static_cast<Real>(value);
  }
}

// Taps that are neighbours share a load.
template <int kTaps, class Real>
HWY_INLINE Vec<Real> FetchVector(const Real* row, const ElementTaps<Real>& taps, int64_t i) {
  const Tag<Real> d;
  const hn::Rebind<int32_t, Tag<Real>> ints;
  Vec<Real> sum = hn::Neg(hn::Zero(d));
  for (int64_t k = 0, at = i; k < kTaps; k += 2, at += 2 * taps.stride) {
    const int32_t* indices = taps.indices + at;
    Vec<Real> pair[2];
    if (hn::AllTrue(
            ints, hn::Eq(hn::Sub(hn::Load(ints, indices + taps.stride), hn::Load(ints, indices)), hn::Set(ints, 1)))) {
      GatherRuns<2>(row, indices, pair);
    } else {
      for (int m = 0; m < 2; ++m) GatherRuns<1>(row, indices + m * taps.stride, pair + m);
    }
    for (int m = 0; m < 2; ++m) sum = hn::Add(sum, hn::Mul(pair[m], hn::Load(d, taps.weights + at + m * taps.stride)));
  }
  return sum;
}

// kMixed is 0 for one tap that is copied, and negative for any number.
template <int kMixed, class T, class Real>
HWY_NOINLINE void FetchTaps(const AlongCall<Real>& given, const ElementTaps<Real>& table) {
  const AlongCall<Real> call = given;
  const ElementTaps<Real> taps = table;
  const int64_t count = kMixed < 0 ? taps.taps : kMixed;
  for (int64_t row = 0; row < call.rows; ++row) {
    const T* source = static_cast<const T*>(call.from) + call.offsets[row];
    Real* HWY_RESTRICT to = call.to + call.targets[row];
    int64_t i = 0;
    if constexpr (kMixed > 0 && std::is_same_v<T, Real>) {
      // The loads of a few vectors are too few to keep the memory busy.
      const int64_t ahead = row + 1 < call.rows ? call.offsets[row + 1] - call.offsets[row] : 0;
      for (; 4 * (taps.length - i) >= 3 * kLanesOf<Real>; i += kLanesOf<Real>) {
        for (int64_t k = 0; k < kLanesOf<Real>; k += 4)
          Prefetch(source + taps.indices[i + k], ahead * int64_t{sizeof(T)});
        hn::Store(FetchVector<kMixed>(source, taps, i), Tag<Real>(), to + i);
      }
    }
    HWY_UNROLL(1)
    for (; i < taps.length; ++i) {
      Real sum = ScalarAs<Real>(source[taps.indices[i]]);
      if (kMixed != 0) sum *= taps.weights[i];
      for (int64_t k = 1; k < count; ++k) {
        sum += ScalarAs<Real>(source[taps.indices[k * taps.stride + i]]) * taps.weights[k * taps.stride + i];
      }
      to[i] = sum;
    }
  }
}

// Eight corners have the weights of a third axis. Both numbers are 0 for any taps.
template <int kTaps, int kRowTaps, class T>
HWY_NOINLINE void FetchCornersOf(const TappedCall<float>& call, const ElementTaps<float>& table) {
  const ElementTaps<float> taps = table;
  const RowTaps<float> rows = *call.rows;
  const int64_t count = kTaps > 0 ? kTaps : taps.taps;
  const int64_t row_taps = kRowTaps > 0 ? kRowTaps : rows.most;
  const auto* from = static_cast<const T*>(call.from);
  float* HWY_RESTRICT to = call.to;
  for (int64_t first = 0; first < rows.rows * row_taps; first += row_taps) {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < taps.length; ++i) {
      float sum = -0.0F;
      for (int64_t m = 0; m < row_taps; ++m) {
        const int64_t at = first + m;
        for (int64_t k = 0; k < count; ++k) {
          const float weight = taps.weights[k * taps.stride + i] * rows.weights[at] *
                               (kTaps * kRowTaps == 4 ? 1 : rows.outer_weights[at]);
          sum += weight * ScalarAs<float>(from[rows.offsets[at] + taps.indices[k * taps.stride + i]]);
        }
      }
      *to++ = sum;
    }
  }
}

}  // namespace

void MixAndLookUp(const MixCall<float>& call, const ElementTaps<float>& taps) {
  const int64_t most = call.inner->most;
  (most == 1 ? MixAndLookUpRows<1> : most == 2 ? MixAndLookUpRows<2> : MixAndLookUpRows<4>)(call, taps);
}

void LookUpCorners(const TappedCall<float>& call, const ElementTaps<float>& taps) {
  if (taps.taps == 4) return SumCorners<4, 0>(call, taps);
  call.rows->most == 2 ? SumCorners<2, 2>(call, taps) : SumCorners<2, 0>(call, taps);
}

void FetchCorners(const TappedCall<float>& call, const ElementTaps<float>& taps) {
  VisitSource<float>(call.type, [&](auto zero) HWY_ATTR {
    using T = decltype(zero);
    const int64_t most = call.rows->most;
    if (taps.taps == 2 && most == 2) return FetchCornersOf<2, 2, T>(call, taps);
    if (taps.taps == 2 && most == 4) return FetchCornersOf<2, 4, T>(call, taps);
    (taps.taps == 4 && most == 2 ? FetchCornersOf<4, 2, T> : FetchCornersOf<0, 0, T>)(call, taps);
  });
}

template <class Real>
void Classify(ElementTaps<Real>& taps) {
  constexpr int64_t kStep = kLanesOf<Real>;
  const hn::Rebind<int32_t, Tag<Real>> ints;
  for (int64_t i = 0, vector = 0; i < taps.length; i += kStep, ++vector) {
    const auto firsts = hn::Load(ints, taps.indices + i);
    auto places = hn::Zero(ints);
    auto from_first = hn::Zero(ints);
    bool runs = taps.taps % 2 == 0;
    for (int64_t k = 0; k < taps.taps; ++k) {
      const auto indices = hn::Load(ints, taps.indices + k * taps.stride + i);
      const auto base = hn::MinOfLanes(ints, indices);
      taps.bases[vector * taps.taps + k] = hn::GetLane(base);
      places = hn::Max(places, hn::Sub(indices, base));
      const auto beyond = hn::Sub(indices, hn::Set(ints, taps.bases[vector * taps.taps]));
      from_first = hn::Max(from_first, hn::IfNegativeThenElse(beyond, hn::Set(ints, 2 * kStep), beyond));
      runs = runs && hn::AllTrue(ints, hn::Eq(indices, hn::Add(firsts, hn::Set(ints, static_cast<int32_t>(k)))));
    }
    const int64_t vectors = sizeof(Real) == 4 ? hn::ReduceMax(ints, places) / kStep + 1 : INT64_MAX;
    const bool are_same = hn::ReduceMax(ints, from_first) / kStep < vectors;
    const Reach in_one = are_same ? kSameVector : kOneVector;
    const Reach in_two = are_same ? kSameTwoVectors : kTwoVectors;
    const Reach shuffled = vectors == 1 ? in_one : vectors == 2 ? in_two : kFourVectors;
    taps.reaches[vector] = vectors <= kMostVectors ? shuffled : runs ? kRuns : kGathered;
  }
}

template <class Real>
void LookUp(const AlongCall<Real>& call, const ElementTaps<Real>& taps) {
  if constexpr (std::is_integral_v<Real>) {  // which it only copies
    const AlongCall<float> bits{
        call.from, call.type, nullptr, call.pitch, call.rows, reinterpret_cast<float*>(call.to), call.targets};
    LookUpTaps<0, float>(bits, {taps.length, taps.stride, 1, taps.indices, nullptr, taps.bases, taps.reaches});
  } else {
    if (taps.weights == nullptr) return LookUpTaps<0>(call, taps);
    if (taps.taps == 1) return LookUpTaps<1>(call, taps);
    if (taps.taps == 2) return LookUpTaps<2>(call, taps);
    taps.taps == 3 ? LookUpTaps<3>(call, taps) : LookUpTaps<4>(call, taps);
  }
}

template <class Real>
void Fetch(const AlongCall<Real>& call, const ElementTaps<Real>& taps) {
  VisitSource<Real>(call.type, [&](auto zero) HWY_ATTR {
    using T = decltype(zero);
    if constexpr (!std::is_integral_v<Real>) {
      if (taps.weights != nullptr && taps.taps == 2) return FetchTaps<2, T>(call, taps);
      if (taps.weights != nullptr && taps.taps == 4) return FetchTaps<4, T>(call, taps);
      if (taps.weights != nullptr) return FetchTaps<-1, T>(call, taps);
    }
    FetchTaps<0, T>(call, taps);
  });
}

template void Classify(ElementTaps<float>&);
template void Classify(ElementTaps<double>&);
template void Classify(ElementTaps<int32_t>&);
template void LookUp(const AlongCall<float>&, const ElementTaps<float>&);
template void LookUp(const AlongCall<double>&, const ElementTaps<double>&);
template void LookUp(const AlongCall<int32_t>&, const ElementTaps<int32_t>&);
template void Fetch(const AlongCall<float>&, const ElementTaps<float>&);
template void Fetch(const AlongCall<double>&, const ElementTaps<double>&);
template void Fetch(const AlongCall<int32_t>&, const ElementTaps<int32_t>&);

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
