// One point at a time, with 64-bit indices: for the extreme shapes that the vector kernels do not take.
#pragma once

#include "cpp_ops/core/device.h"

namespace ortops::cpu {

// Past 2^22, a float holds no fraction of a pixel, and a resize's axis tables could dwarf its output.
bool HasShortAxes(const Layout& image);

// Vector kernels hold pixel numbers in int32 and axis positions in float.
bool FitsVectorKernels(const Layout& image);
bool FitsVectorKernels(const Sampler& sampler);

// The image of one level of an attention job, with all the job's locations as its grid.
Sampler LevelSampler(const AttentionJob& job, int64_t level);

void RunScalar(const SampleJob& job, Host& host);
void RunScalar(const SampleGradJob& job, Host& host);
void RunScalar(const AttentionJob& job, Host& host);
void RunScalar(const ResizeGradJob& job, Host& host);
void RunScalar(const ResizeArgMaxJob& job, Host& host);
void RunScalar(const ResizeSoftmaxSumJob& job, Host& host);
void RunScalar(const CorrelationJob& job, Host& host);

}  // namespace ortops::cpu
