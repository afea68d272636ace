#include "cpp_ops/core/image_shape.h"

#include <algorithm>

namespace ortops {

Layout MakeLayout(const ImageShape& shape) {
  Layout layout{{1, 1, 1}, 1, 1, 1, 0};
  std::copy(shape.spatial.rbegin(), shape.spatial.rend(), layout.size);
  layout.pixels = layout.size[0] * layout.size[1] * layout.size[2];
  layout.pixel_stride = shape.channels_last ? shape.channels : 1;
  layout.channel_stride = shape.channels_last ? 1 : layout.pixels;
  layout.batch_stride = layout.pixels * shape.channels;
  return layout;
}

Shape ImageShape::Full() const {
  Shape full;
  full.reserve(spatial.size() + 2);
  full.push_back(batch);
  if (!channels_last) full.push_back(channels);
  for (const int64_t length : spatial) full.push_back(length);
  if (channels_last) full.push_back(channels);
  return full;
}

ImageShape SplitShape(const char* name, const Shape& shape, bool channels_last) {
  Require(shape.size() == 4 || shape.size() == 5, name, " has shape ", shape, " of rank ", shape.size(),
          ", but must have rank 4 or 5");
  if (channels_last) return {shape[0], shape.back(), {shape.begin() + 1, shape.end() - 1}, true};
  return {shape[0], shape[1], {shape.begin() + 2, shape.end()}, false};
}

ImagePair MakeImagePair(DataType type, const ImageShape& in, const ImageShape& out) {
  ImagePair pair{type, out.batch, in.channels, in.channels_last && in.channels > 1, MakeLayout(in), MakeLayout(out)};
  if (in.batch != out.batch) pair.in.batch_stride = 0;
  return pair;
}

Shape ReadSizes(const char* name, const Tensor& sizes, int64_t count) {
  Require(sizes.shape.size() == 1 && sizes.shape[0] == count, name, " has shape ", sizes.shape,
          ", but must be a vector of ", count, " elements");
  const auto* first = static_cast<const int64_t*>(sizes.data);
  return {first, first + count};
}

void RequireNotNegative(const char* name, const Shape& sizes) {
  Require(std::all_of(sizes.begin(), sizes.end(), [](int64_t length) { return length >= 0; }), name,
          " gives the spatial size ", sizes, ", but a length must not be negative");
}

void RequirePositive(const char* name, const Shape& sizes) {
  Require(std::all_of(sizes.begin(), sizes.end(), [](int64_t length) { return length > 0; }), name,
          " gives the spatial size ", sizes, ", but every length must be positive");
}

void RequireRank(const char* name, const Shape& shape, size_t rank) {
  Require(shape.size() == rank, name, " has shape ", shape, " of rank ", shape.size(), ", but must have rank ", rank);
}

void RequireShape(const char* name, const Shape& actual, const Shape& expected) {
  Require(actual == expected, name, " has shape ", actual, ", but must have shape ", expected);
}

void RequireSameBatch(const char* name, int64_t batch, const char* other_name, int64_t other_batch) {
  Require(batch == other_batch, name, " has batch size ", batch, " and ", other_name, " has ", other_batch,
          ", but the batch sizes must be equal");
}

void RequirePixelsOrZeros(const char* name, const Shape& spatial, Padding padding) {
  Require(!IsEmpty(spatial) || padding == Padding::kZeros, name, " has the spatial size ", spatial,
          ", but must have pixels unless padding_mode is 'zeros'");
}

int64_t CommonBatch(const char* name, int64_t batch, const char* other_name, int64_t other_batch) {
  Require(batch == other_batch || batch == 1 || other_batch == 1, name, " has batch size ", batch, " and ", other_name,
          " has ", other_batch, ", but the batch sizes must be equal, or one of them 1");
  return batch == 1 ? other_batch : batch;
}

}  // namespace ortops
