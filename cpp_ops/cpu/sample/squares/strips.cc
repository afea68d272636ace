#include "cpp_ops/cpu/sample/squares/strips.h"

#include <cmath>

#include "cpp_ops/core/filters.h"

namespace ortops::cpu {
namespace {

constexpr int64_t kGroupColumns = kSquareSide * kSquareSide;

template <int kRank>
bool SquareFits(const Sampler& sampler, int64_t n, int64_t x, int64_t y, int64_t z) {
  const int64_t* size = sampler.out.size;
  constexpr int64_t kFar = kSquareSide - 1;
  double corners[3][kRank];
  for (int i = 0; i < 3; ++i) {
    const int64_t at[] = {x + (i == 1 ? kFar : 0), y + (i == 2 ? kFar : 0), z};
    PixelCoordinates<kRank>(sampler.source, n, (z * size[1] + at[1]) * size[0] + at[0], at, corners[i]);
  }
  const int taps = TapCount(sampler.sampling.mode);
  const double room[] = {static_cast<double>(TableColumns(taps) - taps), static_cast<double>(TableRows(taps) - taps),
                         kSquareDepth};
  for (int k = 0; k < kRank; ++k) {
    const double extent = std::fabs(corners[1][k] - corners[0][k]) + std::fabs(corners[2][k] - corners[0][k]);
    if (!(extent <= room[k])) return false;
  }
  return true;
}

}  // namespace

bool SuitsSquares(const Sampler& sampler) {
  const int64_t* size = sampler.out.size;
  if (size[0] < kFewestStripColumns || size[1] < kSquareSide) return false;
  const int64_t padded =
      DivideUp(size[0], kGroupColumns) * kGroupColumns * DivideUp(size[1], kSquareSide) * kSquareSide;
  if (!FillsSquares(size[0] * size[1], padded)) return false;
  int fitting = 0;
  for (const int64_t quarter : {1, 2, 3}) {
    const int64_t x = (size[0] - kSquareSide) * quarter / 4;
    const int64_t y = (size[1] - kSquareSide) * quarter / 4;
    const int64_t z = size[2] * quarter / 4;
    const int64_t n = sampler.batch * quarter / 4;
    fitting += (sampler.rank == 2 ? SquareFits<2>(sampler, n, x, y, z) : SquareFits<3>(sampler, n, x, y, z)) ? 1 : 0;
  }
  return fitting >= 2;
}

Strips::Strips(const SampleJob& job)
    : width_(job.out.size[0]),
      height_(job.out.size[1]),
      depth_(job.out.size[2]),
      columns_(DivideUp(DivideUp(width_, DivideUp(width_, kStripColumns)), kGroupColumns) * kGroupColumns),
      across_(DivideUp(width_, columns_)),
      down_(DivideUp(height_, kSquareSide)),
      band_(height_ >= kSquareSide && RowsPerStep(job) * static_cast<double>(width_) > kBandCrossedRows ? kBandStrips
                                                                                                        : 1),
      count_(job.batch * depth_ * across_ * down_),
      grain_(kSampleTaskElements / (kSquareSide * columns_ * job.channels)) {}

Strips::Walk::Walk(const Strips& strips, int64_t index) : strips_(strips) {
  const int64_t per_slice = strips.across_ * strips.down_;
  n_ = index / per_slice / strips.depth_;
  z_ = index / per_slice % strips.depth_;
  band_ = index % per_slice / (strips.band_ * strips.across_);
  const int64_t within = index % per_slice % (strips.band_ * strips.across_);
  across_ = within / strips.BandHeight(band_);
  down_ = within % strips.BandHeight(band_);
}

Tile Strips::Walk::Strip() const {
  const Strips& all = strips_;
  const int64_t x = across_ * all.columns_;
  const int64_t y = (band_ * all.band_ + down_) * kSquareSide;
  return {n_, (z_ * all.height_ + y) * all.width_ + x, std::min(kSquareSide, all.height_ - y),
          std::min(all.columns_, all.width_ - x), all.width_};
}

void Strips::Walk::Advance() {
  if (++down_ < strips_.BandHeight(band_)) return;
  down_ = 0;
  if (++across_ < strips_.across_) return;
  across_ = 0;
  if (++band_ * strips_.band_ < strips_.down_) return;
  band_ = 0;
  if (++z_ < strips_.depth_) return;
  z_ = 0;
  ++n_;
}

}  // namespace ortops::cpu
