// What an operator sees of its inputs and outputs, on any device.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "cpp_ops/core/element.h"
#include "cpp_ops/core/error.h"

namespace ortops {

using Shape = std::vector<int64_t>;

const char* ToText(DataType type);

struct Tensor {
  const void* data = nullptr;
  DataType type = DataType::kFloat32;
  Shape shape;
  bool given = false;  // false for an omitted input
};

inline constexpr size_t kMaxInputs = 9;
using Inputs = std::array<Tensor, kMaxInputs>;

bool IsEmpty(const Shape& shape);

// Refuses a tensor that no machine could hold.
uint64_t CountBytes(const char* what, DataType type, const Shape& shape);

struct Buffer {
  void* data = nullptr;  // null when the output is empty or switched off
  size_t bytes = 0;
};

class Outputs {
 public:
  // `max_bytes` is the host's limit for one output, or 0 for none.
  explicit Outputs(uint64_t max_bytes) : max_bytes_(max_bytes) {}
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  virtual ~Outputs() = default;

  // Refuses a size that is too large before anything is allocated.
  Buffer Make(size_t index, DataType type, const Shape& shape);
  // The same check for a tensor that is never stored, but takes as much work.
  void RequireStorable(const char* what, DataType type, const Shape& shape) const;

 private:
  void RequireWithinLimit(const char* what, const Shape& shape, uint64_t bytes) const;
  virtual void RequireCapacity(const std::string& /*what*/, uint64_t /*bytes*/) const {}
  virtual bool IsWanted(size_t index) const = 0;
  virtual void* Allocate(size_t index, DataType type, const Shape& shape) = 0;

  uint64_t max_bytes_;
};

}  // namespace ortops
