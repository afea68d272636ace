// One function per job, each in the file of its name.
#pragma once

#include "cpp_ops/core/device.h"

namespace ortops::cuda {

void Sample(const SampleJob& job, Host& host);
void SampleNearest(const SampleJob& job, Host& host);
void SampleGrad(const SampleGradJob& job, Host& host);
// Also adds the terms of dX to `image_sums`, if those are given, in the job's arithmetic.
void SampleGridGrad(const SampleGradJob& job, void* image_sums, Host& host);
void Attention(const AttentionJob& job, Host& host);
void AffineGrid(const AffineGridJob& job, Host& host);
void AffineGridGrad(const AffineGridGradJob& job, Host& host);
void Resize(const ResizeJob& job, Host& host);
void ResizeGrad(const ResizeGradJob& job, Host& host);
void ResizeNearest(const ResizeNearestJob& job, Host& host);
void Resize2D(const ResizeJob& job, Host& host);
void Resize2D(const ResizeCubicJob& job, Host& host);
void ResizeReducing(const ResizeArgMaxJob& job, Host& host);
void ResizeReducing(const ResizeSoftmaxSumJob& job, Host& host);
void RoiAlign(const RoiAlignJob& job, Host& host);
void Correlation(const CorrelationJob& job, Host& host);

}  // namespace ortops::cuda
