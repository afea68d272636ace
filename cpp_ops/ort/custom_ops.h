// One OrtCustomOp for each operator, combination of types and device.
#pragma once

#include <vector>

#include "cpp_ops/core/device.h"
#include "cpp_ops/core/operators.h"
#include "cpp_ops/ort/api.h"

namespace ortops::ort {

struct Device {
  const char* provider;
  void (*run)(const Job&, Host&);
  bool has_own_memory;
};

struct CustomOp : OrtCustomOp {
  const Operator* op;
  const Overload* overload;
  Device device;
  std::vector<DataType> input_types;  // the overload's, or those with float16 scales
};

const std::vector<CustomOp>& CustomOps();

}  // namespace ortops::ort
