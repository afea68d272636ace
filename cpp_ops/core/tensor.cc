#include "cpp_ops/core/tensor.h"

#include <algorithm>

namespace ortops {

const char* ToText(DataType type) {
  switch (type) {
    case DataType::kFloat32:
      return "float32";
    case DataType::kFloat64:
      return "float64";
    case DataType::kFloat16:
      return "float16";
    case DataType::kBFloat16:
      return "bfloat16";
    case DataType::kUint8:
      return "uint8";
    case DataType::kInt8:
      return "int8";
    case DataType::kBool:
      return "bool";
    case DataType::kUint16:
      return "uint16";
    case DataType::kInt16:
      return "int16";
    case DataType::kInt32:
      return "int32";
    case DataType::kInt64:
      return "int64";
  }
  return "an unsupported type";
}

bool IsEmpty(const Shape& shape) { return std::find(shape.begin(), shape.end(), 0) != shape.end(); }

uint64_t CountBytes(const char* what, DataType type, const Shape& shape) {
  // A failed request near 2^63 damages ONNX Runtime's arena for good. An empty tensor only needs strides that fit.
  const uint64_t most = IsEmpty(shape) ? INT64_MAX : (uint64_t{1} << 48U) - 1;
  uint64_t bytes = SizeOf(type);
  for (const int64_t length : shape) {
    const uint64_t factor = std::max<uint64_t>(length, 1);
    Require(factor <= most / bytes, what, " of shape ", shape, " is too large: it must stay under 2^48 bytes");
    bytes *= factor;
  }
  return IsEmpty(shape) ? 0 : bytes;
}

void Outputs::RequireWithinLimit(const char* what, const Shape& shape, uint64_t bytes) const {
  Require(max_bytes_ == 0 || bytes <= max_bytes_, what, " of shape ", shape, " is too large: it takes ", bytes,
          " bytes, above the limit of ", max_bytes_, " set by ORTOPS_MAX_OUTPUT_BYTES");
}

void Outputs::RequireStorable(const char* what, DataType type, const Shape& shape) const {
  const uint64_t bytes = CountBytes(what, type, shape);
  RequireWithinLimit(what, shape, bytes);
  RequireCapacity(what + (" of shape " + ToText(shape)), bytes);
}

Buffer Outputs::Make(size_t index, DataType type, const Shape& shape) {
  if (!IsWanted(index)) return {};
  const uint64_t bytes = CountBytes("an output", type, shape);
  RequireWithinLimit("an output", shape, bytes);
  void* data = Allocate(index, type, shape);
  return data == nullptr || bytes == 0 ? Buffer{} : Buffer{data, static_cast<size_t>(bytes)};
}

}  // namespace ortops
