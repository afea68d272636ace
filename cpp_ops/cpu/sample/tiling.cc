#include "cpp_ops/cpu/sample/tiling.h"

#include <cmath>

#include "cpp_ops/cpu/tuning.h"

namespace ortops::cpu {
namespace {

constexpr int64_t kWidestVector = 16;

template <int kRank>
double ProbeRows(const Sampler& sampler) {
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
  return row_distance < kPatchRowGap ? rows_crossed / (static_cast<double>(size[0]) / 2) : 0;
}

template <int kRank>
bool ProbeSteps(const Sampler& sampler, int64_t stride) {
  const int64_t steps = std::min(kProbedSteps, sampler.out.pixels / stride - 1);
  double pixels[2][kRank];
  int64_t far = 0;
  for (int64_t point = 0; point <= steps; ++point) {
    PixelCoordinates<kRank>(sampler.source, 0, point * stride, {0, point, 0}, pixels[point % 2]);
    double share = 0;
    for (int k = 0; point > 0 && k < kRank; ++k) {
      share += std::fabs(pixels[0][k] - pixels[1][k]) / static_cast<double>(sampler.in.size[k]);
    }
    far += share > kFarShare ? 1 : 0;
  }
  return 2 * far > steps;
}

}  // namespace

bool IsScattered(const Sampler& sampler) {
  return sampler.source.kind == SourceKind::kGrid &&
         (sampler.rank == 2 ? ProbeSteps<2>(sampler, 1) : ProbeSteps<3>(sampler, 1));
}

bool HasScatteredQueries(const CorrelationJob& job) {
  return job.rank == 2 ? ProbeSteps<2>(job, job.out.size[0]) : ProbeSteps<3>(job, job.out.size[0]);
}

double RowsPerStep(const Sampler& sampler) { return sampler.rank == 2 ? ProbeRows<2>(sampler) : ProbeRows<3>(sampler); }

double JumpsPerStep(const Sampler& sampler) {
  const int64_t* size = sampler.out.size;
  double jumps = 0;
  for (int64_t i = 1; i <= kProbedSteps; ++i) {
    const int64_t y = size[1] * i / (kProbedSteps + 1);
    double ends[2][2];
    for (int64_t k = 0; k < 2; ++k) {
      const int64_t x = (size[0] - kWidestVector) * i / (kProbedSteps + 1) + k * kWidestVector;
      PixelCoordinates<2>(sampler.source, 0, y * size[0] + x, {x, y, 0}, ends[k]);
    }
    const double across = ends[1][0] - ends[0][0];
    jumps += std::fabs(ends[1][1] - ends[0][1]) + std::fabs(across - std::clamp<double>(across, 0, kWidestVector));
  }
  return jumps / (kProbedSteps * kWidestVector);
}

bool SuitsPatches(const Sampler& sampler) {
  // With a single tap in a volume, streaming a grid and the output in whole rows gains more than patches do.
  if (sampler.sampling.mode == Mode::kNearest && sampler.rank == 3 && sampler.source.kind != SourceKind::kAffine)
    return false;
  if (sampler.out.size[1] < kFewestPatchRows) return false;
  const int64_t width = sampler.out.size[0];
  if (width < kPatchColumns || (width <= 2 * kPatchColumns && width % kWidestVector != 0)) return false;
  return RowsPerStep(sampler) > kPatchSlope;
}

Tiling::Tiling(const Sampler& sampler, int64_t run_points, int64_t capacity)
    : batch_(sampler.batch), width_(sampler.out.pixels), columns_(std::min({run_points, capacity, width_})) {
  if (SuitsPatches(sampler)) {
    width_ = sampler.out.size[0];
    height_ = sampler.out.pixels / width_;
    columns_ = width_ <= 2 * kPatchColumns ? width_ : kPatchColumns;
    rows_ = std::min(capacity / columns_, kPatchRows);
  }
  across_ = DivideUp(width_, columns_);
  down_ = DivideUp(height_, rows_);
}

}  // namespace ortops::cpu
