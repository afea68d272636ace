// GridSample and the fused warps.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/blend-inl.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/pointwise.h"
#include "cpp_ops/cpu/visit.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Applies a plan to some channels of one image.
template <class T, int kRank, int kTaps>
class TileSampler {
 public:
  using PlanType = PlanFor<T, kRank, kTaps>;
  using BlockType = typename PlanType::BlockType;

  explicit TileSampler(const SampleJob& job) : job_(job), window_(job.in) {}

  void Apply(const PlanType& plan, const Tile& tile, int64_t first_channel, int64_t channels) const {
    const T* image = static_cast<const T*>(job_.image) + tile.n * job_.in.batch_stride;
    T* output = static_cast<T*>(job_.output) + tile.n * job_.out.batch_stride;
    const int64_t blocks_per_row = DivideUp(tile.columns, kLanes);
    const int64_t passes = job_.channels_last ? 1 : channels;
    for (int64_t c = first_channel; c < first_channel + passes; ++c) {
      const T* from = image + c * job_.in.channel_stride;
      for (int64_t row = 0; row < tile.rows; ++row) {
        const Run run{plan.blocks + row * blocks_per_row, plan.coverage + row * blocks_per_row, tile.columns};
        T* to = output + c * job_.out.channel_stride + tile.RowStart(row) * job_.out.pixel_stride;
        if constexpr (kTaps == 1) {
          job_.channels_last ? CopyPixels(run, from, to) : CopyPlane(run, from, to);
        } else if (job_.channels_last) {
          BlendPixels(run, from, to);
        } else {
          window_.narrow ? BlendPlane<true>(run, from, to) : BlendPlane<false>(run, from, to);
        }
      }
    }
  }

 private:
  struct Run {
    const BlockType* blocks;
    const uint8_t* coverage;
    int64_t points;
  };

  template <bool kNarrow>
  HWY_NOINLINE void BlendPlane(Run run, const T* channel, T* HWY_RESTRICT to) const {
    using Real = RealFor<T>;
    const WindowSteps<kRank, kTaps> window = window_;
    for (int64_t left = run.points; left > 0; ++run.blocks, ++run.coverage) {
      for (int64_t lane = 0; lane < kLanes && left > 0; lane += kLanesOf<Real>, left -= kLanesOf<Real>) {
        const AcrossPoints<T, kRank, kTaps, kNarrow> view{window, channel, run.blocks->offset, lane};
        Vec<Real> value = hn::Zero(Tag<Real>());
        if (HWY_LIKELY(!kNarrow && *run.coverage == kInside)) {
          value = Blend<false>(view, *run.blocks);
        } else if (*run.coverage != kOutside) {
          value = Blend<true>(view, *run.blocks);
        }
        StoreNarrow(value, to + (run.points - left), left);
      }
    }
  }

  HWY_NOINLINE void BlendPixels(Run run, const T* image, T* HWY_RESTRICT to) const {
    const WindowSteps<kRank, kTaps> window = window_;
    const int64_t channels = job_.channels;
    const T* end = static_cast<const T*>(job_.image) + job_.batch * job_.in.batch_stride;
    for (int64_t point = 0; point < run.points; ++point, to += channels) {
      const BlockType& block = run.blocks[point / kLanes];
      const int64_t lane = point % kLanes;
      // A last vector may spill into the next points of the run, which overwrite it.
      const int64_t room = (run.points - point) * channels;
      BlendChannels(window, block, lane, run.coverage[point / kLanes] != kInside, image + block.offset[lane] * channels,
                    end, channels,
                    [&](int64_t c, auto value) ORTOPS_INLINE_LAMBDA { StoreNarrow(value, to + c, room - c); });
    }
  }

  HWY_NOINLINE static void CopyPlane(Run run, const T* channel, T* HWY_RESTRICT to) {
    for (int64_t left = run.points; left > 0; left -= kLanes, to += kLanes, ++run.blocks, ++run.coverage) {
      const int32_t* offsets = run.blocks->offset;
      if (HWY_LIKELY(*run.coverage == kInside && left >= kLanes)) {
        CopyGathered(channel, offsets, to);
      } else if (*run.coverage == kOutside && left >= kLanes) {
        std::fill_n(to, kLanes, T{0});
      } else {
        for (int64_t i = 0; i < std::min(left, kLanes); ++i) {
          to[i] = channel[std::max(offsets[i], 0)] & static_cast<T>(-static_cast<T>(offsets[i] >= 0));
        }
      }
    }
  }

  HWY_NOINLINE void CopyPixels(Run run, const T* image, T* HWY_RESTRICT to) const {
    const hn::CappedTag<T, 16 / sizeof(T)> d;
    const int64_t channels = job_.channels;
    const auto step = static_cast<int64_t>(hn::Lanes(d));
    const T* end = static_cast<const T*>(job_.image) + job_.batch * job_.in.batch_stride;
    for (int64_t point = 0; point < run.points; ++point, to += channels) {
      const int32_t offset = run.blocks[point / kLanes].offset[point % kLanes];
      const T* from = image + std::max(offset, 0) * channels;
      if (channels <= step && end - from >= step && (run.points - point) * channels >= step) {
        hn::StoreU(offset < 0 ? hn::Zero(d) : hn::LoadU(d, from), d, to);
      } else if (offset < 0) {
        std::fill_n(to, channels, T{0});
      } else {
        std::copy_n(from, channels, to);
      }
    }
  }

  const SampleJob& job_;
  WindowSteps<kRank, kTaps> window_;
};

template <class T, int kRank, int kTaps>
void Sample(const SampleJob& job, Host& host) {
  using PlanType = PlanFor<T, kRank, kTaps>;
  // With few channels the plan should stay in the first-level cache; with many, long runs stream better.
  const int64_t capacity = std::min(PlanType::kCapacity, job.channels > 4 && !job.channels_last ? 2048L : 512L);
  const Tiling tiling(job, capacity, kLanes);
  const int64_t tiles = job.batch * tiling.PerImage();
  // Where tiles are too few to share among threads, channels are shared too, at the price of planning again.
  constexpr int64_t kEnoughTasks = 32;
  const int64_t group = job.channels_last || tiles >= kEnoughTasks
                            ? job.channels
                            : std::min(job.channels, std::max<int64_t>(32, kTaskElements / tiling.Points()));
  const int64_t groups = DivideUp(job.channels, group);
  const TileSampler<T, kRank, kTaps> sampler(job);
  ParallelRanges(host, tiles * groups, kTaskElements / (tiling.Points() * group),
                 [&](int64_t begin, int64_t end) HWY_ATTR {
                   PlanType plan;
                   for (int64_t item = begin; item < end; ++item) {
                     const Tile tile = tiling.At(item / groups);
                     const int64_t first_channel = item % groups * group;
                     plan.Make(job, tile);
                     sampler.Apply(plan, tile, first_channel, std::min(group, job.channels - first_channel));
                   }
                 });
}

}  // namespace

void Run(const SampleJob& job, Host& host) {
  if (!FitsVectorKernels(job)) return RunPointwise(job, host);
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    constexpr int kRank = decltype(rank)::value;
    constexpr int kTaps = decltype(taps)::value;
    const auto sample = [&](auto zero) { Sample<decltype(zero), kRank, kTaps>(job, host); };
    if constexpr (kTaps == 1) {
      VisitBits(job.type, sample);
    } else {
      VisitInterpolated(job.type, sample);
    }
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
