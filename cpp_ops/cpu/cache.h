// What the kernels assume about the caches.
#pragma once

#include <cstdint>

#include "cpp_ops/core/jobs.h"

namespace ortops::cpu {

inline constexpr int64_t kCacheLine = 64;

// Outputs this large are mostly gone from a core's share of the last-level cache when they are read, so they skip it:
// that saves reading each line before it is overwritten.
inline constexpr int64_t kStreamingBytes = int64_t{12} << 20;

// What a core can count on keeping in the last-level cache while it works.
inline constexpr int64_t kSharedCacheBytes = 4 << 20;

// An input this small soon lies in a core's own cache, and prefetching would only cost time. A larger one takes up to
// twice as long without, unless it was used just before.
inline constexpr int64_t kCachedBytes = 256 << 10;

inline bool InputFitsCache(const ImagePair& job) {
  return job.batch * job.in.batch_stride * static_cast<int64_t>(SizeOf(job.type)) <= kCachedBytes;
}

}  // namespace ortops::cpu
