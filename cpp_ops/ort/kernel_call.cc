#include "cpp_ops/ort/kernel_call.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <stdexcept>
#include <utility>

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
  claims_.clear();
  for (void* memory : scratch_) {
    if (memory == nullptr) continue;
    if (device_memory_ != nullptr) {
      device_memory_->GiveBack(memory);
    } else {
      Succeeded(Api().AllocatorFree(allocator_.get(), memory));
    }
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

void KernelCall::RequireCapacity(const std::string& what, uint64_t bytes) const {
  if (is_guarded_) MemoryGuard::OfProcess().RequireCapacity(what, bytes);
}

// A GPU's allocator hands out only what it has.
template <class Describe, class AllocateBuffer>
void* KernelCall::AllocateGuarded(const Describe& describe, uint64_t bytes, const AllocateBuffer& allocate) {
  if (!is_guarded_ || device_memory_ != nullptr || bytes < MemoryGuard::kLeastBytes) return allocate();
  MemoryGuard& guard = MemoryGuard::OfProcess();
  const std::string what = describe();
  guard.RequireCapacity(what, bytes);
  void* data = nullptr;
  try {
    data = allocate();
  } catch (const std::runtime_error& error) {
    guard.RefuseFailed(what, bytes, error.what());
  }
  if (data != nullptr) claims_.emplace_back(guard, what, data, bytes);
  return data;
}

void* KernelCall::Allocate(size_t index, DataType type, const Shape& shape) {
  return AllocateGuarded([&] { return "an output of shape " + ToText(shape); }, CountBytes("an output", type, shape),
                         [&] {
                           OrtValue* value = nullptr;
                           Check(Api().KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value));
                           void* data = nullptr;
                           if (value == nullptr) return data;
                           output_ = value;
                           Check(Api().GetTensorMutableData(value, &data));
                           return data;
                         });
}

void* KernelCall::Scratch(size_t bytes) {
  const OrtMemoryInfo* device = nullptr;
  Check(Api().GetTensorMemoryInfo(output_, &device));
  if (device_memory_ == nullptr && !allocator_) {
    OrtAllocator* allocator = nullptr;
    Check(Api().KernelContext_GetAllocator(context_, device, &allocator));
    allocator_.reset(allocator);
  }
  constexpr size_t kAlignment = 64;
  size_t space = bytes + kAlignment;
  void* memory =
      AllocateGuarded([] { return "the scratch space"; }, space,
                      [&] {
                        void*& block = scratch_.emplace_back(nullptr);
                        if (device_memory_ != nullptr) {
                          block = device_memory_->Take(context_, device, Stream(), space);
                        } else {
                          Check(Api().AllocatorAlloc(allocator_.get(), space, &block));
                        }
                        if (block == nullptr)
                          throw std::runtime_error("no memory for " + ToText(bytes) + " bytes of scratch space");
                        return block;
                      });
  return std::align(kAlignment, bytes, memory, space);
}

// An exception that left a thread of the pool would end the process.
void KernelCall::ParallelFor(size_t count, void (*task)(void*, size_t), void* state) {
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  auto run = [&](size_t index) noexcept {
    try {
      task(state, index);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  const auto call = [](void* self, size_t index) { (*static_cast<decltype(run)*>(self))(index); };
  Check(Api().KernelContext_ParallelFor(context_, call, count, 0, &run));
  if (failure) std::rethrow_exception(failure);
}

void* KernelCall::Stream() {
  void* stream = nullptr;
  Check(Api().KernelContext_GetGPUComputeStream(context_, &stream));
  return stream;
}

}  // namespace ortops::ort
