// The gradient of a tile by its grid coordinates: each window is blended once for each axis, with that axis's slopes in
// place of its weights, and the results are multiplied by dY and summed over the channels.
#if defined(ORTOPS_CPU_GRID_GRAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_GRID_GRAD_INL_H_
#undef ORTOPS_CPU_GRID_GRAD_INL_H_
#else
#define ORTOPS_CPU_GRID_GRAD_INL_H_
#endif

#include "cpp_ops/cpu/sample/apply/blend-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// sums[0] is the interpolated value and sums[1 + a] its derivative along axis a, over the axes up to kAxis.
template <bool kMasked, int kAxis, class View, class Real, int kRank, int kTaps>
HWY_INLINE void Differentiate(const View& view, const Block<Real, kRank, kTaps>& block,
                              const BlockSlopes<Real, kRank, kTaps>& slopes, int64_t at, Vec<Real> (&sums)[kAxis + 2]) {
  Vec<Real> row[kTaps];
  if constexpr (kAxis == 0) view.Row(at, row);
  for (Vec<Real>& sum : sums) sum = hn::Zero(Tag<Real>());
  ForTaps<kTaps, (kAxis > 0)>([&](int k) ORTOPS_INLINE_LAMBDA {
    Vec<Real> inner[kAxis + 1];
    if constexpr (kAxis == 0) {
      inner[0] = row[k];
    } else {
      Differentiate<kMasked, kAxis - 1>(view, block, slopes, at + view.window.Step(kAxis, k), inner);
    }
    const Vec<Real> weight = view.Pick(block.weight[kAxis][k]);
    for (int i = 0; i <= kAxis; ++i) sums[i] = hn::MulAdd(weight, OnlyTaps<kMasked>(weight, inner[i]), sums[i]);
    sums[kAxis + 1] =
        hn::MulAdd(view.Pick(slopes.slope[kAxis][k]), OnlyTaps<kMasked>(weight, inner[0]), sums[kAxis + 1]);
  });
}

template <class T, int kRank, int kTaps>
class GridGradient {
 public:
  using Real = RealFor<T>;
  using PlanType = PlanFor<T, kRank, kTaps>;

  explicit GridGradient(const SampleGradJob& job) : job_(job), window_(job.in, job.in.pixel_stride) {}

  // Also leaves the tile's plan in `plan`.
  void Compute(const Tile& tile, PlanType& plan) {
    plan.Make(job_, tile, slopes_);
    plan.FindCoverage(tile);
    const int64_t blocks_per_row = DivideUp(tile.columns, kLanes);
    for (auto& sums : sums_) std::fill_n(sums, tile.rows * blocks_per_row * kLanes, Real{0});
    const T* image = static_cast<const T*>(job_.image) + tile.n * job_.in.batch_stride;
    for (int64_t c = 0; c < (job_.channels_last ? 1 : job_.channels); ++c) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        const T* dy = static_cast<const T*>(job_.output_grad) + job_.out.At(tile.n, c, tile.RowStart(row));
        if (job_.channels_last) {
          AddPixels(plan, row * blocks_per_row, tile.columns, image, dy);
        } else {
          AddPlane(plan, row * blocks_per_row, tile.columns, image + c * job_.in.channel_stride, dy);
        }
      }
    }
    for (int64_t row = 0; row < tile.rows; ++row) {
      Write(row * blocks_per_row, tile.columns,
            tile.n * job_.source.batch_stride + tile.RowStart(row) * job_.source.point_stride);
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr Tag<Real> kTag{};
  static constexpr int64_t kStep = kLanesOf<Real>;

  HWY_NOINLINE void AddPlane(const PlanType& plan, int64_t first_block, int64_t points, const T* channel, const T* dy) {
    const WindowSteps<kRank, kTaps> window = window_;
    // The next pass reads the next channel, or else further on in this one.
    const int64_t ahead =
        (window.last + (job_.channels > 1 ? job_.in.channel_stride : window.last)) * int64_t{sizeof(T)};
    for (int64_t point = 0; point < points; point += kStep) {
      const int64_t b = first_block + point / kLanes;
      const auto& block = plan.blocks[b];
      const AcrossPoints<T, kRank, kTaps> view{window, channel, block.offset, point % kLanes};
      V parts[kRank + 1];
      if (HWY_LIKELY(plan.coverage[b] == kInside)) {
        Differentiate<false, kRank - 1>(view, block, slopes_[b], 0, parts);
      } else if (plan.coverage[b] == kOutside) {
        continue;
      } else if (window.narrow) {
        const AcrossPoints<T, kRank, kTaps, true> narrow{window, channel, block.offset, point % kLanes};
        Differentiate<true, kRank - 1>(narrow, block, slopes_[b], 0, parts);
      } else {
        Differentiate<true, kRank - 1>(view, block, slopes_[b], 0, parts);
      }
      Prefetch(dy + point, job_.channels > 1 ? job_.out.channel_stride * int64_t{sizeof(T)} : kStreamLeadBytes);
      PrefetchFar(AddressOf(channel + block.offset[0]) + ahead);
      const V grad = LoadWide(dy + point, points - point);
      for (int k = 0; k < kRank; ++k) {
        Real* sum = sums_[k] + first_block * kLanes + point;
        hn::Store(hn::MulAdd(grad, parts[k + 1], hn::Load(kTag, sum)), kTag, sum);
      }
    }
  }

  HWY_NOINLINE void AddPixels(const PlanType& plan, int64_t first_block, int64_t points, const T* image, const T* dy) {
    const WindowSteps<kRank, kTaps> window = window_;
    const int64_t channels = job_.channels;
    for (int64_t point = 0; point < points; ++point, dy += channels) {
      const int64_t b = first_block + point / kLanes;
      const int64_t lane = point % kLanes;
      const T* first = image + plan.blocks[b].offset[lane] * channels;
      V totals[kRank];
      for (V& total : totals) total = hn::Zero(kTag);
      for (int64_t c = 0; c < channels; c += kStep) {
        V parts[kRank + 1];
        if (plan.coverage[b] == kInside && c + kStep <= channels) {
          const AcrossChannels<T, kRank, kTaps> view{window, first + c, lane, 0};
          Differentiate<false, kRank - 1>(view, plan.blocks[b], slopes_[b], 0, parts);
        } else {
          const AcrossChannels<T, kRank, kTaps, true> view{window, first + c, lane, channels - c};
          Differentiate<true, kRank - 1>(view, plan.blocks[b], slopes_[b], 0, parts);
        }
        const V grad = LoadWide(dy + c, channels - c);
        for (int k = 0; k < kRank; ++k) totals[k] = hn::MulAdd(grad, parts[k + 1], totals[k]);
      }
      for (int k = 0; k < kRank; ++k) sums_[k][first_block * kLanes + point] = hn::ReduceSum(kTag, totals[k]);
    }
  }

  // Goes from padded pixel coordinates back to the grid's, in its layout and type.
  void Write(int64_t first_block, int64_t points, int64_t first_element) {
    const Source& source = job_.source;
    const bool planar = source.point_stride == 1;
    for (int64_t point = 0; point < points; point += kStep) {
      V grad[kRank];
      for (int k = 0; k < kRank; ++k) {
        const V gain = hn::Mul(hn::LoadU(kTag, slopes_[first_block + point / kLanes].gain[k] + point % kLanes),
                               hn::Set(kTag, static_cast<Real>(source.to_pixel[k].scale)));
        const V sum = hn::Load(kTag, sums_[k] + first_block * kLanes + point);
        grad[k] = hn::IfThenZeroElse(hn::Eq(gain, hn::Zero(kTag)), hn::Mul(gain, sum));
      }
      if (planar) {
        for (int k = 0; k < kRank; ++k) hn::Store(grad[k], kTag, staged_ + k * PlanType::kCapacity + point);
      } else if constexpr (kRank == 2) {
        hn::StoreInterleaved2(grad[0], grad[1], kTag, staged_ + 2 * point);
      } else {
        hn::StoreInterleaved3(grad[0], grad[1], grad[2], kTag, staged_ + 3 * point);
      }
    }
    for (int k = 0; k < (planar ? kRank : 1); ++k) {
      WriteRow(staged_ + k * PlanType::kCapacity, planar ? points : points * kRank, job_.grid_grad, source.type,
               first_element + source.component_offset[k]);
    }
  }

  BlockSlopes<Real, kRank, kTaps> slopes_[PlanType::kBlocks];
  HWY_ALIGN Real sums_[kRank][PlanType::kCapacity];
  HWY_ALIGN Real staged_[kRank * PlanType::kCapacity];
  const SampleGradJob& job_;
  WindowSteps<kRank, kTaps> window_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
