// What each strategy gives to sample.cc. They are compiled apart, because each has many types, ranks and filters.
#if defined(ORTOPS_CPU_APPLY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_APPLY_INL_H_
#undef ORTOPS_CPU_APPLY_INL_H_
#else
#define ORTOPS_CPU_APPLY_INL_H_
#endif

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/sample/apply/packs.h"
#include "cpp_ops/cpu/sample/plan/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// The planar kernels apply the plan of one item. They are told the next, to prefetch for it.
struct GatheredKernel {
  void (*apply)(const SampleJob& job, const Item& item, const Item& next);
  void (*mask_nan)(const SampleJob& job, const Item& item);  // redoes the outputs that another kernel left NaN
};

enum class Outcome : uint8_t { kDone, kHasNaN, kDeclined };
using PackKernel = Outcome (*)(const SampleJob& job, const Item& item, const Item& next, Pack& pack);

GatheredKernel FindGatheredKernel(const SampleJob& job);
PackKernel FindPackedKernel(const SampleJob& job);
PackKernel FindInterleavedKernel(const SampleJob& job);
void ApplyPermuted(const SampleJob& job, const Item& item, const Item& next);
void RunChannelsLast(const SampleJob& job, Host& host);
void RunFixedPoint(const SampleJob& job, Host& host);
void RunRolling(const SampleJob& job, Host& host);
void RunStepped(const SampleJob& job, Host& host);
void RunShuffled(const SampleJob& job, Host& host);
void RunStencils(const SampleJob& job, Host& host);
void RunSquares(const SampleJob& job, Host& host);

// Stands in for a strategy that has no plans, on a tile of one row.
template <int kTaps, int kRank = 2>
HWY_NOINLINE void GatherRun(const SampleJob& job, const Tile& tile) {
  Plan<float, kRank, kTaps> plan;
  plan.Make(job, tile);
  const Item item{tile, 0, job.channels, 0, false, &plan};
  FindGatheredKernel(job).apply(job, item, item);
}

// Tiles follow each other down the output, where a row has prefetched for them.
template <class Body>
void ForEachSteppedTile(const SampleJob& job, Host& host, const Body& body) {
  const int64_t width = job.out.size[0];
  const int64_t height = job.out.pixels / width;
  const int64_t down = DivideUp(height, kSteppedRows);
  const int64_t per_image = DivideUp(width, kSteppedColumns) * down;
  const int64_t grain = kSampleTaskElements / (kSteppedRows * std::min(width, kSteppedColumns) * job.channels);
  ParallelEach(host, job.batch * per_image, grain, [&](int64_t i) {
    const int64_t x = i % per_image / down * kSteppedColumns;
    const int64_t y = i % down * kSteppedRows;
    body(Tile{i / per_image, y * width + x, std::min(kSteppedRows, height - y), std::min(kSteppedColumns, width - x),
              width});
  });
}

// Calls visit(an element, rank, taps per axis). Nearest only copies, so its elements are unsigned integers.
template <class Visitor>
void VisitSampler(const SampleJob& job, const Visitor& visit) {
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    const auto with_type = [&](auto zero) { visit(zero, rank, taps); };
    if constexpr (decltype(taps)::value == 1) {
      VisitBits(job.type, with_type);
    } else {
      VisitInterpolated(job.type, with_type);
    }
  });
}

// Nearest only moves bits, so packs take its words for floats.
template <class T, int kTaps>
using PackedAs = std::conditional_t<kTaps == 1, float, T>;

template <class T>
const T* ChannelOf(const SampleJob& job, int64_t n, int64_t c) {
  return static_cast<const T*>(job.image) + job.in.At(n, c);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
