// Hands the resizes to the engine, with the row kernels of this instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/jobs.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/engine.h"
#include "cpp_ops/cpu/engine/rows/rows-inl.h"
#include "cpp_ops/cpu/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class Real>
constexpr TypedKernels<Real> KernelsOf() {
  TypedKernels<Real> kernels{MixRows<Real>, Classify<Real>, LookUp<Real>, Fetch<Real>, nullptr, nullptr};
  if constexpr (std::is_floating_point_v<Real>) kernels.gather = GatherPixels<Real>;
  if constexpr (sizeof(Real) == 4) kernels.turn = TurnRows<Real>;
  return kernels;
}

void FinishStreaming() { hwy::FlushStream(); }

constexpr RowKernels kRowKernels{
    kLanes,       kShuffles,       {KernelsOf<float>(), KernelsOf<double>(), KernelsOf<int32_t>()},
    LookUpWords,  MixAndLookUp,    LookUpCorners,
    FetchCorners, RunSteps,        MixIntoSteps,
    Softmax,      SoftmaxOfPixels, Interleave,
    Deinterleave, PickLines,       StreamBytes,
    HalveRows,    MakeWindows,     FinishStreaming};

}  // namespace

void Run(const ChainJob& job, Host& host) { RunChain(*job.chain, kRowKernels, host); }
void Run(const ResizeCubicJob& job, Host& host) { RunChain(ChainOf(job), kRowKernels, host); }
void Run(const ResizeNearestJob& job, Host& host) { RunChain(ChainOf(job), kRowKernels, host); }

void RunWith(Strategy strategy, const ResizeJob& job, Host& host) {
  strategy == Strategy::kPacked ? RunPacked(job, host) : RunChain(ChainOf(job), kRowKernels, host);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
