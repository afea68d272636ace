#include "tests/cuda/runtime_node.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "cpp_ops/ort/ortops.h"
#include "tests/cuda/device.h"

namespace ortops::testing {
namespace {

// Behind ONNX Runtime's opaque pointers: a status is a string, a value and its shape are a Tensor, and the kernel's
// info, context and allocator are all the RuntimeNode.
template <class To, class From>
To* As(const From* pointer) {
  return reinterpret_cast<To*>(const_cast<From*>(pointer));
}

OrtStatus* Fail(const char* message) { return As<OrtStatus>(new std::string(message)); }

template <class T, class Value>
OrtStatus* Give(T* out, const Value& value) {
  *out = static_cast<T>(value);
  return nullptr;
}

template <class Body>
OrtStatus* Guarded(const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    return Fail(error.what());
  }
}

template <class T>
OrtStatus* ReadAttribute(const OrtKernelInfo* info, const char* name, T* out) noexcept {
  const auto& attributes = As<RuntimeNode>(info)->node.attributes;
  const auto found = attributes.find(name);
  const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  return value == nullptr ? Fail("no such attribute") : Give(out, *value);
}

OrtStatus* GiveText(const std::string& text, char* out, size_t* size) {
  if (out != nullptr) std::memcpy(out, text.c_str(), text.size() + 1);
  return Give(size, text.size() + 1);
}

void AddKernelInfo(OrtApi& api) {
  api.KernelInfoGetAttribute_int64 = ReadAttribute<int64_t>;
  api.KernelInfoGetAttribute_float = ReadAttribute<float>;
  api.KernelInfoGetAttribute_string = [](auto info, auto name, auto out, auto size) noexcept {
    std::string text;
    OrtStatus* status = ReadAttribute(info, name, &text);
    return status != nullptr ? status : GiveText(text, out, size);
  };
  const auto no_list = [](auto, auto, auto, auto) noexcept { return Fail("no such attribute"); };
  api.KernelInfoGetAttributeArray_int64 = no_list;
  api.KernelInfoGetAttributeArray_float = no_list;
  api.KernelInfo_GetOutputCount = [](auto info, auto out) noexcept {
    return Give(out, As<RuntimeNode>(info)->node.overload->outputs.size());
  };
  api.KernelInfo_GetOutputName = [](auto info, auto index, auto out, auto size) noexcept {
    return GiveText(As<RuntimeNode>(info)->node.wanted[index] ? "output" : "", out, size);
  };
}

void AddTensors(OrtApi& api) {
  api.GetTensorTypeAndShape = [](auto value, auto out) noexcept {
    return Give(out, As<OrtTensorTypeAndShapeInfo>(value));
  };
  api.ReleaseTensorTypeAndShapeInfo = [](OrtTensorTypeAndShapeInfo*) {};
  api.GetTensorElementType = [](auto info, auto out) noexcept { return Give(out, As<Tensor>(info)->type); };
  api.GetDimensionsCount = [](auto info, auto out) noexcept { return Give(out, As<Tensor>(info)->shape.size()); };
  api.GetDimensions = [](auto info, auto out, auto count) noexcept -> OrtStatus* {
    std::copy_n(As<Tensor>(info)->shape.begin(), count, out);
    return nullptr;
  };
  api.GetTensorMutableData = [](auto value, auto out) noexcept { return Give(out, As<char>(As<Tensor>(value)->data)); };
  api.GetTensorMemoryInfo = [](auto value, auto out) noexcept { return Give(out, As<OrtMemoryInfo>(value)); };
}

OrtValue* MakeOutput(RuntimeNode& self, size_t index, const Shape& shape) {
  Tensor& output = self.outputs.at(index);
  output = {output.data, self.node.overload->outputs[index], shape, true};
  if (output.data == nullptr && Product(shape) > 0) {
    const size_t size = SizeOf(output.type);
    self.output_memory.push_back(device::Allocate((Product(shape) + self.misalignment) * size));
    output.data = static_cast<char*>(self.output_memory.back().get()) + self.misalignment * size;
  }
  return As<OrtValue>(&output);
}

void AddContext(OrtApi& api) {
  api.KernelContext_GetInputCount = [](auto context, auto out) noexcept {
    return Give(out, As<RuntimeNode>(context)->node.op->inputs.size());
  };
  api.KernelContext_GetInput = [](auto context, auto index, auto out) noexcept {
    const Tensor& input = As<RuntimeNode>(context)->inputs[index];
    return Give(out, input.given ? As<OrtValue>(&input) : nullptr);
  };
  api.KernelContext_GetOutput = [](auto context, auto index, auto lengths, auto rank, auto out) noexcept {
    return Guarded([&] { return Give(out, MakeOutput(*As<RuntimeNode>(context), index, {lengths, lengths + rank})); });
  };
  api.KernelContext_GetGPUComputeStream = [](auto context, auto out) noexcept {
    return Give(out, As<RuntimeNode>(context)->stream);
  };
}

// A runtime before 1.28, whose memory is not tied to a stream. Its GetScratchBuffer can end the process, and is left
// out.
void AddScratch(OrtApi& api) {
  api.KernelContext_GetAllocator = [](auto context, auto, auto out) noexcept {
    return Give(out, As<OrtAllocator>(context));
  };
  api.ReleaseAllocator = [](OrtAllocator*) {};
  api.AllocatorAlloc = [](auto allocator, auto bytes, auto out) noexcept {
    RuntimeNode& self = *As<RuntimeNode>(allocator);
    if (self.out_of_memory) return Fail("the arena is full");
    return Guarded([&] { return Give(out, self.scratch_memory.emplace_back(device::Allocate(bytes)).get()); });
  };
  api.AllocatorFree = [](auto allocator, auto) noexcept -> OrtStatus* {
    ++As<RuntimeNode>(allocator)->blocks_freed;
    return nullptr;
  };
}

const OrtApi* Api(uint32_t /*version*/) noexcept {
  static const OrtApi table = [] {
    OrtApi api{};
    api.CreateStatus = [](auto, auto message) noexcept { return Fail(message); };
    api.GetErrorMessage = [](auto status) noexcept { return As<std::string>(status)->c_str(); };
    api.ReleaseStatus = [](OrtStatus* status) { delete As<std::string>(status); };
    for (const auto add : {AddKernelInfo, AddTensors, AddContext, AddScratch}) add(api);
    return api;
  }();
  return &table;
}

void Raise(OrtStatus* status) {
  const std::unique_ptr<std::string> message(As<std::string>(status));
  if (message) throw std::runtime_error(*message);
}

}  // namespace

const std::vector<const OrtCustomOp*>& RegisteredOps() {
  static std::vector<const OrtCustomOp*> ops;
  if (!ops.empty()) return ops;
  const OrtApiBase base{Api, nullptr};
  const char* problem = OrtopsAddOperators(&base, [](const OrtCustomOp* op) {
    ops.push_back(op);
    return true;
  });
  if (problem != nullptr) throw std::runtime_error(problem);
  return ops;
}

const OrtCustomOp& FindCudaOp(const Node& node) {
  std::vector<const OrtCustomOp*> found;
  for (const OrtCustomOp* op : RegisteredOps()) {
    if (!node.Is(op->GetName(op)) || std::strcmp(op->GetExecutionProviderType(op), kCudaProvider) != 0) continue;
    std::vector<DataType> types(op->GetInputTypeCount(op));
    for (size_t i = 0; i < types.size(); ++i) types[i] = static_cast<DataType>(op->GetInputType(op, i));
    if (types == node.overload->inputs) found.push_back(op);
  }
  if (found.size() == 1) return *found[0];
  throw std::runtime_error(std::to_string(found.size()) + " CUDA operators match an overload of " + node.op->name);
}

RuntimeNode::RuntimeNode(Node description, void* queue)
    : node(std::move(description)), stream(queue), op(FindCudaOp(node)) {
  void* made = nullptr;
  Raise(op.CreateKernelV2(&op, Api(ORT_API_VERSION), As<OrtKernelInfo>(this), &made));
  kernel = {made, op.KernelDestroy};
}

void RuntimeNode::Compute() {
  Raise(op.KernelComputeV2(kernel.get(), As<OrtKernelContext>(this)));
  if (blocks_freed != 0) throw std::runtime_error("scratch memory was freed while the stream may still use it");
}

}  // namespace ortops::testing
