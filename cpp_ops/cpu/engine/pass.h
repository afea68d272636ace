// Chooses the kernel for the pass along x.
#pragma once

#include <cmath>

#include "cpp_ops/cpu/engine/geometry.h"
#include "cpp_ops/cpu/engine/row_kernels.h"

namespace ortops::cpu {

enum class XPass : uint8_t {
  kNone,    // the row is a run of the input
  kPixels,  // a pixel fills vectors, and is mixed like a row
  kLookUp,  // a vector of elements is shuffled from the few vectors that hold its taps
  kWords,   // the same for small integers that shrink, straight from the input
  kRuns,    // each lane loads the taps of a whole pixel
  kFetch,   // the taps are too far apart for that, and are read one by one
  kTurned,  // there are many taps, so each row gets a lane
};

constexpr bool MixesRows(XPass pass) { return pass == XPass::kWords || pass == XPass::kRuns; }

// The two axes of a row, with their taps.
template <class Real>
struct LineAxes {
  const Stage& stage;
  const Geometry& geometry;
  const RowKernels& kernels;
  AxisTaps<Real> x, depth;
  int64_t depth_span = (depth.Span(0, depth.length).second - 1) * geometry.depth.in_stride + 1;  // in elements

  int64_t Taps() const { return x.most * depth.most; }
  bool Mixes() const { return x.weights != nullptr || depth.weights != nullptr; }
  double InputsPerPixel() const {
    if (x.length == 1) return static_cast<double>((x.End(0) - x.Low(0) - 1) * geometry.x.in_stride + depth_span);
    return std::fabs(x.Step()) * static_cast<double>(geometry.x.in_stride);
  }
};

// As RowKernels::words takes it, or 0 if that pass does not serve.
template <class Real>
int64_t CountWordVectors(const LineAxes<Real>& line);

template <class Real>
XPass ChoosePass(const LineAxes<Real>& line, int64_t word_vectors);

}  // namespace ortops::cpu
