// A stencil is a run of output points that lie whole pixels apart, as the window of a correlation lookup does.
#pragma once

#include <optional>

#include "cpp_ops/cpu/sample/tiling.h"
#include "cpp_ops/cpu/tuning.h"

namespace ortops::cpu {

struct Stencil {
  int64_t points;
  int64_t size[2];                         // of the box around them
  int32_t place[2][kMostStencilPoints]{};  // in that box
  float tolerance;                         // pixels, over both axes, by which a point may miss its place
};

// The stencil of a 2-D sampler's first points, if they are one: its first image's, or else its first row's. A grid's
// other runs are compared with it as they come.
std::optional<Stencil> FindStencil(const Sampler& sampler);

}  // namespace ortops::cpu
