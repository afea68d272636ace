// The samplers' first stage, for several points of one image at a time, so that all their loads overlap.
#pragma once

#include <cmath>

#include "cpp_ops/core/jobs.h"
#include "cuda_ops/divisor.h"
#include "cuda_ops/maps.h"
#include "cuda_ops/memory.h"

namespace ortops::cuda {

template <int kRank, class Index>
class PointSource {
 public:
  explicit PointSource(const Sampler& sampler)
      : kind_(sampler.source.kind),
        type_(sampler.source.type),
        data_(sampler.source.data),
        offsets_(sampler.source.offsets),
        batch_stride_(static_cast<Index>(sampler.source.batch_stride)),
        point_stride_(static_cast<Index>(sampler.source.point_stride)),
        width_(sampler.out.size[0]),
        height_(sampler.out.size[1]),
        divisor_guard_(sampler.source.divisor_guard) {
    for (int k = 0; k < kRank; ++k) {
      component_offset_[k] = static_cast<Index>(sampler.source.component_offset[k]);
      to_pixel_[k] = BothPrecisions<RoundedPixelMap>(sampler.source.to_pixel[k]);
      base_[k] = BothPrecisions<RoundedBaseMap>(sampler.source.base[k]);
    }
  }

  // Where component k of a point lies in a grid, and in its gradient.
  ORTOPS_DEVICE Index GridOffset(Index n, Index point, int k) const {
    return n * batch_stride_ + point * point_stride_ + component_offset_[k];
  }

  template <class Coord>
  ORTOPS_DEVICE Coord PixelsPerUnit(int k) const {
    return to_pixel_[k].template In<Coord>().scale;
  }

  // Component k of point j goes to pixels[j * kRank + k].
  template <class Coord, int kPoints>
  ORTOPS_DEVICE void FindPixels(Index n, const Index (&points)[kPoints], Coord (&pixels)[kPoints * kRank]) const {
    if (kind_ == SourceKind::kGrid || kind_ == SourceKind::kDisplacement) {
      ReadGrid(n, points, pixels);
    } else if (kind_ == SourceKind::kWindow) {
      ReadWindow(n, points, pixels);
    } else {
      ApplyMatrix(n, points, pixels);
    }
    ORTOPS_UNROLL
    for (int i = 0; i < kPoints * kRank; ++i) {
      pixels[i] = to_pixel_[i % kRank].template In<Coord>().template Apply<kRank>(pixels[i]);
    }
    if (kind_ != SourceKind::kDisplacement) return;
    Coord bases[kPoints * kRank];
    FindBases(points, bases);
    ORTOPS_UNROLL
    for (int i = 0; i < kPoints * kRank; ++i) pixels[i] += bases[i];
  }

 private:
  template <class Coord, int kPoints>
  ORTOPS_DEVICE void FindBases(const Index (&points)[kPoints], Coord (&bases)[kPoints * kRank]) const {
    ORTOPS_UNROLL
    for (int j = 0; j < kPoints; ++j) {
      Index rest = points[j];
      bases[j * kRank] = base_[0].template In<Coord>().Apply(width_.Peel(rest));
      if constexpr (kRank == 3) bases[j * kRank + 1] = base_[1].template In<Coord>().Apply(height_.Peel(rest));
      bases[j * kRank + kRank - 1] = base_[kRank - 1].template In<Coord>().Apply(rest);
    }
  }

  template <class Coord, int kPoints>
  ORTOPS_DEVICE void ReadGrid(Index n, const Index (&points)[kPoints], Coord (&values)[kPoints * kRank]) const {
    Index at[kPoints * kRank];
    ORTOPS_UNROLL
    for (int i = 0; i < kPoints * kRank; ++i) at[i] = GridOffset(n, points[i / kRank], i % kRank);
    if (type_ == DataType::kUint8) return GatherAs<uint8_t>(data_, at, values);
    Gather(data_, type_, at, values);
  }

  template <class Coord, int kPoints>
  ORTOPS_DEVICE void ReadWindow(Index n, const Index (&points)[kPoints], Coord (&values)[kPoints * kRank]) const {
    Index center_at[kPoints * kRank];
    Index offset_at[kPoints * kRank];
    ORTOPS_UNROLL
    for (int i = 0; i < kPoints * kRank; ++i) {
      Index center = points[i / kRank];
      offset_at[i] = width_.Peel(center) * kRank + i % kRank;
      center_at[i] = n * batch_stride_ + center * kRank + i % kRank;
    }
    Coord offsets[kPoints * kRank];
    Gather(data_, type_, center_at, values);
    Gather(offsets_, type_, offset_at, offsets);
    ORTOPS_UNROLL
    for (int i = 0; i < kPoints * kRank; ++i) values[i] += offsets[i];
  }

  // products[j * kRows + row] is row `first_row + row` of the matrix times (base of point j, 1).
  template <int kRows, int kPoints, class Coord>
  ORTOPS_DEVICE void MultiplyRows(Index n, int first_row, const Coord (&bases)[kPoints * kRank],
                                  Coord (&products)[kPoints * kRows]) const {
    constexpr int kColumns = kRank + 1;
    Index at[kRows * kColumns];
    ORTOPS_UNROLL
    for (int i = 0; i < kRows * kColumns; ++i) at[i] = n * batch_stride_ + first_row * kColumns + i;
    Coord matrix[kRows * kColumns];
    Gather(data_, type_, at, matrix);
    ORTOPS_UNROLL
    for (int i = 0; i < kPoints * kRows; ++i) {
      const int row = i % kRows * kColumns;
      products[i] = matrix[row + kRank];
      ORTOPS_UNROLL
      for (int k = 0; k < kRank; ++k)
        products[i] = std::fma(matrix[row + k], bases[i / kRows * kRank + k], products[i]);
    }
  }

  template <class Coord, int kPoints>
  ORTOPS_DEVICE void ApplyMatrix(Index n, const Index (&points)[kPoints], Coord (&values)[kPoints * kRank]) const {
    Coord bases[kPoints * kRank];
    FindBases(points, bases);
    MultiplyRows<kRank, kPoints>(n, 0, bases, values);
    if (kind_ != SourceKind::kPerspective) return;
    Coord divisors[kPoints];
    MultiplyRows<1, kPoints>(n, kRank, bases, divisors);
    ORTOPS_UNROLL
    for (int i = 0; i < kPoints * kRank; ++i) values[i] /= GuardDivisor<Coord>(divisors[i / kRank], divisor_guard_);
  }

  SourceKind kind_;
  DataType type_;
  const void* data_;
  const void* offsets_;
  Index batch_stride_, point_stride_, component_offset_[kRank]{};
  Divisor<Index> width_, height_;
  float divisor_guard_;
  BothPrecisions<RoundedPixelMap> to_pixel_[kRank];
  BothPrecisions<RoundedBaseMap> base_[kRank];
};

}  // namespace ortops::cuda
