// What the references of all resizes know of one axis.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>

namespace ortops::testing {

struct Axis {
  int64_t in, out;
  double scale;
  bool copied;
};

struct Term {
  int64_t in, out;
  double weight;
  double error = 0;  // of the weight, where that is known for each
};

// ONNX's formulas. In float they round as ONNX Runtime's do.
template <class Real>
double Source(const std::string& transformation, const Axis& axis, int64_t index) {
  const auto i = static_cast<Real>(index);
  const auto in = static_cast<Real>(axis.in);
  const auto out = static_cast<Real>(axis.out);
  const auto scale = static_cast<Real>(axis.scale);
  if (transformation == "asymmetric") return i / scale;
  if (transformation == "align_corners") return axis.out == 1 ? 0 : i * (in - 1) / (out - 1);
  if (transformation == "pytorch_half_pixel" && axis.out == 1) return 0;
  if (transformation != "half_pixel_symmetric") return (i + Real{0.5}) / scale - Real{0.5};
  return static_cast<Real>(in / 2 * (1 - out / (scale * in)) + (i + 0.5) / scale - 0.5);
}

inline double Round(const std::string& nearest_mode, double source) {
  if (nearest_mode == "floor") return std::floor(source);
  if (nearest_mode == "ceil") return std::ceil(source);
  return nearest_mode == "round_prefer_ceil" ? std::floor(source + 0.5) : std::ceil(source - 0.5);
}

}  // namespace ortops::testing
