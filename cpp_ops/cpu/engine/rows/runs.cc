// The pass along x that shrinks pixels of a few channels, straight from the input. Each lane loads the run that holds
// its pixel's taps, so the tables are small, the rows are read in order, and the sums come out as planes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/runs.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"
#include "cpp_ops/cpu/simd/gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Element `index` of the small integers that share each word.
template <class T>
HWY_INLINE Vec<float> IntegerOf(Vec<float> words, int index) {
  constexpr int kBits = 8 * sizeof(T);
  const Tag<int32_t> ints;
  const Tag<uint32_t> bits;
  const auto word = hn::BitCast(bits, words);
  if constexpr (std::is_signed_v<T>) {
    const auto top = hn::BitCast(ints, hn::ShiftLeftSame(word, 32 - kBits * (index + 1)));
    return hn::ConvertTo(Tag<float>(), hn::ShiftRight<32 - kBits>(top));
  }
  const auto low = index == 0 ? word : hn::ShiftRightSame(word, kBits * index);
  const bool is_top = kBits * (index + 1) == 32;
  return hn::ConvertTo(Tag<float>(), hn::BitCast(ints, is_top ? low : hn::And(low, hn::Set(bits, (1U << kBits) - 1))));
}

// The weights keep the largest float finite only where each product is rounded.
template <class T, class V>
HWY_INLINE V AddTerm(V value, V weight, V sum) {
  return std::is_integral_v<T> ? hn::MulAdd(value, weight, sum) : hn::Add(hn::Mul(value, weight), sum);
}

// Adds the elements from kFirst on of each lane's run to the sums of their channels, 16 bytes at a time.
template <int kStride, int kTaps, int kFirst = 0, class T, class Real>
HWY_INLINE void SumRuns(const T* row, const int32_t* starts, const Real* weights, Vec<Real> (&sums)[kStride]) {
  constexpr int kCount = std::min<int>(kStride * kTaps - kFirst, 16 / sizeof(T));
  Vec<Real> values[kCount];
  if constexpr (std::is_integral_v<T>) {
    constexpr int kBytes = RunBytes(kCount * sizeof(T));
    constexpr int kPerWord = 4 / sizeof(T);
    Vec<float> words[kBytes / 4];
    GatherWords<kBytes>(row + kFirst, starts, words);
    HWY_UNROLL(16)
    for (int i = 0; i < kCount; ++i) values[i] = IntegerOf<T>(words[i / kPerWord], i % kPerWord);
  } else {
    GatherRuns<kCount>(row + kFirst, starts, values);
  }
  HWY_UNROLL(16)
  for (int i = kFirst; i < kFirst + kCount; ++i) {
    const Vec<Real> weight = hn::Load(Tag<Real>(), weights + i / kStride * kLanesOf<Real>);
    const Vec<Real> value = values[i - kFirst];
    sums[i % kStride] = i < kStride ? hn::Mul(value, weight) : AddTerm<T>(value, weight, sums[i % kStride]);
  }
  if constexpr (kFirst + kCount < kStride * kTaps) SumRuns<kStride, kTaps, kFirst + kCount>(row, starts, weights, sums);
}

// Resizes one row of the input, and adds it with its weight to a plane for each of its channels. The first row of a sum
// finds nothing there.
template <int kStride, int kTaps, class T, class Real>
HWY_NOINLINE void AddRow(const T* row, Real weight, bool is_first, int64_t ahead, const PixelRuns<Real>& runs,
                         Real* HWY_RESTRICT planes) {
  constexpr int64_t kStep = kLanesOf<Real>;
  const Tag<Real> d;
  const Vec<Real> factor = hn::Set(d, weight);
  const Real* weights = runs.weights;
  const int64_t pitch = runs.pitch;
  const int64_t bytes = ahead != 0 ? runs.prefetched : 0;
  const int32_t* end = runs.starts + runs.pixels;
  for (const int32_t* starts = runs.starts; starts < end; starts += kStep, weights += kTaps * kStep, planes += kStep) {
    for (int64_t at = 0; at < bytes; at += 2 * kCacheLine) {
      Prefetch(row + *starts, ahead + at);
      Prefetch(row + *starts, ahead + at + kCacheLine);
    }
    Vec<Real> sums[kStride];
    SumRuns<kStride, kTaps>(row, starts, weights, sums);
    if (is_first) {
      for (int c = 0; c < kStride; ++c) hn::Store(hn::Mul(sums[c], factor), d, planes + c * pitch);
    } else {
      for (int c = 0; c < kStride; ++c)
        hn::Store(AddTerm<T>(sums[c], factor, hn::Load(d, planes + c * pitch)), d, planes + c * pitch);
    }
  }
}

template <class T, class Real>
HWY_NOINLINE void MakeEdges(const T* from, const RowTaps<Real>& row, const PixelRuns<Real>& runs, Real* planes) {
  for (const int64_t* edge = runs.edges; edge != runs.edges + runs.edge_count; ++edge) {
    const int64_t x = runs.first_output + *edge;
    for (const int64_t* channel = runs.channels; channel != runs.channels + runs.depth; ++channel) {
      Real total = -0.0F;
      for (int64_t m = 0; m < row.Count(0); ++m) {
        const int64_t origin = row.offsets[m] + *channel - runs.first_input * runs.stride;
        Real sum = -0.0F;
        for (int64_t k = 0; k < runs.x.most; ++k)
          sum += static_cast<Real>(from[origin + runs.x.Tap(x, k) * runs.stride]) * runs.x.Weight(x, k);
        total += sum * row.weights[m];
      }
      planes[*channel * runs.pitch + *edge] = total;
    }
  }
}

template <class T, class Real>
void GatherRows(const TappedCall<Real>& call, const PixelRuns<Real>& runs, Real* spare) {
  using Add = void (*)(const T*, Real, bool, int64_t, const PixelRuns<Real>&, Real*);
  constexpr Add kAdders[2][4] = {{AddRow<1, 2>, AddRow<2, 2>, AddRow<3, 2>, AddRow<4, 2>},
                                 {AddRow<1, 4>, AddRow<2, 4>, AddRow<3, 4>, AddRow<4, 4>}};
  const Add add = kAdders[runs.taps / 4][runs.stride - 1];
  const auto* from = static_cast<const T*>(call.from);
  const RowTaps<Real> rows = *call.rows;
  int64_t ahead = 0;
  for (int64_t row = 0; row < rows.rows; ++row) {
    const int64_t* offsets = rows.offsets + row * rows.most;
    if (row + 1 < rows.rows) ahead = (offsets[rows.most] - offsets[0]) * int64_t{sizeof(T)};
    Real* to = call.to + rows.targets[row];
    Real* planes = spare != nullptr ? spare : to;
    for (int64_t k = 0; k < rows.Count(row); ++k)
      add(from + offsets[k], rows.weights[row * rows.most + k], k == 0, ahead, runs, planes);
    if (runs.edge_count > 0) MakeEdges(from, rows.Part(row, 1), runs, planes);
    if (spare == nullptr) continue;
    const Real* picked[4];
    for (int64_t c = 0; c < 4; ++c) picked[c] = planes + runs.channels[std::min(c, runs.depth - 1)] * runs.pitch;
    for (int64_t i = 0, end = runs.pixels, depth = runs.depth; i < end; i += kLanesOf<Real>) {
      const auto plane = [&](int64_t c) ORTOPS_INLINE_LAMBDA { return hn::Load(Tag<Real>(), picked[c] + i); };
      StoreFewChannels(plane, depth, to + i * depth);
    }
  }
}

}  // namespace

template <class Real>
void GatherPixels([[maybe_unused]] const TappedCall<Real>& call, [[maybe_unused]] const PixelRuns<Real>& runs,
                  [[maybe_unused]] Real* spare) {
  if constexpr (kShuffles) {
    VisitSource<Real>(call.type, [&](auto zero) HWY_ATTR {
      using T = decltype(zero);
      if constexpr (!std::is_class_v<T> && !std::is_same_v<T, int32_t>) GatherRows<T>(call, runs, spare);
    });
  }
}

template void GatherPixels(const TappedCall<float>&, const PixelRuns<float>&, float*);
template void GatherPixels(const TappedCall<double>&, const PixelRuns<double>&, double*);

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
