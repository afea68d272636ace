// Scatters a tile's gradient into one slab of the image: vectors multiply dY by each tap's weight, and the terms are
// added point by point.
#if defined(ORTOPS_CPU_IMAGE_GRAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_IMAGE_GRAD_INL_H_
#undef ORTOPS_CPU_IMAGE_GRAD_INL_H_
#else
#define ORTOPS_CPU_IMAGE_GRAD_INL_H_
#endif

#include "cpp_ops/cpu/sample/plan/plan-inl.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Whole rows in 2-D, whole slices in 3-D.
using Slab = PixelRange;

// Every pixel gets its terms in the order of the points, however the image is cut into slabs. That is what
// makes the result the same at any thread count.
template <class T, int kRank, int kTaps>
class ImageGradient {
 public:
  using Real = RealFor<T>;
  using PlanType = PlanFor<T, kRank, kTaps>;

  // `sums` is laid out like the image.
  ImageGradient(const SampleGradJob& job, Real* sums) : job_(job), sums_(sums) {
    const WindowSteps<kRank, kTaps> window(job.in, 1);
    for (int tap = 0; tap < kWindow; ++tap) {
      for (int axis = 0; axis < kRank; ++axis) steps_[tap] += window.Step(axis, Digit(tap, axis));
    }
  }

  PixelRange Reach(const PlanType& plan, const Tile& tile) const { return plan.Reach(tile, steps_[kWindow - 1]); }

  // `contained` says that the tile's reach lies within the slab.
  void Scatter(const PlanType& plan, const Tile& tile, Slab slab, bool contained) const {
    const int64_t blocks_per_row = DivideUp(tile.columns, kLanes);
    for (int64_t c = 0; c < (job_.channels_last ? 1 : job_.channels); ++c) {
      Real* sums = sums_ + job_.in.At(tile.n, c);
      for (int64_t row = 0; row < tile.rows; ++row) {
        const T* dy = static_cast<const T*>(job_.output_grad) + job_.out.At(tile.n, c, tile.RowStart(row));
        for (int64_t point = 0; point < tile.columns; point += kLanes) {
          const int64_t b = row * blocks_per_row + point / kLanes;
          const int64_t count = std::min(kLanes, tile.columns - point);
          if (plan.coverage[b] == kOutside) continue;
          if (job_.channels_last) {
            AddPixels(plan.blocks[b], count, dy + point * job_.channels, slab, sums);
          } else {
            AddPlane(plan.blocks[b], count, dy + point, contained && plan.coverage[b] == kInside, slab, sums);
          }
        }
      }
    }
  }

  // The same for `channels` planes from `first_channel` on, into the image's pack with pixels of kWidth sums.
  template <int64_t kWidth>
  HWY_NOINLINE void ScatterPacked(const PlanType& plan, const Tile& tile, Slab slab, bool contained,
                                  int64_t first_channel, int64_t channels, float* HWY_RESTRICT pack) const {
    const hn::FixedTag<float, kWidth> d;
    int64_t steps[kWindow];
    for (int tap = 0; tap < kWindow; ++tap) steps[tap] = steps_[tap] * kWidth;
    int64_t b = 0;
    for (int64_t row = 0; row < tile.rows; ++row) {
      const T* dy = static_cast<const T*>(job_.output_grad) + job_.out.At(tile.n, first_channel, tile.RowStart(row));
      for (int64_t point = 0; point < tile.columns; point += kLanes, ++b) {
        if (plan.coverage[b] == kOutside) continue;
        const BlockType& block = plan.blocks[b];
        const int64_t count = std::min(kLanes, tile.columns - point);
        const bool all_own = contained && plan.coverage[b] == kInside;
        HWY_ALIGN float pixels[kLanes * kWidth];
        PlanesToPixels<kWidth>(dy + point, channels, job_.out.pixels, count, pixels);
        HWY_ALIGN Terms weights;
        Spread(block, 0, hn::Set(kTag, 1), weights);
        for (int64_t lane = 0; lane < count; ++lane) {
          const auto value = hn::Load(d, pixels + lane * kWidth);
          const auto add = [&](int tap, float* sum) ORTOPS_INLINE_LAMBDA {
            hn::StoreU(hn::MulAdd(hn::Set(d, weights[tap][lane]), value, hn::LoadU(d, sum)), d, sum);
          };
          if (HWY_LIKELY(all_own)) {
            float* first = pack + block.offset[lane] * kWidth;
            HWY_UNROLL(8)
            for (int tap = 0; tap < kWindow; ++tap) add(tap, first + steps[tap]);
          } else {
            ForOwnTaps(block, lane, slab,
                       [&](int tap, int64_t pixel) ORTOPS_INLINE_LAMBDA { add(tap, pack + pixel * kWidth); });
          }
        }
      }
    }
  }

 private:
  using BlockType = typename PlanType::BlockType;
  static constexpr int kWindow = WindowPixels(kRank, kTaps);
  static constexpr Tag<Real> kTag{};
  using Terms = Real[kWindow][kLanes];

  static constexpr int Digit(int tap, int axis) {
    return (axis == 0 ? tap : axis == 1 ? tap / kTaps : tap / kTaps / kTaps) % kTaps;
  }

  // terms[tap][lane] = factor * the tap's weight
  static HWY_INLINE void Spread(const BlockType& block, int64_t lane, Vec<Real> factor, Terms& terms) {
    HWY_UNROLL(8)
    for (int tap = 0; tap < kWindow; ++tap) {
      Vec<Real> term = factor;
      if constexpr (kTaps > 1) {
        for (int axis = kRank - 1; axis >= 0; --axis) {
          term = hn::Mul(term, hn::LoadU(kTag, block.weight[axis][Digit(tap, axis)] + lane));
        }
      }
      hn::Store(term, kTag, terms[tap] + lane);
    }
  }

  // Calls add(tap, pixel) for each of a point's taps that lies in the slab.
  template <class Add>
  HWY_INLINE void ForOwnTaps(const BlockType& block, int64_t lane, Slab slab, const Add& add) const {
    for (int row = 0; row < kWindow; row += kTaps) {
      const int64_t first = block.offset[lane] + steps_[row];
      if (first < slab.begin || first >= slab.end) continue;
      if constexpr (kTaps == 1) {
        if (block.is_tap[lane] != 0) add(row, first);
      } else {
        if (!IsTap(block.weight[1][Digit(row, 1)][lane])) continue;
        if (!IsTap(block.weight[kRank - 1][Digit(row, kRank - 1)][lane])) continue;
        for (int k = 0; k < kTaps; ++k) {
          if (IsTap(block.weight[0][k][lane])) add(row + k, first + k);
        }
      }
    }
  }

  HWY_INLINE void AddPlane(const BlockType& block, int64_t count, const T* dy, bool all_own, Slab slab,
                           Real* HWY_RESTRICT sums) const {
    HWY_ALIGN Terms terms;
    for (int64_t lane = 0; lane < count; lane += kLanesOf<Real>)
      Spread(block, lane, LoadWide(dy + lane, count - lane), terms);
    for (int64_t lane = 0; lane < count; ++lane) {
      if (HWY_LIKELY(all_own)) {
        HWY_UNROLL(4)
        for (int row = 0; row < kWindow; row += kTaps) {
          Real* first = sums + block.offset[lane] + steps_[row];
          for (int k = 0; k < kTaps; ++k) first[k] += terms[row + k][lane];
        }
      } else {
        ForOwnTaps(block, lane, slab, [&](int tap, int64_t pixel) { sums[pixel] += terms[tap][lane]; });
      }
    }
  }

  HWY_INLINE void AddPixels(const BlockType& block, int64_t count, const T* dy, Slab slab, Real* sums) const {
    const int64_t channels = job_.channels;
    HWY_ALIGN Terms weights;
    for (int64_t lane = 0; lane < count; lane += kLanesOf<Real>) Spread(block, lane, hn::Set(kTag, 1), weights);
    for (int64_t lane = 0; lane < count; ++lane, dy += channels) {
      ForOwnTaps(block, lane, slab, [&](int tap, int64_t pixel) ORTOPS_INLINE_LAMBDA {
        Real* HWY_RESTRICT sum = sums + pixel * channels;
        const Real weight = weights[tap][lane];
        int64_t c = 0;
        for (; c + kLanesOf<Real> <= channels; c += kLanesOf<Real>) {
          hn::StoreU(hn::MulAdd(hn::Set(kTag, weight), LoadWide(dy + c), hn::LoadU(kTag, sum + c)), kTag, sum + c);
        }
        for (; c < channels; ++c) sum[c] += weight * Widen(dy[c]);
      });
    }
  }

  const SampleGradJob& job_;
  Real* sums_;
  int64_t steps_[kWindow] = {};  // in pixels
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
