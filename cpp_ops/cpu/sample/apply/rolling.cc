// Nearest sampling of one channel on a given grid, in one loop that plans a block while it gathers an earlier one.
// Planning waits for the grid and for its arithmetic, and gathering for its loads, so each fills the other's gaps.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/rolling.cc"
#include <hwy/foreach_target.h>

#include <cmath>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/plan/planner-inl.h"
#include "cpp_ops/cpu/sample/plan/source-inl.h"

#if HWY_TARGET <= HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// In pixels, from what a point of the run reads to what one reads some rows later, or in a volume a slice or two later.
template <int kRank>
int64_t FindLead(const SampleJob& job, const Tile& run) {
  const int64_t width = job.out.size[0];
  const int64_t slice = width * job.out.size[1];
  const int64_t slices = slice * static_cast<int64_t>(SizeOf(job.type)) <= kSweepLeadBytes ? kRollingLeadSlices : 1;
  const int64_t ahead = job.out.size[2] > slices ? slices * slice : kRollingLeadRows * width;
  const int64_t point = std::min(run.first / width * width + width / 2, job.out.pixels - ahead - (width + 1) / 2);
  if (point < 0) return 0;
  double pixels[2][kRank];
  for (int i = 0; i < 2; ++i) PixelCoordinates<kRank>(job.source, run.n, point + i * ahead, {}, pixels[i]);
  int64_t lead = 0;
  for (int64_t k = 0, stride = 1; k < kRank; stride *= job.in.size[k++]) {
    const double step = pixels[1][k] - pixels[0][k];
    if (std::fabs(step) < static_cast<double>(job.in.size[k])) lead += std::lrint(step) * stride;
  }
  return lead;
}

// The run has whole blocks.
template <class T, int kRank, Padding kPadding>
HWY_NOINLINE void Roll(const SampleJob& job, const Tile& run) {
  const int64_t lead = FindLead<kRank>(job, run) * int64_t{sizeof(T)};
  Tile upcoming = run;
  upcoming.first += kRollingLeadPoints;
  const Planner<float, float, kRank, NearestFilter> planner(job);
  const GridInPlace<kRank> points(job.source, run, upcoming);
  const T* image = ChannelOf<T>(job, run.n, 0);
  T* output = static_cast<T*>(job.output) + job.out.At(run.n, 0, run.first);
  // Points that follow no rows still tend to pass through the image in order.
  const double bytes_per_point = static_cast<double>(job.in.pixels * sizeof(T)) / static_cast<double>(job.out.pixels);
  intptr_t sweep =
      AddressOf(image) + std::llrint(bytes_per_point * static_cast<double>(run.first)) + kRollingSweepBytes;
  const intptr_t sweep_step =
      job.in.pixels <= kSweptPixelsPerTap * job.out.pixels ? std::llrint(bytes_per_point * kLanes) : 0;
  constexpr uint64_t kRing = 2 * kRollingBlocks;
  Block<float, kRank, 1> ring[kRing];
  const auto plan = [&](int64_t b) ORTOPS_INLINE_LAMBDA {
    Vec<float> pixel[kRank];
    points.Load(0, b * kLanes, pixel);
    planner.template PlanBlock<kPadding>(pixel, ring[b % kRing]);
  };
  const auto gather = [&](int64_t b) ORTOPS_INLINE_LAMBDA {
    const auto& block = ring[b % kRing];
    T* to = output + b * kLanes;
    Prefetch(to, kStreamLeadBytes);
    PrefetchFar(sweep += sweep_step);
    if (kPadding == Padding::kZeros && HasNoTap(block))
      return static_cast<void>(std::memset(to, 0, kLanes * sizeof(T)));
    for (int64_t lane = 0; lane < kLanes; lane += 8) PrefetchFar(AddressOf(image + block.offset[lane]) + lead);
    kPadding == Padding::kZeros ? CopyGathered(image, block.offset, to, block.is_tap)
                                : CopyGathered(image, block.offset, to);
  };
  const int64_t blocks = run.columns / kLanes;
  const int64_t lag = std::min(blocks, kRollingBlocks);
  for (int64_t b = 0; b < lag; ++b) plan(b);
  for (int64_t b = kRollingBlocks; b < blocks; ++b) plan(b), gather(b - kRollingBlocks);
  for (int64_t b = blocks - lag; b < blocks; ++b) gather(b);
}

template <class T, int kRank>
void RollAll(const SampleJob& job, Host& host) {
  const Padding padding = job.sampling.padding;
  const auto roll = padding == Padding::kZeros    ? Roll<T, kRank, Padding::kZeros>
                    : padding == Padding::kBorder ? Roll<T, kRank, Padding::kBorder>
                                                  : Roll<T, kRank, Padding::kReflection>;
  const int64_t runs = DivideUp(job.out.pixels, kSampleTaskElements);
  ParallelEach(host, job.batch * runs, kSampleTaskElements / job.out.pixels, [&](int64_t i) {
    const int64_t first = i % runs * kSampleTaskElements;
    const int64_t count = std::min(kSampleTaskElements, job.out.pixels - first);
    const int64_t rest = count % kLanes;
    roll(job, {i / runs, first, 1, count - rest, 0});
    if (rest > 0) GatherRun<1, kRank>(job, {i / runs, first + count - rest, 1, rest, rest});
  });
}

}  // namespace

void RunRolling(const SampleJob& job, Host& host) {
  VisitRank(job.rank, [&](auto rank) {
    VisitBits(job.type, [&](auto zero) { RollAll<decltype(zero), decltype(rank)::value>(job, host); });
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
