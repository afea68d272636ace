#include "tests/native/harness/array.h"

#include <cstring>
#include <functional>
#include <numeric>

namespace ortops::testing {
namespace {

template <class T>
double Load(const std::vector<uint8_t>& bytes, int64_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return static_cast<double>(value);
}

}  // namespace

int64_t Product(const Shape& shape) {
  if (IsEmpty(shape)) return 0;  // the other lengths may be huge
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

double Array::Get(int64_t index) const {
  if (type == DataType::kUint8 || type == DataType::kBool) return bytes[index];
  if (type == DataType::kInt8) return Load<int8_t>(bytes, index);
  if (type == DataType::kUint16) return Load<uint16_t>(bytes, index);
  if (type == DataType::kInt16) return Load<int16_t>(bytes, index);
  if (type == DataType::kInt32) return Load<int32_t>(bytes, index);
  if (type == DataType::kInt64) return Load<int64_t>(bytes, index);
  return ReadFloating<double>(bytes.data(), type, index);
}

void Array::Set(int64_t index, double value) {
  if (type == DataType::kUint8) return SetBits(index, Narrow<uint8_t>(value));
  if (!IsFloating(type)) return SetBits(index, static_cast<int64_t>(value));
  WriteFloating(bytes.data(), type, index, value);
}

void Array::SetBits(int64_t index, uint64_t bits) {
  VisitBits(type, [&](auto zero) {
    const auto value = static_cast<decltype(zero)>(bits);
    std::memcpy(bytes.data() + index * sizeof(value), &value, sizeof(value));
  });
}

Array Zeros(DataType type, const Shape& shape) {
  return {type, shape, std::vector<uint8_t>(Product(shape) * SizeOf(type)), true};
}

Array Int64Vector(const Shape& values) {
  Array array = Zeros(DataType::kInt64, {static_cast<int64_t>(values.size())});
  for (int64_t i = 0; i < array.Count(); ++i) array.SetBits(i, values[i]);
  return array;
}

ImageView::ImageView(const Shape& shape, bool channels_last)
    : channels_last(channels_last),
      batch(shape[0]),
      channels(channels_last ? shape.back() : shape[1]),
      spatial(shape.begin() + (channels_last ? 1 : 2), shape.end() - (channels_last ? 1 : 0)),
      pixels(Product(spatial)) {}

int64_t ImageView::Index(int64_t pixel, int k) const {
  for (int inner = 0; inner < k; ++inner) pixel /= Length(inner);
  return pixel % Length(k);
}

Shape ImageShapeOf(int64_t batch, int64_t channels, Shape spatial, bool channels_last) {
  spatial.insert(channels_last ? spatial.end() : spatial.begin(), channels);
  spatial.insert(spatial.begin(), batch);
  return spatial;
}

}  // namespace ortops::testing
