#include <stdexcept>
#include <variant>

#include "cuda_ops/kernels.h"
#include "cuda_ops/launch.h"

namespace ortops::cuda {
namespace {

struct Dispatch {
  Host& host;

  void operator()(const ZeroJob& job) const {
    for (int k = 0; k < 2; ++k) {
      if (job.data[k] != nullptr) Clear(job.data[k], job.bytes[k], host);
    }
  }
  void operator()(const SampleJob& job) const {
    if (job.sampling.mode == Mode::kNearest) return SampleNearest(job, host);
    Sample(job, host);
  }
  void operator()(const SampleGradJob& job) const { SampleGrad(job, host); }
  void operator()(const AttentionJob& job) const { Attention(job, host); }
  void operator()(const AffineGridJob& job) const { AffineGrid(job, host); }
  void operator()(const AffineGridGradJob& job) const { AffineGridGrad(job, host); }
  void operator()(const ResizeJob& job) const {
    if (job.axes[0].runtime_scale > 0) return Resize2D(job, host);
    Resize(job, host);
  }
  void operator()(const ResizeGradJob& job) const { ResizeGrad(job, host); }
  void operator()(const ResizeNearestJob& job) const { ResizeNearest(job, host); }
  void operator()(const ResizeCubicJob& job) const { Resize2D(job, host); }
  void operator()(const ResizeArgMaxJob& job) const { ResizeReducing(job, host); }
  void operator()(const ResizeSoftmaxSumJob& job) const { ResizeReducing(job, host); }
  void operator()(const RoiAlignJob& job) const { RoiAlign(job, host); }
  void operator()(const CorrelationJob& job) const { Correlation(job, host); }
  // Operators for the CPU alone are not registered here, so their jobs never come.
  template <class CpuJob>
  void operator()(const CpuJob& /*job*/) const {
    throw std::runtime_error("there is no CUDA kernel for this call");
  }
};

}  // namespace

void Run(const Job& job, Host& host) { std::visit(Dispatch{host}, job); }

}  // namespace ortops::cuda
