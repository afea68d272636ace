// The kernels of one instruction set.
#if defined(ORTOPS_CPU_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_KERNELS_INL_H_
#undef ORTOPS_CPU_KERNELS_INL_H_
#else
#define ORTOPS_CPU_KERNELS_INL_H_
#endif

#include <hwy/highway.h>

#include "cpp_ops/core/device.h"
#include "cpp_ops/cpu/sample/strategy.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

void RunWith(Strategy strategy, const SampleJob& job, Host& host);
void RunWith(Strategy strategy, const SampleGradJob& job, Host& host);
void RunWith(Strategy strategy, const RoiAlignJob& job, Host& host);
void RunWith(Strategy strategy, const DeformConvJob& job, Host& host);
void RunWith(Strategy strategy, const ResizeJob& job, Host& host);
void RunWith(Strategy strategy, const CorrelationJob& job, Host& host);
void RunPacked(const ResizeJob& job, Host& host);
void Run(const ChainJob& job, Host& host);
void Run(const AttentionJob& job, Host& host);
void Run(const AffineGridJob& job, Host& host);
void Run(const AffineGridGradJob& job, Host& host);
void Run(const ResizeGradJob& job, Host& host);
void Run(const ResizeNearestJob& job, Host& host);
void Run(const ResizeCubicJob& job, Host& host);
void Run(const ResizeArgMaxJob& job, Host& host);
void Run(const ResizeSoftmaxSumJob& job, Host& host);

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
