// The pass along x of one box: a row, cut into pieces.
#pragma once

#include "cpp_ops/cpu/engine/piece.h"

namespace ortops::cpu {

template <class Real>
class Line {
 public:
  Line(const Stage& stage, const Geometry& geometry, const RowKernels& kernels, Workspace& workspace);

  // `elements` bounds a piece's outputs. `span` bounds what it reads.
  void Cut(int64_t elements, int64_t fewest_pixels, int64_t span);

  XPass Pass() const { return pass_; }
  int64_t Taps() const { return axes_.Taps(); }
  double InputsPerPixel() const { return axes_.InputsPerPixel(); }
  bool Mixes() const { return axes_.Mixes(); }
  const AxisTaps<Real>& DepthTaps() const { return axes_.depth; }
  const std::vector<Piece<Real>>& Pieces() const { return pieces_; }
  int64_t MostPixels() const { return pieces_[0].pixels; }
  int64_t WordVectors() const { return word_vectors_; }
  int64_t MostSpan() const { return most_span_; }
  // Whether it makes a plane of each channel, as the output has them.
  bool MakesPlanes() const { return (pass_ == XPass::kRuns || pass_ == XPass::kTurned) && WantsPlanes(); }
  int64_t PlaneCount() const { return pass_ == XPass::kRuns ? axes_.geometry.x.in_stride : axes_.depth.length; }
  int64_t PlaneOf(int64_t c) const {
    return pass_ == XPass::kRuns ? axes_.depth.Low(c) * axes_.geometry.depth.in_stride : c;
  }
  int64_t PlanePitch() const { return DivideUp(MostPixels(), kPlanePixels) * kPlanePixels; }

 private:
  static constexpr int64_t kPlanePixels = 16;  // fill the vectors and groups of any instruction set

  bool WantsPlanes() const;

  Workspace& workspace_;
  LineAxes<Real> axes_;
  int64_t word_vectors_ = 0;
  XPass pass_;
  std::vector<Piece<Real>> pieces_;
  int64_t most_span_ = 0;
};

}  // namespace ortops::cpu
