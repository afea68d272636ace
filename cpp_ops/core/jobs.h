// Checked descriptions of work, the same for every device. Except in a ZeroJob, no tensor is empty.
#pragma once

#include <cstdint>
#include <memory>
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

// A batch of images and the batch made from it. With one channel both layouts are planar. Where one image serves the
// whole batch, `in.batch_stride` is 0.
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

// `out` has K columns and P rows. The output has one element for each point.
struct CorrelationJob : Sampler {
  const void* features;
  Layout queries;  // of the features, with a pixel for each query
  bool multiply_padding;
  void* output;
};

struct AttentionJob {
  DataType type, location_type;
  int rank;
  Sampling sampling;
  Units units;
  int64_t batch, pixels, heads, channels, queries, levels;
  int64_t points;                       // of all levels together
  bool shared_value, shared_locations;  // one item serves the whole batch
  const int64_t* level_points;          // host memory; null where all levels have equally many
  const int64_t* level_sizes;           // host memory, [levels, rank], each row ordered like a shape
  const void* value;
  const void* locations;
  const void* weights;
  void* output;

  int64_t PointsOf(int64_t level) const { return level_points != nullptr ? level_points[level] : points / levels; }

  // Along x, y or z. A level without pixels has no length along any, so that no product of them can overflow.
  int64_t LevelLength(int64_t level, int axis) const {
    const int64_t* size = level_sizes + level * rank;
    return size[0] == 0 || size[1] == 0 || size[rank - 1] == 0 ? 0 : size[rank - 1 - axis];
  }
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

struct ResizeCubicJob : ResizeJob {
  CubicResizing cubic;
};

// `out` is the planar tensor that is never stored. The output lacks its channels, or else its depth.
struct ReducingResize : ResizeJob {
  bool over_depth;
  const void* factors;  // rows of a multiplier and a divisor, which each resized value meets in turn
  int64_t factor_rows;
};

struct ResizeArgMaxJob : ReducingResize {
  bool select_last, behind_softmax;
};

struct ResizeSoftmaxSumJob : ReducingResize {
  const void* weights;
};

struct RoiAlignJob {
  DataType type;
  int64_t batch, channels, regions;
  Layout in, out;
  RegionSampling sampling;
  const void* image;
  const void* rois;
  const int64_t* batch_indices;  // not checked yet, since they lie on the kernel's device
  void* output;
};

// `channels` are the input's. Each of the output's, the features, sums the taps of its group's channels.
struct DeformConvJob : ImagePair, Convolving {
  int64_t features;
  const void* image;
  const void* weights;
  const void* offsets;
  const void* bias;  // either of these may be null
  const void* mask;
  void* output;

  int64_t Taps() const { return kernel[0] * kernel[1]; }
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

// The operator Resize, which runs on the CPU alone.
struct Chain;
struct ChainJob {
  std::shared_ptr<const Chain> chain;
};

using Job = std::variant<ZeroJob, SampleJob, SampleGradJob, AttentionJob, AffineGridJob, AffineGridGradJob, ResizeJob,
                         ResizeGradJob, ResizeNearestJob, ResizeCubicJob, ResizeArgMaxJob, ResizeSoftmaxSumJob,
                         RoiAlignJob, DeformConvJob, CorrelationJob, ChainJob>;

inline bool SharesImage(const ImagePair& job) { return job.in.batch_stride == 0; }

inline int64_t InputElements(const ImagePair& job) {
  return (job.batch - 1) * job.in.batch_stride + job.channels * job.in.pixels;
}

inline int64_t InputBytes(const ImagePair& job) { return InputElements(job) * static_cast<int64_t>(SizeOf(job.type)); }

// Nearest follows the coordinates' own precision, so that its ties are PyTorch's.
constexpr bool NeedsDoubleCoordinates(DataType image, DataType coordinates, Mode mode) {
  return coordinates == DataType::kFloat64 || (image == DataType::kFloat64 && mode != Mode::kNearest);
}

}  // namespace ortops
