// Where the coordinates of a later tile lie. Planning only waits for them, and applying mostly computes, so the kernels
// that apply one plan fetch the coordinates of another.
#pragma once

#include "cpp_ops/cpu/sample/tiling.h"
#include "cpp_ops/cpu/tuning.h"

namespace ortops::cpu {

struct UpcomingCoordinates {
  static constexpr int64_t kPoints = kCacheLine / sizeof(float);  // are fetched at one time

  static bool AreFetched(const Source& source) {
    return (source.kind == SourceKind::kGrid || source.kind == SourceKind::kDisplacement) &&
           source.elements * static_cast<int64_t>(SizeOf(source.type)) > kCachedCoordinateBytes;
  }

  UpcomingCoordinates() = default;
  UpcomingCoordinates(const Sampler& sampler, const Tile& tile) {
    const Source& source = sampler.source;
    const auto size = static_cast<int64_t>(SizeOf(source.type));
    if (!AreFetched(source) || tile.stacked) return;
    point_bytes = source.point_stride * size;
    part_bytes = (source.point_stride == 1 ? sampler.out.pixels : kPoints) * size;
    first = reinterpret_cast<intptr_t>(source.data) + tile.n * source.batch_stride * size + tile.first * point_bytes;
  }

  intptr_t first = 0;
  int64_t point_bytes = 0;  // 0 if there is nothing to fetch
  int64_t part_bytes = 0;   // kPoints have as many parts as components
};

}  // namespace ortops::cpu
