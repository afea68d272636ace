// Resizes a head's scores with the engine, a part at a time. That serves the shapes which do not fill rows of vectors.
#pragma once

#include <functional>

#include "cpp_ops/core/device.h"

namespace ortops::cpu {

inline constexpr int64_t kStoredPoints = 128;

// Up to kStoredPoints consecutive points of the output, with all their resized values.
struct StoredPoints {
  const void* values;      // float, or double for a job in double
  const int32_t* offsets;  // of each point's first value, rising; those past the last point repeat it
  int64_t stride;          // from one value of a point to its next
  int64_t first, count;
};

using ChainRunner = void (*)(const ChainJob&, Host&);

// Calls `reduce` for all the points of the job, on the host's threads.
void ForEachStoredPoints(const ReducingResize& job, ChainRunner run, Host& host,
                         const std::function<void(const StoredPoints&)>& reduce);

// The same job on a copy of its channels-last image, with the channels first.
void PutChannelsFirst(ReducingResize& job, ChainRunner run, Host& host);

}  // namespace ortops::cpu
