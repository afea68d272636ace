// Checked descriptions of work, the same for every device. Except in a ZeroJob, no tensor is empty.
#pragma once

#include <cstdint>
#include <variant>

#include "cpp_ops/core/attributes.h"
#include "cpp_ops/core/coordinates.h"
#include "cpp_ops/core/element.h"
#include "cpp_ops/core/layout.h"
#include "cpp_ops/core/resize_axis.h"

namespace ortops {

// All that is left to do when a tensor is empty: up to two outputs are sums of nothing.
struct ZeroJob {
  void* data[2];
  size_t bytes[2];
};

// A batch of images and the batch made from it. With one channel both layouts are planar.
struct ImagePair {
  DataType type;
  int64_t batch, channels;
  bool channels_last;
  Layout in, out;
};

struct Sampler : ImagePair {
  int rank;
  Sampling sampling;
  Source source;
  const void* image;
};

struct SampleJob : Sampler {
  void* output;
};

struct SampleGradJob : Sampler {
  const void* output_grad;
  void* image_grad;  // either of these may be null
  void* grid_grad;   // laid out like the source
  bool deterministic;
};

struct AttentionJob {
  DataType type, location_type;
  int rank;
  Sampling sampling;
  Units units;
  int64_t batch, pixels, heads, channels, queries, levels, points;
  const int64_t* level_sizes;  // host memory, [levels, rank], each row ordered like a shape
  const void* value;
  const void* locations;
  const void* weights;
  void* output;
};

struct AffineGridShape {
  DataType type;
  int rank;
  int64_t batch, size[kMaxRank];
  BaseMap base[kMaxRank];
};

struct AffineGridJob : AffineGridShape {
  const void* theta;
  void* grid;
};

struct AffineGridGradJob : AffineGridShape {
  const void* grid_grad;
  void* theta_grad;
};

struct ResizeJob : ImagePair {
  LinearAxis axes[kMaxRank];
  const void* image;
  void* output;
};

struct ResizeGradJob : ImagePair {
  LinearAxis axes[kMaxRank];
  const void* output_grad;
  void* image_grad;
};

struct ResizeNearestJob : ImagePair {
  NearestAxis axes[kMaxRank];
  const void* image;
  void* output;
};

using Job = std::variant<ZeroJob, SampleJob, SampleGradJob, AttentionJob, AffineGridJob, AffineGridGradJob, ResizeJob,
                         ResizeGradJob, ResizeNearestJob>;

inline int64_t InputBytes(const ImagePair& job) {
  return job.batch * job.in.batch_stride * static_cast<int64_t>(SizeOf(job.type));
}

// Nearest follows the coordinates' own precision, so that its ties are PyTorch's.
constexpr bool NeedsDoubleCoordinates(DataType image, DataType coordinates, Mode mode) {
  return coordinates == DataType::kFloat64 || (image == DataType::kFloat64 && mode != Mode::kNearest);
}

}  // namespace ortops
