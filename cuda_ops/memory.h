// Loads and stores of up to 16 bytes, and atomics.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cpp_ops/core/element.h"
#include "cuda_ops/launch.h"

namespace ortops::cuda {

// Neighbouring elements that move in one instruction.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T at[kCount];
};

template <class T>
inline constexpr int kFullPack = 16 / sizeof(T);

// Whether arrays whose runs all have `length` elements can be moved in packs.
template <int kCount, class... T>
bool FitPacks(int64_t length, const T*... arrays) {
  return length % kCount == 0 && ((reinterpret_cast<uintptr_t>(arrays) % sizeof(Pack<T, kCount>) == 0) && ...);
}

#ifdef __CUDACC__
template <size_t kBytes>
using Word =
    std::conditional_t<kBytes <= 2, std::conditional_t<kBytes == 1, uint8_t, uint16_t>,
                       std::conditional_t<kBytes == 4, uint32_t, std::conditional_t<kBytes == 8, uint2, uint4>>>;
#endif

// base + offset. Left alone, nvcc widens each int32 offset early, which costs a register and three more instructions
// per load.
template <class T, class Index>
ORTOPS_DEVICE const T* Advance(const T* base, Index offset) {
#ifdef __CUDACC__
  if constexpr (kIsNarrow<Index>) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(base) : "r"(offset), "n"(static_cast<int>(sizeof(T))));
    return base;
  }
#endif
  return base + offset;
}

// For memory that the running kernel does not write: such a load may pass earlier stores.
template <int kCount, class T>
ORTOPS_DEVICE Pack<T, kCount> LoadPack(const T* from) {
#ifdef __CUDACC__
  return SameBits<Pack<T, kCount>>(__ldg(reinterpret_cast<const Word<sizeof(T) * kCount>*>(from)));
#else
  return *reinterpret_cast<const Pack<T, kCount>*>(from);
#endif
}

template <class T>
ORTOPS_DEVICE T Load(const T* from) {
  return LoadPack<1>(from).at[0];
}

template <class T, int kCount>
ORTOPS_DEVICE void StorePack(const Pack<T, kCount>& pack, T* to) {
#ifdef __CUDACC__
  *reinterpret_cast<Word<sizeof(pack)>*>(to) = SameBits<Word<sizeof(pack)>>(pack);
#else
  *reinterpret_cast<Pack<T, kCount>*>(to) = pack;
#endif
}

template <class T, class Real, int kCount>
ORTOPS_DEVICE void StoreRounded(const Real (&values)[kCount], T* to) {
  Pack<T, kCount> pack;
  ORTOPS_UNROLL
  for (int i = 0; i < kCount; ++i) pack.at[i] = Narrow<T>(values[i]);
  StorePack(pack, to);
}

template <class T, class Real, class Index, int kCount>
ORTOPS_DEVICE void GatherAs(const void* data, const Index (&at)[kCount], Real (&values)[kCount]) {
  ORTOPS_UNROLL
  for (int i = 0; i < kCount; ++i) values[i] = Widen(Load(static_cast<const T*>(data) + at[i]));
}

// Reads floating elements no wider than Real. It branches on the type once, so that the loads overlap.
template <class Real, class Index, int kCount>
ORTOPS_DEVICE void Gather(const void* data, DataType type, const Index (&at)[kCount], Real (&values)[kCount]) {
  if constexpr (std::is_same_v<Real, double>) {
    if (type == DataType::kFloat64) return GatherAs<double>(data, at, values);
  }
  if (type == DataType::kFloat32) return GatherAs<float>(data, at, values);
  if (type == DataType::kFloat16) return GatherAs<Float16>(data, at, values);
  GatherAs<BFloat16>(data, at, values);
}

// CUDA's 64-bit atomics take this type, which is not uint64_t everywhere.
using AtomicBits = unsigned long long;

// On the host, threads run one after another.
template <class T>
ORTOPS_DEVICE void AtomicAdd(T* to, T value) {
#ifdef __CUDACC__
  atomicAdd(to, value);
#else
  *to += value;
#endif
}

ORTOPS_DEVICE void AtomicMax(uint32_t* to, uint32_t value) {
#ifdef __CUDACC__
  atomicMax(to, value);
#else
  *to = std::max(*to, value);
#endif
}

ORTOPS_DEVICE void AtomicOr(AtomicBits* to, AtomicBits value) {
#ifdef __CUDACC__
  atomicOr(to, value);
#else
  *to |= value;
#endif
}

}  // namespace ortops::cuda
