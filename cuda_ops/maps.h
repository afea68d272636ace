// The core's coordinate maps, rounded on the host: most GPUs are slow even at converting a double.
#pragma once

#include <cmath>
#include <type_traits>

#include "cpp_ops/core/coordinates.h"
#include "cuda_ops/launch.h"

namespace ortops::cuda {

template <class Coord>
struct RoundedPixelMap {
  Coord before = 0, scale = 0, after = 0;

  RoundedPixelMap() = default;
  explicit RoundedPixelMap(const PixelMap& map)
      : before(static_cast<Coord>(map.before)),
        scale(static_cast<Coord>(map.scale)),
        after(static_cast<Coord>(map.after)) {}

  template <int kRank>
  ORTOPS_DEVICE Coord Apply(Coord coordinate) const {
    return ToPixel<kRank>(coordinate, before, scale, after);
  }
};

template <class Coord>
struct RoundedBaseMap {
  Coord step = 0, first = 0;

  RoundedBaseMap() = default;
  explicit RoundedBaseMap(const BaseMap& map)
      : step(static_cast<Coord>(map.step)), first(static_cast<Coord>(map.first)) {}

  template <class Index>
  ORTOPS_DEVICE Coord Apply(Index index) const {
    return std::fma(static_cast<Coord>(index), step, first);
  }
};

// For kernels that learn the coordinates' precision at run time.
template <template <class> class Map>
struct BothPrecisions {
  Map<float> in_float;
  Map<double> in_double;

  BothPrecisions() = default;
  template <class Exact>
  explicit BothPrecisions(const Exact& map) : in_float(map), in_double(map) {}

  template <class Coord>
  ORTOPS_DEVICE const Map<Coord>& In() const {
    if constexpr (std::is_same_v<Coord, float>) {
      return in_float;
    } else {
      return in_double;
    }
  }
};

// Calls `visit` with a value of the coordinates' type. Kernels with int32 indices hold no double code.
template <class Index, class Visitor>
ORTOPS_DEVICE void VisitCoord(bool double_coordinates, const Visitor& visit) {
  if constexpr (!kIsNarrow<Index>) {
    if (double_coordinates) return visit(double{});
  }
  visit(float{});
}

}  // namespace ortops::cuda
