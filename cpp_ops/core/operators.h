// The table of operators. It knows neither ONNX Runtime nor a device.
#pragma once

#include <vector>

#include "cpp_ops/core/attributes.h"
#include "cpp_ops/core/jobs.h"
#include "cpp_ops/core/tensor.h"

namespace ortops {

struct InputSpec {
  const char* name;
  bool on_host = false;  // sizes and scales, which are read while checking shapes
  bool optional = false;
};

struct Overload {
  std::vector<DataType> inputs, outputs;
};

enum class Devices : uint8_t { kCpuAndCuda, kCpu };

struct Operator {
  const char* name;
  std::vector<InputSpec> inputs;
  bool optional_outputs;
  std::vector<Overload> overloads;
  Attributes (*read_attributes)(const AttributeReader&);
  Job (*prepare)(const Attributes&, const Inputs&, Outputs&);
  bool samples = false;  // whether it has a `mode`
  Devices devices = Devices::kCpuAndCuda;
};

const std::vector<Operator>& Operators();

// Both throw InvalidArgument. The first is for when a session is created, the second for each run.
Attributes CheckAttributes(const Operator& op, const Overload& overload, const AttributeReader& node);
Job Prepare(const Operator& op, const Overload& overload, const Attributes& attributes, const Inputs& inputs,
            Outputs& outputs);

}  // namespace ortops
