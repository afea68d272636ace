// Marks the functions that run on both the host and the GPU.
#pragma once

#ifdef __CUDACC__
#define ORTOPS_PORTABLE __host__ __device__ __forceinline__
#else
#define ORTOPS_PORTABLE inline
#endif

namespace ortops {

inline constexpr int kMaxRank = 3;  // spatial axes

// NaN gives `low`: that is how a NaN coordinate comes to count as -Inf.
template <class T>
ORTOPS_PORTABLE T Clamp(T value, T low, T high) {
  if (!(value > low)) return low;
  return value < high ? value : high;
}

template <class T>
ORTOPS_PORTABLE constexpr T DivideUp(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

}  // namespace ortops
