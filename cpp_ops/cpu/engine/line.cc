#include "cpp_ops/cpu/engine/line.h"

namespace ortops::cpu {

template <class Real>
Line<Real>::Line(const Stage& stage, const Geometry& geometry, const RowKernels& kernels, Workspace& workspace)
    : workspace_(workspace),
      axes_{stage, geometry, kernels, MakeTaps<Real>(stage, geometry.x, kernels, workspace),
            MakeTaps<Real>(stage, geometry.depth, kernels, workspace)} {
  if (HasFiniteInput(stage)) EvenOut(axes_.x);
  word_vectors_ = CountWordVectors(axes_);
  pass_ = ChoosePass(axes_, word_vectors_);
}

template <class Real>
bool Line<Real>::WantsPlanes() const {
  return axes_.depth.length > 1 && axes_.geometry.x.out_stride == 1 && axes_.geometry.channels != Channels::kPlanes &&
         !axes_.stage.softmax;
}

template <class Real>
void Line<Real>::Cut(int64_t elements, int64_t fewest_pixels, int64_t span) {
  const int64_t lanes = axes_.kernels.lanes;
  const int64_t stride = axes_.geometry.x.in_stride;
  const double fitting = std::min(static_cast<double>(span) / std::max(axes_.InputsPerPixel(), 1.0), 0x1p30);
  const int64_t most =
      std::clamp<int64_t>(static_cast<int64_t>(fitting), 1, std::max(elements / axes_.depth.length, fewest_pixels));
  int64_t pixels = DivideUp(axes_.x.length, DivideUp(axes_.x.length, most));
  if (pixels > 2 * lanes) pixels = DivideUp(pixels, lanes) * lanes;
  const int64_t listed = pass_ == XPass::kTurned || pass_ == XPass::kRuns ? axes_.depth.length : 0;
  auto* channels = workspace_.Take<int64_t>(listed);
  for (int64_t c = 0; c < listed; ++c) channels[c] = axes_.depth.Low(c) * axes_.geometry.depth.in_stride;

  const PieceTables<Real> tables{axes_, workspace_};
  pieces_.reserve(DivideUp(axes_.x.length, pixels));
  for (int64_t first = 0; first < axes_.x.length; first += pixels) {
    Piece<Real>& piece = pieces_.emplace_back();
    piece.first = first;
    piece.pixels = std::min(pixels, axes_.x.length - first);
    const auto [low, end] = axes_.x.Span(first, first + piece.pixels);
    piece.in_offset = low * stride;
    piece.span = (end - 1 - low) * stride + axes_.depth_span;
    most_span_ = std::max(most_span_, piece.span);
    piece.first_input = low;
    if (axes_.x.first == nullptr && first > 0 && piece.pixels == pixels) {  // its tables are the first's
      piece = pieces_[0];
      piece.first = piece.first_input = first;
      piece.in_offset = low * stride;
    } else if (pass_ == XPass::kPixels) {
      tables.ListPixels(piece);
    } else if (pass_ == XPass::kTurned) {
      tables.ListTurns(piece, channels, MakesPlanes() ? PlanePitch() : 0);
    } else if (pass_ == XPass::kRuns) {
      tables.ListRuns(piece, channels, PlanePitch());
    } else if (pass_ != XPass::kNone) {
      tables.ListElements(piece);
      if (pass_ == XPass::kLookUp) tables.ListReaches(piece);
      if (pass_ == XPass::kWords) tables.ListWords(piece, word_vectors_);
    }
  }
}

template class Line<float>;
template class Line<double>;
template class Line<int32_t>;

}  // namespace ortops::cpu
