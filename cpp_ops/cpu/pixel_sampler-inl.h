// Applies a tile's plan to a channels-last image, one point at a time.
#if defined(ORTOPS_CPU_PIXEL_SAMPLER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PIXEL_SAMPLER_INL_H_
#undef ORTOPS_CPU_PIXEL_SAMPLER_INL_H_
#else
#define ORTOPS_CPU_PIXEL_SAMPLER_INL_H_
#endif

#include "cpp_ops/cpu/blend-inl.h"
#include "cpp_ops/cpu/work-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <class T, int kRank, int kTaps>
class PixelSampler {
 public:
  using PlanType = PlanFor<T, kRank, kTaps>;

  explicit PixelSampler(const SampleJob& job) : job_(job), window_(job.in) {}

  // Unless it is for nearest, the plan needs its coverage.
  void Apply(const Work<PlanType>& work) const {
    const Tile& tile = work.tile;
    for (int64_t row = 0; row < tile.rows; ++row) {
      ApplyToPixels(*work.plan, row * DivideUp(tile.columns, kLanes), tile.columns,
                    ChannelOf<T>(job_, tile.RowImage(row), 0), OutputOf<T>(job_, tile, 0, row));
    }
  }

 private:
  using BlockType = typename PlanType::BlockType;

  // A point's last vector may spill into the next points of the run, which overwrite it.
  HWY_NOINLINE void ApplyToPixels(const PlanType& plan, int64_t first_block, int64_t points, const T* image,
                                  T* HWY_RESTRICT to) const {
    const WindowSteps<kRank, kTaps> window = window_;
    const int64_t channels = job_.channels;
    const T* end = ChannelOf<T>(job_, job_.batch, 0);
    for (int64_t point = 0; point < points; ++point, to += channels) {
      const BlockType& block = plan.blocks[first_block + point / kLanes];
      const int64_t lane = point % kLanes;
      const int64_t room = (points - point) * channels;
      const T* first = image + block.offset[lane] * channels;
      if constexpr (kTaps > 1) {
        BlendChannels(window, block, lane, plan.coverage[first_block + point / kLanes] != kInside, first, end, channels,
                      [&](int64_t c, auto value) ORTOPS_INLINE_LAMBDA { StoreNarrow(value, to + c, room - c); });
      } else if (const hn::Full128<T> d; std::min(room, end - first) * sizeof(T) >= 16 && channels * sizeof(T) <= 16) {
        hn::StoreU(block.is_tap[lane] == 0 ? hn::Zero(d) : hn::LoadU(d, first), d, to);
      } else if (block.is_tap[lane] == 0) {
        std::fill_n(to, channels, T{0});
      } else {
        std::copy_n(first, channels, to);
      }
    }
  }

  const SampleJob& job_;
  WindowSteps<kRank, kTaps> window_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
