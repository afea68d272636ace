// Lets benchmarks/cuda/kernels.py call the registered CUDA operators on PyTorch's tensors, without ONNX Runtime.
#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

#include "cuda_ops/tuning.h"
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

ORTOPS_BENCHMARK_API const char* Create(const char* name, void* const* outputs, int output_count) {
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
    for (int i = 0; i < output_count; ++i) current->outputs.at(i).data = outputs[i];
  });
}

// Sets one member of the kernels' tuning, and all others to their defaults. An empty name sets none.
ORTOPS_BENCHMARK_API const char* Tune(const char* name, int64_t value) {
  return ErrorOf([&] {
    ortops::cuda::Tuning& tuning = ortops::cuda::CurrentTuning() = {};
    const std::string member = name;
    if (member == "busy_threads") {
      tuning.busy_threads = value;
    } else if (member == "team_threads") {
      tuning.team_threads = value;
    } else if (member == "longest_walk") {
      tuning.longest_walk = value;
    } else if (member == "fuse_gradients") {
      tuning.fuse_gradients = value != 0;
    } else if (!member.empty()) {
      throw std::invalid_argument("the tuning has no " + member);
    }
  });
}

// Runs the node that was created last.
ORTOPS_BENCHMARK_API const char* Compute(void* stream) {
  return ErrorOf([&] {
    current->stream = stream;
    current->Compute();
  });
}
