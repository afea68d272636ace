// Resizes rows along x, from a table of each output column's taps. Planar rows are permuted or gathered in pairs;
// channels-last ones mix whole pixels.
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

// Rows in a buffer that has two vectors to spare at its end. The stride counts elements.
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
      : low_(host, job.out.size[0] + kLanes),
        high_weight_(host, job.out.size[0] + kLanes),
        depth_(job.in.pixel_stride) {
    const int64_t width = job.out.size[0];
    const int64_t origin = FindLinearTaps<Real>(job.axes[0], int64_t{0}).low;
    for (int64_t x = 0; x < width; ++x) {
      const auto taps = FindLinearTaps<Real>(job.axes[0], x);
      low_[x] = static_cast<int32_t>(taps.low - origin);
      high_weight_[x] = taps.low == taps.high ? -1 : taps.high_weight;
    }
    std::fill_n(&low_[width], kLanes, low_[width - 1]);
    std::fill_n(&high_weight_[width], kLanes, Real{-1});
  }

  // Makes `pixels` output pixels from column `first_x` on. The rows of `from` start at that column's low tap, and
  // those of `to` are whole vectors, with one to spare if pixels have several channels.
  HWY_NOINLINE void Stretch(Rows<Real> from, int64_t rows, int64_t first_x, int64_t pixels, Rows<Real> to) const {
    depth_ == 1 ? StretchPlanar(from, rows, first_x, pixels, to) : StretchPixels(from, rows, first_x, pixels, to);
  }

 private:
  using V = Vec<Real>;
  static constexpr Tag<Real> kTag{};
  static constexpr int64_t kStep = kLanesOf<Real>;

  static HWY_INLINE V MixTaps(V low, V high, V high_weight) {
    return hn::IfNegativeThenElse(high_weight, low, Mix(low, high, high_weight));
  }

  // Goes down the rows, so that a vector's taps and weights stay in registers.
  HWY_INLINE void StretchPlanar(Rows<Real> from, int64_t rows, int64_t first_x, int64_t pixels, Rows<Real> to) const {
    const int32_t* lows = &low_[first_x];
    const Real* weights = &high_weight_[first_x];
    for (int64_t x = 0; x < pixels; x += kStep) {
      int32_t low[kStep];
      const hn::Rebind<int32_t, Tag<Real>> ints;
      hn::StoreU(hn::Sub(hn::LoadU(ints, lows + x), hn::Set(ints, lows[x])), ints, low);
      const V weight = hn::LoadU(kTag, weights + x);
      const Real* source = from.first + (lows[x] - lows[0]);
      Real* target = to.first + x;
      if constexpr (std::is_same_v<Real, float>) {
        if (low[kStep - 1] < kStep) {  // the low taps lie within one vector, as they do when x grows
          const auto lanes = hn::IndicesFromVec(kTag, hn::LoadU(Tag<int32_t>(), low));
          for (int64_t row = 0; row < rows; ++row, source += from.stride, target += to.stride) {
            const V left = hn::TableLookupLanes(hn::LoadU(kTag, source), lanes);
            const V right = hn::TableLookupLanes(hn::LoadU(kTag, source + 1), lanes);
            hn::Store(MixTaps(left, right, weight), kTag, target);
          }
          continue;
        }
      }
      for (int64_t row = 0; row < rows; ++row, source += from.stride, target += to.stride) {
        V pair[2];
        GatherRuns<2>(source, low, pair);
        hn::Store(MixTaps(pair[0], pair[1], weight), kTag, target);
      }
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

  // For each output column: its low tap, counted from the first column's so that int32 holds it; and the other tap's
  // weight, or -1 where there is none.
  Table<int32_t> low_;
  Table<Real> high_weight_;
  int64_t depth_;  // elements per pixel
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
