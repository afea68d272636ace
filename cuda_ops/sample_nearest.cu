#include "cuda_ops/kernels.h"
#include "cuda_ops/sample_body.h"

namespace ortops::cuda {

void SampleNearest(const SampleJob& job, Host& host) {
  VisitBits(job.type, [&](auto bits) {
    VisitRank(job.rank, [&](auto rank) { RunSampleBody<decltype(bits), decltype(rank)::value, 1>(job, host); });
  });
}

}  // namespace ortops::cuda
