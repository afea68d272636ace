// How a kernel body is started. Bodies use no shared memory or barrier, so a host compiler can build them too, and the
// tests run them thread by thread. The two functions declared here are all that needs a GPU.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpp_ops/core/device.h"
#include "cpp_ops/core/portable.h"
#include "cuda_ops/tuning.h"

#ifdef __CUDACC__
#define ORTOPS_DEVICE __device__ __forceinline__
#else
#define ORTOPS_DEVICE inline
#endif

// Arrays stay in registers only if every loop over them is unrolled.
#ifdef __CUDA_ARCH__
#define ORTOPS_UNROLL _Pragma("unroll")
#define ORTOPS_ROLLED _Pragma("unroll 1")
#else
#define ORTOPS_UNROLL
#define ORTOPS_ROLLED
#endif

namespace ortops::cuda {

inline constexpr int kBlockThreads = 256;     // few enough for any number of registers
inline constexpr int64_t kMaxGroups = 65535;  // CUDA's limit on gridDim.y

// A kernel's address, its grid, and its only argument.
struct LaunchRequest {
  const void* entry;
  uint32_t blocks, groups;
  const void* argument;
  size_t argument_bytes;
};

// Both only queue work on the host's stream, and throw if that fails.
void Submit(const LaunchRequest& request, Host& host);
void Clear(void* data, size_t bytes, Host& host);

template <class Index>
inline constexpr bool kIsNarrow = std::is_same_v<Index, int32_t>;

template <class... Counts>
bool FitNarrow(Counts... counts) {
  return ((counts <= CurrentTuning().narrow_count) && ...);
}

template <class Body>
struct Kernel {
  Body body;
  int64_t begin, end;

  ORTOPS_DEVICE void RunThread(uint32_t block, uint32_t group, uint32_t thread) const {
    using Index = typename Body::Index;
    const Index item =
        static_cast<Index>(begin) + static_cast<Index>(block) * kBlockThreads + static_cast<Index>(thread);
    if (item < static_cast<Index>(end)) body(item, static_cast<Index>(group));
  }
};

#ifdef __CUDACC__
template <class Body>
__global__ void Entry(const __grid_constant__ Kernel<Body> kernel) {
  kernel.RunThread(blockIdx.x, blockIdx.y, threadIdx.x);
}

template <class Body, int kResidentBlocks>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks)
    BoundedEntry(const __grid_constant__ Kernel<Body> kernel) {
  kernel.RunThread(blockIdx.x, blockIdx.y, threadIdx.x);
}
#else
using HostEntry = void (*)(const void* argument, uint32_t block, uint32_t group, uint32_t thread);

template <class Body>
void Entry(const void* argument, uint32_t block, uint32_t group, uint32_t thread) {
  static_cast<const Kernel<Body>*>(argument)->RunThread(block, group, thread);
}
#endif

// A body may say how many of its blocks must fit on a multiprocessor. nvcc then spends the registers that this leaves
// on loads in flight; by itself it saves registers and waits for each load.
template <class Body, class = void>
inline constexpr int kResidentBlocksOf = 0;
template <class Body>
inline constexpr int kResidentBlocksOf<Body, std::void_t<decltype(Body::kResidentBlocks)>> = Body::kResidentBlocks;

template <class Body>
const void* EntryOf() {
#ifdef __CUDACC__
  if constexpr (kResidentBlocksOf<Body> > 0) {
    return reinterpret_cast<const void*>(&BoundedEntry<Body, kResidentBlocksOf<Body>>);
  } else {
    return reinterpret_cast<const void*>(&Entry<Body>);
  }
#else
  return reinterpret_cast<const void*>(&Entry<Body>);
#endif
}

// Queues body(item, group) for every item and group. Neighbouring threads get neighbouring items.
template <class Body>
void Launch(const Body& body, int64_t items, int64_t groups, Host& host) {
  static_assert(std::is_trivially_copyable_v<Body> && sizeof(Kernel<Body>) <= 4096);
  const int64_t most = CurrentTuning().max_blocks * kBlockThreads;
  for (int64_t begin = 0; begin < items; begin += most) {
    const Kernel<Body> kernel{body, begin, std::min(items, begin + most)};
    const auto blocks = static_cast<uint32_t>(DivideUp<int64_t>(kernel.end - begin, kBlockThreads));
    Submit({EntryOf<Body>(), blocks, static_cast<uint32_t>(groups), &kernel, sizeof(kernel)}, host);
  }
}

template <class T>
T* ScratchArray(int64_t count, Host& host) {
  return static_cast<T*>(host.Scratch(static_cast<size_t>(count) * sizeof(T)));
}

}  // namespace ortops::cuda
