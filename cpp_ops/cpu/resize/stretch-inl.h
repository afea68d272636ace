// Resizes rows along x, from a table of each output column's taps. A vector of elements is permuted from the few
// vectors that hold its taps, or gathered in pairs. Large channels-last pixels are mixed whole.
#if defined(ORTOPS_CPU_STRETCH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_STRETCH_INL_H_
#undef ORTOPS_CPU_STRETCH_INL_H_
#else
#define ORTOPS_CPU_STRETCH_INL_H_
#endif

#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/simd/gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <class V>
HWY_INLINE V Mix(V low, V high, V high_weight) {
  return hn::MulAdd(high, high_weight, hn::Mul(low, hn::Sub(hn::Set(hn::DFromV<V>(), 1), high_weight)));
}

inline constexpr int64_t kSpareVectors = 5;

// Rows in a buffer that has kSpareVectors at its end. The stride counts elements.
template <class Real>
struct Rows {
  Real* first;
  int64_t stride;

  Real* operator[](int64_t row) const { return first + row * stride; }
};

template <class Real>
class Stretcher {
 public:
  Stretcher(const ResizeJob& job, Host& host)
      : depth_(job.in.pixel_stride),
        by_element_(depth_ == 1 || PermutesPixels(job)),
        entries_(by_element_ ? depth_ : 1),
        low_(host, job.out.size[0] * entries_ + kLanes),
        high_weight_(host, job.out.size[0] * entries_ + kLanes) {
    const int64_t origin = FindLinearTaps<Real>(job.axes[0], int64_t{0}).low;
    int64_t at = 0;
    for (int64_t x = 0; x < job.out.size[0]; ++x) {
      const auto taps = FindLinearTaps<Real>(job.axes[0], x);
      for (int64_t c = 0; c < entries_; ++c, ++at) {
        low_[at] = static_cast<int32_t>((taps.low - origin) * entries_ + c);
        high_weight_[at] = taps.low == taps.high ? -1 : taps.high_weight;
      }
    }
    std::fill_n(&low_[at], kLanes, low_[at - 1]);
    std::fill_n(&high_weight_[at], kLanes, Real{-1});
  }

  // Makes `pixels` output pixels from column `first_x` on. The rows of `from` start at that column's low tap, and
  // those of `to` are whole vectors, with one to spare if pixels have several channels.
  HWY_NOINLINE void Stretch(Rows<Real> from, int64_t rows, int64_t first_x, int64_t pixels, Rows<Real> to) const {
    by_element_ ? StretchElements(from, rows, first_x, pixels, to) : StretchPixels(from, rows, first_x, pixels, to);
  }

 private:
  using V = Vec<Real>;
  static constexpr Tag<Real> kTag{};
  static constexpr int64_t kStep = kLanesOf<Real>;

  static HWY_INLINE V MixTaps(V low, V high, V high_weight) {
    return hn::IfNegativeThenElse(high_weight, low, Mix(low, high, high_weight));
  }

  // Whether several pixels share a vector, and have their taps within what LookUp reaches.
  static bool PermutesPixels(const ResizeJob& job) {
    const auto depth = static_cast<double>(job.in.pixel_stride);
    return std::is_same_v<Real, float> && kLanes > 4 && job.in.pixel_stride <= kLanes / 4 + 1 &&
           (kLanes + depth) * job.axes[0].step + depth <= kLanes * kLanes / 4.0;
  }

  // Lane i is source[places[i]], if those lie within kVectors vectors.
  template <int kVectors, class Ints>
  static HWY_INLINE V LookUp(const Real* source, Ints places) {
    const hn::DFromV<Ints> ints;
    const auto at = hn::IndicesFromVec(kTag, hn::And(places, hn::Set(ints, std::min(kVectors, 2) * kStep - 1)));
    const auto pair = [&](const Real* first) ORTOPS_INLINE_LAMBDA {
      return hn::TwoTablesLookupLanes(kTag, hn::LoadU(kTag, first), hn::LoadU(kTag, first + kStep), at);
    };
    if constexpr (kVectors == 1) return hn::TableLookupLanes(hn::LoadU(kTag, source), at);
    if constexpr (kVectors == 2) return pair(source);
    const auto is_far = hn::RebindMask(kTag, hn::Ge(places, hn::Set(ints, 2 * kStep)));
    return hn::IfThenElse(is_far, pair(source + 2 * kStep), pair(source));
  }

  // Goes down the rows, so that a vector's taps and weights stay in registers.
  HWY_INLINE void StretchElements(Rows<Real> from, int64_t rows, int64_t first_x, int64_t pixels, Rows<Real> to) const {
    const int64_t depth = depth_;
    const int32_t* lows = &low_[first_x * depth];
    const Real* weights = &high_weight_[first_x * depth];
    for (int64_t x = 0; x < pixels * depth; x += kStep) {
      const hn::Rebind<int32_t, Tag<Real>> ints;
      const int32_t least = depth == 1 ? lows[x] : hn::ReduceMin(ints, hn::LoadU(ints, lows + x));
      const auto places = hn::Sub(hn::LoadU(ints, lows + x), hn::Set(ints, least));
      const V weight = hn::LoadU(kTag, weights + x);
      const auto stretch = [&](const auto& read) ORTOPS_INLINE_LAMBDA {
        const Real* source = from.first + (least - lows[0]);
        Real* target = to.first + x;
        for (int64_t row = 0; row < rows; ++row, source += from.stride, target += to.stride) {
          V pair[2];
          read(source, pair);
          hn::Store(MixTaps(pair[0], pair[1], weight), kTag, target);
        }
      };
      if constexpr (std::is_same_v<Real, float>) {
        const auto permutes = [&](auto vectors) ORTOPS_INLINE_LAMBDA {
          constexpr int kVectors = decltype(vectors)::value;
          if (!hn::AllTrue(ints, hn::Lt(places, hn::Set(ints, kVectors * kStep)))) return false;
          stretch([&](const Real* source, V(&pair)[2]) ORTOPS_INLINE_LAMBDA {
            for (int k = 0; k < 2; ++k) pair[k] = LookUp<kVectors>(source + k * depth, places);
          });
          return true;
        };
        if (permutes(std::integral_constant<int, 1>())) continue;
        if (kLanes > 4 && permutes(std::integral_constant<int, 2>())) continue;
        if (kLanes > 8 && permutes(std::integral_constant<int, 4>())) continue;
      }
      int32_t low[kStep];
      hn::StoreU(places, ints, low);
      stretch([&](const Real* source, V(&pair)[2]) ORTOPS_INLINE_LAMBDA {
        if (depth == 1) return GatherRuns<2>(source, low, pair);
        for (int k = 0; k < 2; ++k) GatherRuns<1>(source + k * depth, low, pair + k);
      });
    }
  }

  HWY_INLINE void StretchPixels(Rows<Real> from, int64_t rows, int64_t first_x, int64_t pixels, Rows<Real> to) const {
    const int64_t depth = depth_;
    const int32_t* lows = &low_[first_x];
    const Real* weights = &high_weight_[first_x];
    for (int64_t row = 0; row < rows; ++row) {
      Real* HWY_RESTRICT target = to[row];
      for (int64_t x = 0; x < pixels; ++x, target += depth) {
        const Real* left = from[row] + (lows[x] - lows[0]) * depth;
        const Real* right = weights[x] < 0 ? left : left + depth;
        const V weight = hn::Set(kTag, weights[x]);
        for (int64_t c = 0; c < depth; c += kStep) {
          hn::StoreU(MixTaps(hn::LoadU(kTag, left + c), hn::LoadU(kTag, right + c), weight), kTag, target + c);
        }
      }
    }
  }

  int64_t depth_;  // elements per pixel
  bool by_element_;
  int64_t entries_;  // per pixel, in the tables
  // For each output column or element: its low tap, counted from the first column's so that int32 holds it; and the
  // other tap's weight, or -1 where there is none.
  Table<int32_t> low_;
  Table<Real> high_weight_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
