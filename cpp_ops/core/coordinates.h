// The first stage of every sampler: from an output point to pixel coordinates in the image.
#pragma once

#include <cmath>
#include <cstdint>

#include "cpp_ops/core/attributes.h"
#include "cpp_ops/core/element.h"

namespace ortops {

// pixel = (coordinate + before) * scale + after. This order of operations gives PyTorch's nearest ties.
struct PixelMap {
  double before, scale, after;
};

// base = index * step + first
struct BaseMap {
  double step, first;
};

inline PixelMap MakePixelMap(Units units, bool align_corners, int64_t length) {
  if (units == Units::kPixels) return {0, 1, 0};
  const auto span = static_cast<double>(align_corners ? length - 1 : length);
  const double after = align_corners ? 0 : -0.5;
  return units == Units::kNormalized ? PixelMap{1, span / 2, after} : PixelMap{0, span, after};
}

inline BaseMap MakeBaseMap(Units units, bool align_corners, int64_t length) {
  if (units == Units::kPixels) return {1, 0};
  const auto count = static_cast<double>(length);
  const BaseMap base = align_corners && length > 1 ? BaseMap{2 / (count - 1), -1} : BaseMap{2 / count, 1 / count - 1};
  return units == Units::kNormalized ? base : BaseMap{base.step / 2, (base.first + 1) / 2};
}

enum class SourceKind : uint8_t {
  kGrid,          // to_pixel(data)
  kDisplacement,  // to_pixel(data) + base(index), with `base` in pixels
  kWindow,        // to_pixel(data[y] + offsets[x])
  kAffine,        // to_pixel(data * (base(index), 1))
  kPerspective,   // the same, divided by the last row
};

struct Source {
  SourceKind kind;
  DataType type;
  const void* data;
  const void* offsets;
  int64_t elements;      // of `data`
  int64_t batch_stride;  // 0 where the batch shares one item
  // Component k of point p is at p * point_stride + component_offset[k]. Matrices do not use these.
  int64_t point_stride;
  int64_t component_offset[kMaxRank];
  PixelMap to_pixel[kMaxRank];
  BaseMap base[kMaxRank];
  float divisor_guard;
};

// PyTorch's 2-D kernels fuse this multiply-add and its 3-D kernels do not, which decides some nearest ties.
template <int kRank, class Coord>
ORTOPS_PORTABLE Coord ToPixel(Coord coordinate, Coord before, Coord scale, Coord after) {
  if constexpr (kRank == 2) return std::fma(coordinate + before, scale, after);
  return (coordinate + before) * scale + after;
}

template <class Coord>
ORTOPS_PORTABLE Coord GuardDivisor(Coord divisor, Coord guard) {
  return guard > 0 && !(std::fabs(divisor) > guard) ? 1 : divisor;
}

// `point` is the number of the output pixel `index` within image `n`.
template <int kRank, class Coord>
ORTOPS_PORTABLE void PixelCoordinates(const Source& source, int64_t n, int64_t point, const int64_t (&index)[kMaxRank],
                                      Coord (&pixel)[kRank]) {
  const auto read = [&](int64_t at) {
    return ReadFloating<Coord>(source.data, source.type, n * source.batch_stride + at);
  };
  const auto base = [&](int k) {
    return static_cast<Coord>(static_cast<double>(index[k]) * source.base[k].step + source.base[k].first);
  };
  const auto matrix_row = [&](int row) {
    Coord sum = read(row * (kRank + 1) + kRank);
    for (int k = 0; k < kRank; ++k) sum += read(row * (kRank + 1) + k) * base(k);
    return sum;
  };
  for (int k = 0; k < kRank; ++k) {
    Coord value = 0;
    if (source.kind == SourceKind::kAffine) {
      value = matrix_row(k);
    } else if (source.kind == SourceKind::kPerspective) {
      value = matrix_row(k) / GuardDivisor<Coord>(matrix_row(kRank), source.divisor_guard);
    } else if (source.kind == SourceKind::kWindow) {
      value = read(index[1] * kRank + k) + ReadFloating<Coord>(source.offsets, source.type, index[0] * kRank + k);
    } else {
      value = read(point * source.point_stride + source.component_offset[k]);
    }
    const PixelMap& map = source.to_pixel[k];
    pixel[k] = ToPixel<kRank>(value, static_cast<Coord>(map.before), static_cast<Coord>(map.scale),
                              static_cast<Coord>(map.after));
    if (source.kind == SourceKind::kDisplacement) pixel[k] += base(k);
  }
}

}  // namespace ortops
