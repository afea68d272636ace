// Shape checks that the operators share.
#pragma once

#include "cpp_ops/core/jobs.h"
#include "cpp_ops/core/tensor.h"

namespace ortops {

// A shape of the form [N, C, spatial...] or [N, spatial..., C]. A grid's components are its channels.
struct ImageShape {
  int64_t batch, channels;
  Shape spatial;
  bool channels_last;

  int Rank() const { return static_cast<int>(spatial.size()); }
  Shape Full() const;
  ImageShape Resized(Shape new_spatial) const { return {batch, channels, std::move(new_spatial), channels_last}; }
};

// Requires two or three spatial axes.
ImageShape SplitShape(const char* name, const Shape& shape, bool channels_last);

// No shape may be empty.
Layout MakeLayout(const ImageShape& shape);
ImagePair MakeImagePair(DataType type, const ImageShape& in, const ImageShape& out);

// The elements of an int64 vector in host memory.
Shape ReadSizes(const char* name, const Tensor& sizes, int64_t count);

void RequireNotNegative(const char* name, const Shape& sizes);
void RequirePositive(const char* name, const Shape& sizes);
void RequireRank(const char* name, const Shape& shape, size_t rank);
void RequireShape(const char* name, const Shape& actual, const Shape& expected);
void RequireSameBatch(const char* name, int64_t batch, const char* other_name, int64_t other_batch);

// An image without pixels is all padding, so only zeros can be read from it.
void RequirePixelsOrZeros(const char* name, const Shape& spatial, Padding padding);

// The batch size of the output, where a batch of 1 serves any other.
int64_t CommonBatch(const char* name, int64_t batch, const char* other_name, int64_t other_batch);

inline ZeroJob Zero(Buffer first = {}, Buffer second = {}) {
  return {{first.data, second.data}, {first.bytes, second.bytes}};
}

}  // namespace ortops
