// The pass along x: which kernel it takes, the pieces of a row, and their tables.
#pragma once

#include "cpp_ops/cpu/engine/geometry.h"
#include "cpp_ops/cpu/engine/lists.h"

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

template <class Real>
struct Piece {
  int64_t first, pixels;
  int64_t in_offset, span;  // the elements of a row that it reads
  RowTaps<Real> pixel_taps;
  ElementTaps<Real> elements;
  PixelRuns<Real> runs;
  TurnedTaps<Real> turned;
  std::vector<TurnedRun> turned_runs;
};

template <class Real>
class Line {
 public:
  Line(const Stage& stage, const Geometry& geometry, const RowKernels& kernels, Workspace& workspace);

  // `elements` bounds a piece's outputs. `span` bounds what it reads.
  void Cut(int64_t elements, int64_t fewest_pixels, int64_t span);

  XPass Pass() const { return pass_; }
  int64_t Taps() const { return x_.most * depth_.most; }
  bool Mixes() const { return x_.weights != nullptr || depth_.weights != nullptr; }
  const AxisTaps<Real>& DepthTaps() const { return depth_; }
  const std::vector<Piece<Real>>& Pieces() const { return pieces_; }
  int64_t MostPixels() const { return pieces_[0].pixels; }
  int64_t WordVectors() const { return word_vectors_; }
  int64_t MostSpan() const { return most_span_; }
  // Whether it makes a plane of each channel, as the output has them.
  bool MakesPlanes() const { return (pass_ == XPass::kRuns || pass_ == XPass::kTurned) && WantsPlanes(); }
  int64_t PlaneCount() const { return pass_ == XPass::kRuns ? geometry_.x.in_stride : depth_.length; }
  int64_t PlaneOf(int64_t c) const { return pass_ == XPass::kRuns ? depth_.Low(c) * geometry_.depth.in_stride : c; }
  int64_t PlanePitch() const { return DivideUp(MostPixels(), kPlanePixels) * kPlanePixels; }

 private:
  static constexpr int64_t kPlanePixels = 16;  // fill the vectors and groups of any instruction set

  XPass Choose() const;
  double InputsPerPixel() const;
  int64_t CountWordVectors() const;
  bool WantsPlanes() const;
  bool ShrinksInAnyOrder() const;
  bool FitsRuns() const;
  void ListWords(Piece<Real>& piece);
  void ListRuns(Piece<Real>& piece, int64_t first_input, const int64_t* channels);
  void ListTurns(Piece<Real>& piece, int64_t first_input, const int64_t* channels);
  void ListPixels(Piece<Real>& piece, int64_t first_input);
  void ListElements(Piece<Real>& piece, int64_t first_input);

  const Stage& stage_;
  const Geometry& geometry_;
  const RowKernels& kernels_;
  Workspace& workspace_;
  AxisTaps<Real> x_, depth_;
  int64_t depth_span_;
  int64_t word_vectors_ = 0;
  XPass pass_;
  std::vector<Piece<Real>> pieces_;
  int64_t most_span_ = 0;
};

}  // namespace ortops::cpu
