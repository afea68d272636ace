// What the kernels assume about the caches.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpp_ops/core/jobs.h"

namespace ortops::cpu {

inline constexpr int64_t kCacheLine = 64;

// Outputs this large are mostly gone from a core's share of the last-level cache when they are read, so they skip it:
// that saves reading each line before it is overwritten.
inline constexpr int64_t kStreamingBytes = int64_t{12} << 20;

// A job this small is in the cache already, and prefetching would only cost time.
inline constexpr int64_t kCachedBytes = 4 << 20;

inline bool FitsCache(const ImagePair& job, size_t other_bytes = 0) {
  const auto elements = static_cast<size_t>(job.batch * (job.in.batch_stride + job.out.batch_stride));
  return elements * SizeOf(job.type) + other_bytes <= kCachedBytes;
}

}  // namespace ortops::cpu
