// Prefetching for the planar samplers. The hardware's prefetchers lose track of gathers, and one line that comes
// from memory unannounced costs as much as twenty blocks.
#if defined(ORTOPS_CPU_LOOKAHEAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_LOOKAHEAD_INL_H_
#undef ORTOPS_CPU_LOOKAHEAD_INL_H_
#else
#define ORTOPS_CPU_LOOKAHEAD_INL_H_
#endif

#include <cmath>

#include "cpp_ops/cpu/work-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// A walk through an input plane in the order of memory, ahead of the gathers. It misses no line, but reaches only
// the outer caches.
struct Sweep {
  intptr_t address;
  int64_t step;  // bytes per block
};

inline constexpr int64_t kSweepLines = 4;  // per block, at most

struct NoHints {
  template <class BlockType, class T>
  void Fetch(const BlockType& /*block*/, const T* /*channel*/, const T* /*output*/) {}
};

// What the next pass will touch, in bytes from what this one touches. It is fetched a little with each block, because
// bursts fill the queue of misses. kSparse is for a few points in a large image, where most have lines of their own.
template <bool kSparse>
struct Hints {
  intptr_t to_block, to_output;
  intptr_t to_corners[2];  // of the window at offset 0
  Sweep sweep;

  template <class BlockType, class T>
  HWY_INLINE void Fetch(const BlockType& block, const T* channel, const T* output) {
    const auto* next = reinterpret_cast<const BlockType*>(AddressOf(&block) + to_block);  // NOLINT(*-no-int-to-ptr)
    const auto fetch = [&](int corner, int64_t lane) ORTOPS_INLINE_LAMBDA {
      Prefetch(channel, to_corners[corner] + next->offset[lane] * int64_t{sizeof(T)});
    };
    Prefetch(output, to_output);
    if constexpr (kSparse) {
      for (int64_t lane = 0; lane < 2 * kLanes; ++lane) fetch(lane % 2, lane / 2);
    } else {
      // Neighbouring points share cache lines, so two stand for their block.
      fetch(0, kLanes / 4);
      fetch(1, kLanes * 3 / 4);
      PrefetchFar(sweep.address);
      if (HWY_UNLIKELY(sweep.step > kCacheLine)) {
        for (int64_t line = 1; line < kSweepLines; ++line) PrefetchFar(sweep.address + line * sweep.step / kSweepLines);
      }
      sweep.address += sweep.step;
    }
  }
};

// Follows the passes over one Work.
template <class T, int kRank, int kTaps>
class Lookahead {
 public:
  using PlanType = PlanFor<T, kRank, kTaps>;
  using BlockType = typename PlanType::BlockType;

  // `next` is applied after `work`.
  Lookahead(const SampleJob& job, const WindowSteps<kRank, kTaps>& window, const Work<PlanType>& work,
            const Work<PlanType>& next)
      : job_(job),
        window_(window),
        // A smaller tile's plan has too few blocks to follow.
        next_(next.tile.rows >= work.tile.rows && next.tile.columns >= work.tile.columns ? next : work),
        pass_(job, work),

        passes_left_(work.end_channel - work.first_channel) {
    const int64_t blocks = work.tile.rows * DivideUp(work.tile.columns, kLanes);
    whole_planes_ = !work.tile.stacked && job.in.pixels * kSize <= kSweepLines * kCacheLine * blocks;
    if (whole_planes_) {
      sweep_.step = DivideUp(job.in.pixels * kSize, blocks);
    } else if (work.tile.rows == 1 && job.in.pixels <= 2 * job.out.pixels) {
      sweep_ = SweepInStep(work);
    }
  }

  // Call once for each pass, in order.
  template <bool kSparse>
  HWY_INLINE Hints<kSparse> HintsFor(const Pass<T, BlockType>& pass) {
    --passes_left_ > 0 ? pass_.NextChannel(job_) : static_cast<void>(pass_ = {job_, next_});
    const bool in_step = !whole_planes_ && sweep_.step > 0;
    sweep_.address = in_step ? sweep_.address + job_.in.channel_stride * kSize : AddressOf(pass_.channel);
    // A dense pass has the windows' upper rows from the output rows before. In 2-D it gains from one row more.
    const int64_t first = kSparse ? 0 : window_.Step(1, kTaps - 1);
    const int64_t last = window_.last + (!kSparse && kRank == 2 ? job_.in.size[0] : 0);
    const intptr_t to_channel = AddressOf(pass_.channel) - AddressOf(pass.channel);
    return {AddressOf(pass_.blocks) - AddressOf(pass.blocks),
            AddressOf(pass_.output) - AddressOf(pass.output),
            {to_channel + last * kSize, to_channel + first * kSize},
            sweep_};
  }

 private:
  static constexpr int64_t kSize = sizeof(T);
  static constexpr int64_t kLeadBytes = 256 << 10;

  // A warp passes through its input about as it does through its output. The lead covers its displacements, which
  // span more memory across slices than across rows. The result is for the channel before the first.
  Sweep SweepInStep(const Work<PlanType>& work) const {
    const int64_t lead = (kRank - 1) * kLeadBytes / kSize / passes_left_;
    const double pixels_per_point = static_cast<double>(job_.in.pixels) / static_cast<double>(job_.out.pixels);
    const auto pixel = static_cast<int64_t>(static_cast<double>(work.tile.first) * pixels_per_point) + lead;
    const int64_t element = (work.tile.n + pixel / job_.in.pixels) * job_.in.batch_stride +
                            (work.first_channel - 1) * job_.in.channel_stride + pixel % job_.in.pixels;
    return {AddressOf(job_.image) + element * kSize,
            static_cast<int64_t>(std::ceil(pixels_per_point * kLanes * kSize))};
  }

  const SampleJob& job_;
  const WindowSteps<kRank, kTaps>& window_;
  const Work<PlanType>& next_;
  Pass<T, BlockType> pass_;  // the one after the current
  int64_t passes_left_;
  Sweep sweep_{0, 0};
  bool whole_planes_;  // each pass sweeps all of the next one's plane
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
