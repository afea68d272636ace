#include "cpp_ops/ort/kernel_call.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "cpp_ops/ort/stream_memory.h"

namespace ortops::ort {
namespace {

Tensor ReadTensor(const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  Check(Api().GetTensorTypeAndShape(value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> owned(info);
  ONNXTensorElementDataType type{};
  size_t rank = 0;
  Check(Api().GetTensorElementType(info, &type));
  Check(Api().GetDimensionsCount(info, &rank));
  Shape shape(rank);
  Check(Api().GetDimensions(info, shape.data(), rank));
  void* data = nullptr;
  Check(Api().GetTensorMutableData(const_cast<OrtValue*>(value), &data));  // the API has no const getter
  return {data, static_cast<DataType>(type), std::move(shape), true};
}

}  // namespace

KernelCall::~KernelCall() {
  for (void* memory : scratch_) {
    if (memory != nullptr) Succeeded(Api().AllocatorFree(allocator_.get(), memory));
  }
}

Inputs KernelCall::ReadInputs() const {
  size_t count = 0;
  Check(Api().KernelContext_GetInputCount(context_, &count));
  Inputs inputs;
  for (size_t i = 0; i < std::min(count, kMaxInputs); ++i) {
    const OrtValue* value = nullptr;
    Check(Api().KernelContext_GetInput(context_, i, &value));
    if (value != nullptr) inputs[i] = ReadTensor(value);
  }
  return inputs;
}

void* KernelCall::Allocate(size_t index, DataType /*type*/, const Shape& shape) {
  OrtValue* value = nullptr;
  Check(Api().KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value));
  if (value == nullptr) return nullptr;
  output_ = value;
  void* data = nullptr;
  Check(Api().GetTensorMutableData(value, &data));
  return data;
}

void* KernelCall::Scratch(size_t bytes) {
  const OrtMemoryInfo* device = nullptr;
  Check(Api().GetTensorMemoryInfo(output_, &device));
  if (!allocator_) {
    OrtAllocator* allocator = nullptr;
    Check(Api().KernelContext_GetAllocator(context_, device, &allocator));
    allocator_.reset(allocator);
  }
  constexpr size_t kAlignment = 64;
  size_t space = bytes + kAlignment;
  void*& block = scratch_.emplace_back(nullptr);
  if (Stream() == nullptr) {
    Check(Api().AllocatorAlloc(allocator_.get(), space, &block));
  } else {
    block = AllocateOnStream(context_, allocator_.get(), device, space);
  }
  if (block == nullptr) throw std::runtime_error("no memory for " + ToText(bytes) + " bytes of scratch space");
  void* memory = block;
  return std::align(kAlignment, bytes, memory, space);
}

void KernelCall::ParallelFor(size_t count, void (*task)(void*, size_t), void* state) {
  Check(Api().KernelContext_ParallelFor(context_, task, count, 0, state));
}

void* KernelCall::Stream() {
  void* stream = nullptr;
  Check(Api().KernelContext_GetGPUComputeStream(context_, &stream));
  return stream;
}

}  // namespace ortops::ort
