// The matrix product of a convolution: weights, read where they lie, times a panel of taps. A lane is a point and each
// weight is broadcast, except in a panel of very few points, where the lanes run along the taps.
#if defined(ORTOPS_CPU_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PRODUCT_INL_H_
#undef ORTOPS_CPU_PRODUCT_INL_H_
#else
#define ORTOPS_CPU_PRODUCT_INL_H_
#endif

#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// The sums that fit the registers, beside a row of the panel and a weight.
inline constexpr int64_t kPanelVectors = 3;
inline constexpr int64_t kSumsInRegisters = kLanes == 16 || HWY_ARCH_ARM_A64 ? 24 : 12;
inline constexpr int64_t kMostProductRows = 8;

template <class Real>
struct Rows {
  Real* first;
  int64_t pitch;

  HWY_INLINE Real* operator[](int64_t row) const { return first + row * pitch; }
  HWY_INLINE Rows From(int64_t row) const { return {(*this)[row], pitch}; }
};

// to[r][p] = from[r][p] + the sum over k of weights[r][k] × taps[k][p]. With `bias`, bias[r] stands for `from`.
template <class Real>
struct Product {
  Rows<const Real> weights;
  Rows<const Real> taps;  // their rows and those of `from` are read in whole vectors
  int64_t depth, points;
  const Real* bias;
  Rows<Real> from, to;
  int64_t panels, panel_step;  // several are all full, and their taps lie so far apart

  HWY_INLINE Product From(int64_t row) const {
    Product rest = *this;
    rest.weights = weights.From(row);
    rest.from = from.From(row);
    rest.to = to.From(row);
    if (bias != nullptr) rest.bias += row;
    return rest;
  }
};

// Keeps the compiler from stepping a pointer for each vector, most of them on the stack.
template <class Real>
HWY_INLINE void Hide([[maybe_unused]] Real*& pointer) {
#if !HWY_COMPILER_MSVC  // where it is a store that all threads share
  hwy::PreventElision(pointer);
#endif
}

template <int64_t kRows, int64_t kVectors, class Real>
HWY_INLINE void MultiplyPanel(const Product<Real>& product) {
  constexpr int64_t kStep = kLanesOf<Real>;
  constexpr int64_t kBytes = sizeof(Real);
  const Tag<Real> d;
  Vec<Real> sums[kRows][kVectors];
  const auto each_sum = [&](const auto& visit) ORTOPS_INLINE_LAMBDA {
    HWY_UNROLL(8)
    for (int64_t r = 0; r < kRows; ++r) {
      HWY_UNROLL(3)
      for (int64_t v = 0; v < kVectors; ++v) visit(r, v * kStep, sums[r][v]);
    }
  };
  each_sum([&](int64_t r, int64_t p, Vec<Real>& sum) ORTOPS_INLINE_LAMBDA {
    // For the next panel. The processor sees that coming where it follows at once.
    if (kVectors == kPanelVectors && product.panels == 1) Prefetch(product.to[r], (p + kVectors * kStep) * kBytes);
    sum = product.bias != nullptr ? hn::Set(d, product.bias[r]) : hn::Zero(d);
  });
  // Each step fetches a piece of the next rows of weights.
  const int64_t row_bytes = product.weights.pitch * kBytes;
  const intptr_t next = AddressOf(product.weights[0]) + kRows * row_bytes;
  for (int64_t k = 0; k < product.depth; ++k) {
    PrefetchFar(next + (k & (kRows - 1)) * row_bytes + k * kBytes);
    Vec<Real> taps[kVectors];
    for (int64_t v = 0; v < kVectors; ++v) taps[v] = hn::LoadU(d, product.taps[k] + v * kStep);
    each_sum([&](int64_t r, int64_t p, Vec<Real>& sum)
                 ORTOPS_INLINE_LAMBDA { sum = hn::MulAdd(hn::Set(d, product.weights[r][k]), taps[p / kStep], sum); });
  }
  if (product.bias == nullptr) {  // short sums round less
    each_sum([&](int64_t r, int64_t p, Vec<Real>& sum)
                 ORTOPS_INLINE_LAMBDA { sum = hn::Add(sum, hn::Load(d, product.from[r] + p)); });
  }
  Real* to = product.to.first;
  HWY_UNROLL(8)
  for (int64_t r = 0; r < kRows; ++r) {
    if (r > 0) to += product.to.pitch;
    Hide(to);
    HWY_UNROLL(3)
    for (int64_t v = 0; v < kVectors; ++v)
      StoreNarrow(sums[r][v], to + v * kStep, v < kVectors - 1 ? kStep : product.points - v * kStep);
  }
}

template <int64_t kRows, int64_t kVectors, class Real>
HWY_NOINLINE void MultiplyPoints(const Product<Real>& whole, int64_t row) {
  Product<Real> product = whole.From(row);
  for (;;) {
    MultiplyPanel<kRows, kVectors>(product);
    if (kVectors < kPanelVectors || --product.panels == 0) return;
    product.taps.first += product.panel_step;
    product.from.first += kVectors * kLanesOf<Real>;
    product.to.first += kVectors * kLanesOf<Real>;
    Hide(product.from.first);
    Hide(product.to.first);
  }
}

// A vector holds several rows of the panel, so each weight is repeated for the points of its row.
template <int64_t kRows, class Real>
HWY_NOINLINE void MultiplyFewPoints(const Product<Real>& whole, int64_t row) {
  const Product<Real> product = whole.From(row);
  const Tag<Real> d;
  const hn::RebindToSigned<Tag<Real>> ints;
  const int64_t step = kLanesOf<Real> / product.points;
  const auto points = static_cast<Real>(product.points);
  const Vec<Real> row_of_lane = hn::Floor(hn::Div(hn::Iota(d, 0), hn::Set(d, points)));
  const Vec<Real> point_of_lane = hn::NegMulAdd(row_of_lane, hn::Set(d, points), hn::Iota(d, 0));
  const auto repeated = hn::IndicesFromVec(d, hn::ConvertInRangeTo(ints, row_of_lane));
  Vec<Real> sums[kRows];
  for (Vec<Real>& sum : sums) sum = hn::Zero(d);
  const auto add = [&](int64_t k, int64_t tap_count, int64_t weight_count) ORTOPS_INLINE_LAMBDA {
    const Vec<Real> taps = LoadWide(product.taps[k], tap_count);
    HWY_UNROLL(8)
    for (int64_t r = 0; r < kRows; ++r) {
      const Vec<Real> weights = LoadWide(product.weights[r] + k, weight_count);
      sums[r] = hn::MulAdd(hn::TableLookupLanes(weights, repeated), taps, sums[r]);
    }
  };
  int64_t k = 0;
  for (; k + kLanesOf<Real> <= product.depth; k += step) add(k, kLanesOf<Real>, kLanesOf<Real>);
  for (; k < product.depth; k += step) add(k, (product.depth - k) * product.points, product.depth - k);
  for (int64_t p = 0; p < product.points; ++p) {
    const auto is_own =
        hn::And(hn::FirstN(d, step * product.points), hn::Eq(point_of_lane, hn::Set(d, static_cast<Real>(p))));
    HWY_UNROLL(8)
    for (int64_t r = 0; r < kRows; ++r) {
      const Real before = product.bias != nullptr ? product.bias[r] : product.from[r][p];
      product.to[r][p] = hn::ReduceSum(d, hn::IfThenElseZero(is_own, sums[r])) + before;
    }
  }
}

// Takes kRows rows at a time, and what is left in halves. kVectors is 0 for few points.
template <int64_t kVectors, int64_t kRows = kVectors * kMostProductRows <= kSumsInRegisters ? kMostProductRows : 4,
          class Real>
HWY_INLINE void MultiplyRows(const Product<Real>& product, int64_t rows, int64_t row = 0) {
  for (; row + kRows <= rows; row += kRows) {
    if constexpr (kVectors == 0) {
      MultiplyFewPoints<kRows>(product, row);
    } else {
      MultiplyPoints<kRows, kVectors>(product, row);
    }
  }
  if constexpr (kRows > 1) MultiplyRows<kVectors, kRows / 2>(product, rows, row);
}

template <class Real>
HWY_INLINE void Multiply(const Product<Real>& product, int64_t rows) {
  static_assert(kPanelVectors == 3);
  if (product.points > 2 * kLanesOf<Real>) return MultiplyRows<3>(product, rows);
  if (product.points > kLanesOf<Real>) return MultiplyRows<2>(product, rows);
  const bool are_few =
      product.points <= kLanesOf<Real> / kLanesPerFewPoints && product.depth >= kTapsPerFewPoints * product.points;
  are_few ? MultiplyRows<0>(product, rows) : MultiplyRows<1>(product, rows);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
