#include "cpp_ops/cpu/tiling.h"

#include <cmath>

namespace ortops::cpu {
namespace {

constexpr int64_t kPatchColumns = 64;

// Whether output rows cut across the image's rows while neighbouring output rows stay close, as in a rotation.
template <int kRank>
bool CutsAcrossRows(const Sampler& sampler) {
  const int64_t* size = sampler.out.size;
  const auto probe = [&](int64_t x, int64_t y, double (&pixel)[kRank]) {
    const int64_t z = size[2] / 2;
    PixelCoordinates<kRank>(sampler.source, 0, (z * size[1] + y) * size[0] + x, {x, y, z}, pixel);
  };
  double left[kRank];
  double right[kRank];
  double below[kRank];
  probe(size[0] / 4, size[1] / 2, left);
  probe(size[0] * 3 / 4, size[1] / 2, right);
  probe(size[0] / 4, size[1] / 2 + 1, below);
  double rows_crossed = 0;
  double row_distance = 0;
  for (int k = 0; k < kRank; ++k) {
    if (k > 0) rows_crossed += std::fabs(right[k] - left[k]);
    row_distance += std::fabs(below[k] - left[k]);
  }
  return rows_crossed > static_cast<double>(size[0]) / 8 && row_distance < 8;
}

bool WantsPatches(const Sampler& sampler) {
  if (sampler.out.size[0] < 2 * kPatchColumns || sampler.out.size[1] < 4) return false;
  return sampler.rank == 2 ? CutsAcrossRows<2>(sampler) : CutsAcrossRows<3>(sampler);
}

}  // namespace

Tiling::Tiling(const Sampler& sampler, int64_t capacity, int64_t lanes)
    : width_(sampler.out.pixels), height_(1), columns_(std::min(capacity / lanes * lanes, width_)) {
  if (WantsPatches(sampler)) {
    width_ = sampler.out.size[0];
    height_ = sampler.out.pixels / width_;
    columns_ = kPatchColumns;
    rows_ = capacity / kPatchColumns;
  }
  across_ = DivideUp(width_, columns_);
  down_ = DivideUp(height_, rows_);
}

}  // namespace ortops::cpu
