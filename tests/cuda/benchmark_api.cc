// Lets benchmarks/gpu.py call the registered CUDA operators on PyTorch's tensors, without ONNX Runtime.
#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

#include "tests/cuda/runtime_node.h"

#define ORTOPS_BENCHMARK_API extern "C" __attribute__((visibility("default")))

namespace {

using ortops::testing::Node;
using ortops::testing::RuntimeNode;

Node next_node;
ortops::Inputs next_inputs;
size_t input_count = 0;
std::unique_ptr<RuntimeNode> current;

template <class Body>
const char* ErrorOf(const Body& body) {
  static std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

// Describe a node with the first three, then create it. Each returns null, or an error.
ORTOPS_BENCHMARK_API const char* SetNumber(const char* name, int64_t value) {
  return ErrorOf([&] { next_node.attributes[name] = value; });
}

ORTOPS_BENCHMARK_API const char* SetText(const char* name, const char* value) {
  return ErrorOf([&] { next_node.attributes[name] = std::string(value); });
}

ORTOPS_BENCHMARK_API const char* AddInput(const void* data, int type, const int64_t* shape, int rank) {
  return ErrorOf([&] {
    next_inputs.at(input_count++) = {data, static_cast<ortops::DataType>(type), {shape, shape + rank}, true};
  });
}

ORTOPS_BENCHMARK_API const char* Create(const char* name, void* output) {
  return ErrorOf([&] {
    Node node = std::exchange(next_node, {});
    const ortops::Inputs inputs = next_inputs;
    next_inputs.fill(ortops::Tensor());
    const auto count = static_cast<ptrdiff_t>(std::exchange(input_count, 0));
    node.op = &ortops::testing::FindOperator(name);
    for (const ortops::Overload& overload : node.op->overloads) {
      const auto has_type = [](const ortops::Tensor& input, ortops::DataType type) { return input.type == type; };
      if (std::equal(inputs.begin(), inputs.begin() + count, overload.inputs.begin(), has_type))
        node.overload = &overload;
    }
    if (node.overload == nullptr) throw std::invalid_argument("no overload takes these types");
    current = std::make_unique<RuntimeNode>(node, nullptr);
    current->inputs = inputs;
    current->outputs[0].data = output;
  });
}

// Runs the node that was created last.
ORTOPS_BENCHMARK_API const char* Compute(void* stream) {
  return ErrorOf([&] {
    current->stream = stream;
    current->Compute();
  });
}
