// A tensor that owns its elements, in ordinary host memory.
#pragma once

#include <cstdint>
#include <vector>

#include "cpp_ops/core/tensor.h"

namespace ortops::testing {

int64_t Product(const Shape& shape);

struct Array {
  DataType type = DataType::kFloat32;
  Shape shape;
  std::vector<uint8_t> bytes;
  bool given = false;  // false for an omitted input, or an output that is switched off

  int64_t Count() const { return static_cast<int64_t>(bytes.size() / SizeOf(type)); }
  double Get(int64_t index) const;
  void Set(int64_t index, double value);  // rounds to the type
  void SetBits(int64_t index, uint64_t bits);
};

Array Zeros(DataType type, const Shape& shape);
Array Int64Vector(const Shape& values);

// Where element (n, c, pixel) of a batch of images lies. A grid's components are its channels.
struct ImageView {
  ImageView(const Shape& shape, bool channels_last);
  int64_t At(int64_t n, int64_t c, int64_t pixel) const {
    if (batch == 1) n = 0;  // it serves any batch
    return channels_last ? (n * pixels + pixel) * channels + c : (n * channels + c) * pixels + pixel;
  }
  int Rank() const { return static_cast<int>(spatial.size()); }
  int64_t Length(int k) const { return spatial[spatial.size() - 1 - k]; }  // k counts x, y, z
  int64_t Index(int64_t pixel, int k) const;

  bool channels_last;
  int64_t batch, channels;
  Shape spatial;
  int64_t pixels;
};

Shape ImageShapeOf(int64_t batch, int64_t channels, Shape spatial, bool channels_last);

}  // namespace ortops::testing
