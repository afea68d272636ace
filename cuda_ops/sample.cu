#include "cuda_ops/kernels.h"
#include "cuda_ops/sample_body.h"

namespace ortops::cuda {

void Sample(const SampleJob& job, Host& host) {
  VisitInterpolated(job.type, [&](auto element) {
    VisitInterpolation(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
      RunSampleBody<decltype(element), decltype(rank)::value, decltype(taps)::value>(job, host);
    });
  });
}

}  // namespace ortops::cuda
