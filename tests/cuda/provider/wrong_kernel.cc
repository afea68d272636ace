// Stands before RoiAlign's CUDA kernel, and spoils it as WRONG_KERNEL says, so that tests can see the self-check
// notice.
#include <cstdlib>
#include <stdexcept>
#include <string_view>

#include "cuda_ops/kernels.h"

namespace ortops::cuda {

void RightRoiAlign(const RoiAlignJob& job, Host& host);

void RoiAlign(const RoiAlignJob& job, Host& host) {
  const char* variable = std::getenv("WRONG_KERNEL");
  const std::string_view fault = variable != nullptr && job.type == DataType::kFloat32 ? variable : "";
  if (fault == "crashes") std::abort();
  if (fault == "fails") throw std::runtime_error("launching a CUDA kernel failed on purpose");
  RoiAlignJob spoilt = job;
  if (fault == "differs") spoilt.sampling.scale *= 1.01F;
  RightRoiAlign(spoilt, host);
}

}  // namespace ortops::cuda
