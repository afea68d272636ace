// A double of the CUDA runtime, for a host compiler. It has one device, which does all work at once on the calling
// thread. That device runs our kernels, as built for the host, and of ONNX Runtime's only Neg and Abs.
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

#include "cuda_ops/launch.h"

namespace {

constexpr size_t kCapacity = size_t{32} << 30U;
constexpr size_t kPage = 64 << 10;

struct Device {
  std::mutex mutex;
  char* memory =
      static_cast<char*>(mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<char*, size_t> blocks;
  std::map<const void*, std::string_view> foreign_kernels;  // with their mangled names
};

// Never destroyed: ONNX Runtime frees memory while the process exits.
Device& TheDevice() {
  static auto* const device = new Device;
  return *device;
}

// Device memory can be touched only while one of these lives. At any other time that is a segmentation fault.
class DeviceAtWork {
 public:
  DeviceAtWork() { Protect(PROT_READ | PROT_WRITE); }
  ~DeviceAtWork() { Protect(PROT_NONE); }

 private:
  static void Protect(int access) {
    const Device& device = TheDevice();
    if (device.blocks.empty()) return;
    const auto [last, bytes] = *device.blocks.rbegin();
    if (mprotect(device.memory, last + bytes - device.memory, access) != 0) std::abort();
  }

  std::lock_guard<std::mutex> lock_{TheDevice().mutex};
};

template <class Bits, class Change>
void MapElements(void** arguments, const Change& change) {
  const Bits* input = *static_cast<const Bits**>(arguments[0]);
  Bits* output = *static_cast<Bits**>(arguments[1]);
  std::transform(input, input + *static_cast<int64_t*>(arguments[3]), output, change);
}

// Tests put these two around our nodes.
void RunForeignKernel(std::string_view name, void** arguments) {
  const auto is = [name](const char* operation) {
    return name.find("_UnaryElementWise") != name.npos && name.find(operation) != name.npos;
  };
  if (is("OP_NegIf")) MapElements<float>(arguments, [](float value) { return -value; });
  if (is("_UnaryElementWiseI6__half") && is("OP_Abs"))
    MapElements<uint16_t>(arguments, [](uint16_t bits) { return bits & 0x7FFFU; });
}

template <class Handle>
cudaError_t MakeHandle(Handle* handle) {
  static std::atomic<uintptr_t> last{0x100};  // the first few are CUDA's default streams
  *handle = reinterpret_cast<Handle>(++last);
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  properties->major = 9;
  properties->totalGlobalMem = kCapacity;
  properties->sharedMemPerBlock = 48 << 10;
  properties->multiProcessorCount = 1;
  properties->warpSize = 32;
  properties->maxThreadsPerBlock = properties->maxThreadsPerMultiProcessor = 1024;
  std::fill_n(properties->maxThreadsDim, 3, 1024);
  std::fill_n(properties->maxGridSize, 3, ortops::cuda::kMaxGroups);
  return cudaSuccess;
}

const char* cudaGetErrorName(cudaError_t /*error*/) { return "an error"; }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the double of CUDA refused the call";
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) { return MakeHandle(stream); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) { return MakeHandle(event); }

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  const std::lock_guard lock(TheDevice().mutex);
  *available = *total = kCapacity;
  for (const auto& block : TheDevice().blocks) *available -= block.second;
  return cudaSuccess;
}

// Takes the first gap that fits, since protecting the memory costs as much as the span in use.
cudaError_t cudaMalloc(void** address, size_t bytes) {
  *address = nullptr;
  if (bytes == 0) return cudaSuccess;
  if (bytes > kCapacity) return cudaErrorMemoryAllocation;
  bytes = ortops::DivideUp(bytes, kPage) * kPage;
  Device& device = TheDevice();
  const std::lock_guard lock(device.mutex);
  char* gap = device.memory;
  for (const auto& [block, length] : device.blocks) {
    if (gap + bytes <= block) break;
    gap = block + length;
  }
  if (gap + bytes > device.memory + kCapacity) return cudaErrorMemoryAllocation;
  device.blocks[gap] = bytes;
  *address = gap;
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  const std::lock_guard lock(TheDevice().mutex);
  const auto block = TheDevice().blocks.extract(static_cast<char*>(address));
  if (block) madvise(address, block.mapped(), MADV_DONTNEED);
  return block || address == nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMallocHost(void** address, size_t bytes) {
  return posix_memalign(address, 256, bytes) == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* address) {
  std::free(address);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/) {
  const DeviceAtWork work;
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t /*stream*/) {
  return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t /*stream*/) {
  const DeviceAtWork work;
  std::memset(to, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t /*shared_bytes*/,
                             cudaStream_t stream) {
  const DeviceAtWork work;
  if (const auto foreign = TheDevice().foreign_kernels.find(kernel); foreign != TheDevice().foreign_kernels.end()) {
    RunForeignKernel(foreign->second, arguments);
    return cudaSuccess;
  }
  if (stream == nullptr) return cudaErrorInvalidResourceHandle;  // ours must use the provider's stream
  const auto entry = reinterpret_cast<ortops::cuda::HostEntry>(const_cast<void*>(kernel));
  for (uint32_t y = 0; y < grid.y; ++y) {
    for (uint32_t x = 0; x < grid.x; ++x) {
      for (uint32_t thread = 0; thread < block.x; ++thread) entry(arguments[0], x, y, thread);
    }
  }
  return cudaSuccess;
}

// The code that nvcc generates for a kernel calls these three.
void __cudaRegisterFunction(void** /*binary*/, const char* kernel, char* /*function*/, const char* name, ...) {
  const std::lock_guard lock(TheDevice().mutex);
  TheDevice().foreign_kernels[kernel] = name;
}

cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                               cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
}

}  // extern "C"
