#include "cpp_ops/cpu/sample/stencils/stencil.h"

#include <cmath>
#include <limits>

namespace ortops::cpu {
namespace {

// Pixels from the first point. A window's centre is left out, so that it has no say in the rounding.
double Distance(const Source& source, int64_t point, int k) {
  const auto* points = static_cast<const float*>(source.kind == SourceKind::kWindow ? source.offsets : source.data);
  return (double{points[2 * point + k]} - points[k]) * source.to_pixel[k].scale;
}

std::optional<Stencil> StencilOf(const Sampler& sampler, int64_t points) {
  if (points < kFewestStencilPoints || points > kMostStencilPoints) return std::nullopt;
  const auto longest = static_cast<float>(std::max(sampler.in.size[0], sampler.in.size[1]));
  Stencil stencil{
      points, {}, {}, std::min(kStencilEpsilons * std::numeric_limits<float>::epsilon() * longest, 0x1p-8F)};
  for (int64_t point = 0; point < points; ++point) {
    double missed = 0;
    for (int k = 0; k < 2; ++k) {
      const double distance = Distance(sampler.source, point, k);
      if (!(std::fabs(distance) < kLongestStencil)) return std::nullopt;
      stencil.place[k][point] = static_cast<int32_t>(std::lround(distance));
      missed += std::fabs(distance - stencil.place[k][point]);
    }
    if (missed > stencil.tolerance) return std::nullopt;
  }
  for (int k = 0; k < 2; ++k) {
    const int32_t least = *std::min_element(stencil.place[k], stencil.place[k] + points);
    for (int64_t point = 0; point < points; ++point) stencil.place[k][point] -= least;
    stencil.size[k] = *std::max_element(stencil.place[k], stencil.place[k] + points) + 1;
    if (stencil.size[k] < 2 || stencil.size[k] > kLongestStencil) return std::nullopt;
  }
  return stencil;
}

}  // namespace

std::optional<Stencil> FindStencil(const Sampler& sampler) {
  const Source& source = sampler.source;
  if (source.type != DataType::kFloat32) return std::nullopt;
  if (source.kind == SourceKind::kWindow) return StencilOf(sampler, sampler.out.size[0]);
  if (source.kind != SourceKind::kGrid || source.point_stride != 2 || source.component_offset[0] != 0)
    return std::nullopt;
  if (auto stencil = StencilOf(sampler, sampler.out.pixels)) return stencil;
  return StencilOf(sampler, sampler.out.size[0]);
}

}  // namespace ortops::cpu
