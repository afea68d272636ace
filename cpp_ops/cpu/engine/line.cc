#include "cpp_ops/cpu/engine/line.h"

#include <cmath>

namespace ortops::cpu {
namespace {

// An output with fewer taps repeats its last and shares out that weight, because one of 0 would turn Inf into NaN.
template <class Real>
Real SharedWeight(const AxisTaps<Real>& taps, int64_t output, int64_t k, int64_t listed) {
  const bool is_repeated = k + 1 == taps.Count(output) && k + 1 < listed;
  return is_repeated ? taps.Weight(output, k) / static_cast<Real>(listed - k) : taps.Weight(output, k);
}

}  // namespace

template <class Real>
Line<Real>::Line(const Stage& stage, const Geometry& geometry, const RowKernels& kernels, Workspace& workspace)
    : stage_(stage),
      geometry_(geometry),
      kernels_(kernels),
      workspace_(workspace),
      x_(MakeTaps<Real>(stage, geometry.x, workspace)),
      depth_(MakeTaps<Real>(stage, geometry.depth, workspace)),
      depth_span_((depth_.Span(0, depth_.length).second - 1) * geometry.depth.in_stride + 1) {
  if (HasFiniteInput(stage)) EvenOut(x_);
  word_vectors_ = CountWordVectors();
  slots_ = FitSlots();
  pass_ = Choose();
}

template <class Real>
double Line<Real>::InputsPerPixel() const {
  if (x_.length == 1) return static_cast<double>((x_.End(0) - x_.Low(0) - 1) * geometry_.x.in_stride + depth_span_);
  return std::fabs(x_.Step()) * static_cast<double>(geometry_.x.in_stride);
}

// How many vectors of the input hold the taps of any vector of outputs, or 0 if that pass does not serve.
template <class Real>
int64_t Line<Real>::CountWordVectors() const {
  const int64_t lanes = kernels_.lanes;
  const auto size = static_cast<int64_t>(SizeOf(stage_.in_type));
  if (lanes != kWordLanes || size > 2 || !HasFiniteInput(stage_) || stage_.arithmetic != Arithmetic::kAnyOrder)
    return 0;
  if (x_.most < 2 || x_.most > kMostLookedUpTaps || depth_.weights != nullptr || depth_.length > 4) return 0;
  if (x_.length < lanes || x_.spacing != 1 || std::fabs(x_.Step()) < kWordStep) return 0;
  const int64_t later = DivideUp(lanes - 1, depth_.length);
  int64_t gap = 0;
  for (int64_t i = later; i < x_.length; ++i) gap = std::max(gap, std::abs(x_.first[i] - x_.first[i - later]));
  const auto bytes_of = [&](int64_t pixels) { return ((pixels - 1) * geometry_.x.in_stride + depth_span_) * size; };
  for (const int64_t vectors : {2, 4}) {
    if (bytes_of(gap + x_.most) <= vectors * 4 * lanes)
      return bytes_of(geometry_.x.in) >= vectors * 4 * lanes ? vectors : 0;
  }
  return 0;
}

// The loads may start before the piece, but stay inside the row.
template <class Real>
void Line<Real>::ListWords(Piece<Real>& piece) {
  const int64_t lanes = kernels_.lanes;
  ElementTaps<Real>& table = piece.elements;
  const int64_t loaded = word_vectors_ * 4 * lanes / static_cast<int64_t>(SizeOf(stage_.in_type));
  const int64_t last = std::max(piece.span - loaded, -piece.in_offset);
  table.bases = workspace_.Take<int32_t>(table.stride / lanes);
  for (int64_t i = 0; i < table.stride; i += lanes) {
    table.bases[i / lanes] =
        static_cast<int32_t>(std::min<int64_t>(*std::min_element(table.indices + i, table.indices + i + lanes), last));
  }
}

// Finds the fewest loads for a vector, among the slots that hold the taps of all their lanes.
template <class Real>
SlottedTaps Line<Real>::FitSlots() const {
  const auto size = static_cast<int64_t>(SizeOf(stage_.in_type));
  const bool is_float = stage_.in_type == DataType::kFloat32;
  const int64_t stride = geometry_.x.in_stride;
  const int64_t row_bytes = geometry_.x.in * stride * size;
  SlottedTaps best{};
  if (!kernels_.shuffles || stage_.arithmetic != Arithmetic::kAnyOrder || !stage_.before.empty()) return best;
  if (!is_float && (IsFloating(stage_.in_type) || size > 2)) return best;
  if (x_.most < 2 || x_.most > kMostLookedUpTaps || x_.spacing != 1 || x_.length < kernels_.lanes) return best;
  if (depth_.weights != nullptr || depth_.length > 4 || row_bytes < 32 || row_bytes > INT32_MAX) return best;
  const double step = std::fabs(x_.Step());
  if (step < (!is_float ? kSlottedStep : depth_.length > 2 ? kWordStep : SlottedFloatStep(kernels_.lanes))) return best;
  const int64_t lanes = depth_.length == 3 ? 4 : depth_.length;  // of a pixel
  const int64_t taps = x_.most == 2 ? 2 : 4;
  if (is_float && lanes == 1) {
    const bool is_inside = std::min(x_.first[0], x_.first[x_.length - 1]) >= 0 &&
                           std::max(x_.first[0], x_.first[x_.length - 1]) + taps - 1 <= x_.last;
    return is_inside && x_.most == taps && x_.counts == nullptr && stride == 1 ? SlottedTaps{taps, 4, taps} : best;
  }
  // A load for each lane pays only where it skips a vector of the row.
  const int64_t narrowest = std::max<int64_t>(4 * lanes, step < static_cast<double>(kernels_.lanes) ? 8 : 4);
  for (int64_t bytes = 16; bytes >= narrowest; bytes /= 2) {
    const int64_t later = bytes / 4 / lanes - 1;
    int64_t gap = 0;
    for (int64_t i = later; later > 0 && i < x_.length; ++i)
      gap = std::max(gap, std::abs(x_.first[i] - x_.first[i - later]));
    for (int64_t shared = is_float ? 2 : taps; shared >= (is_float ? 1 : 2); shared /= 2) {
      const bool fits = ((gap + shared - 1) * stride + depth_span_) * size <= bytes;
      if (fits && bytes * shared > best.slot_bytes * best.shared_taps) best = {taps, bytes, shared, depth_.length == 3};
    }
  }
  return best;
}

template <class Real>
void Line<Real>::ListSlots(Piece<Real>& piece, int64_t first_input) {
  const AxisTaps<Real> x = x_;
  const auto size = static_cast<int64_t>(SizeOf(stage_.in_type));
  const int64_t lanes = kernels_.lanes;
  const int64_t pixel_lanes = slots_.has_gaps ? 4 : depth_.length;
  const int64_t slot_pixels = slots_.slot_bytes / 4 / pixel_lanes;
  const int64_t stride = geometry_.x.in_stride * size;
  SlottedTaps& table = piece.slotted = slots_;
  table.vectors = DivideUp(piece.pixels * pixel_lanes, lanes);
  const int64_t entries = table.vectors * table.taps * lanes;
  auto* slots = workspace_.Take<int32_t>(entries / table.shared_taps * 4 / table.slot_bytes);
  auto* patterns = workspace_.Take<uint32_t>(entries);
  auto* weights = workspace_.Take<float>(entries);
  table.slots = slots, table.patterns = patterns, table.weights = weights;
  // A pattern names the tap's bytes, and 0x80 for the others. A signed tap goes to the top of its lane.
  const int64_t shift = RangeOf(stage_.in_type).first < 0 ? 32 - 8 * size : 0;
  const uint32_t mask = ~0U >> static_cast<uint32_t>(32 - 8 * size) << static_cast<uint32_t>(shift);
  const uint32_t units = 0x01010101U & mask;
  uint32_t channels[4];
  for (int64_t c = 0; c < 4; ++c) {
    const int64_t place = depth_.Low(std::min(c, depth_.length - 1)) * geometry_.depth.in_stride * size;
    channels[c] = (0x80808080U & ~mask) + (0x03020100U << static_cast<uint32_t>(shift) & mask) +
                  units * static_cast<uint32_t>(place);
  }
  // A slot may start before the piece, but stays inside the row.
  const int64_t last = std::max(piece.span * size - table.slot_bytes, -piece.in_offset * size);
  const int64_t final = piece.first + piece.pixels - 1;
  const auto place = [&](int64_t i, int64_t k) {
    return (x.Tap(i, std::min(k, x.Count(i) - 1)) - first_input) * stride;
  };
  for (int64_t first = piece.first; first <= final; first += lanes / pixel_lanes) {
    for (int64_t tap = 0; tap < table.taps;
         tap += table.shared_taps, patterns += table.shared_taps * lanes, weights += table.shared_taps * lanes) {
      for (int64_t lane = 0, i = first; lane < lanes; ++slots) {
        const int64_t slot =
            std::min({place(std::min(i, final), tap), place(std::min(i + slot_pixels - 1, final), tap), last});
        *slots = static_cast<int32_t>(slot);
        const int64_t origin = lane % 4 * 4 - slot;
        for (const int64_t end = i + slot_pixels; i < end; ++i, lane += pixel_lanes) {
          const int64_t own = std::min(i, final);
          for (int64_t k = 0; k < table.shared_taps; ++k) {
            const uint32_t pattern = units * static_cast<uint32_t>(origin + place(own, tap + k));
            const Real weight = SharedWeight(x, own, std::min(tap + k, x.Count(own) - 1), table.taps);
            for (int64_t c = 0; c < pixel_lanes; ++c) {
              patterns[k * lanes + lane + c] = pattern + channels[c];
              weights[k * lanes + lane + c] = static_cast<float>(weight);
            }
          }
        }
      }
    }
  }
}

template <class Real>
XPass Line<Real>::Choose() const {
  const StageAxis& depth = geometry_.depth;
  const bool whole_pixels = IsPlain(depth) && depth.in_stride == 1;
  if (whole_pixels && IsPlain(geometry_.x) && geometry_.x.in_stride == depth.kept) return XPass::kNone;
  if (word_vectors_ > 0 && (word_vectors_ == 2 || slots_.slot_bytes < 16)) return XPass::kWords;
  if (slots_.taps > 0) return XPass::kSlotted;
  const bool is_uneven = x_.counts != nullptr && stage_.arithmetic != Arithmetic::kAnyOrder;
  const bool many_taps = Taps() > kMostLookedUpTaps || is_uneven || (std::is_integral_v<Real> && Mixes());
  // With a row in each lane, no lane is idle.
  const int64_t narrowest = many_taps ? kernels_.lanes : NarrowestPixel(kernels_.lanes);
  if (whole_pixels && depth.kept >= narrowest) return XPass::kPixels;
  if (many_taps) return std::is_same_v<Real, double> ? XPass::kFetch : XPass::kTurned;
  const auto tapped =
      static_cast<double>(depth.kept * Taps() * SparsestRow(kernels_.lanes * 4 / int64_t{sizeof(Real)}));
  const bool is_dense = InputsPerPixel() <= tapped && x_.length * depth.kept * Taps() > kMostFetchedTaps;
  if (is_dense || !stage_.before.empty()) return XPass::kLookUp;
  return whole_pixels && depth.kept > 1 ? XPass::kPixels : XPass::kFetch;
}

template <class Real>
void Line<Real>::ListPixels(Piece<Real>& piece, int64_t first_input) {
  RowList<Real> list(piece.pixels, x_.most, false, workspace_);
  const int64_t stride = geometry_.x.in_stride;
  // As from a ring that starts at the piece's first input, and never wraps.
  list.ListWrites({x_, 0, 0, Turn::kShared, INT64_MAX, stride}, piece.first, piece.first + piece.pixels,
                  {first_input, 0});
  piece.pixel_taps = list.Taps();
}

template <class Real>
void Line<Real>::ListElements(Piece<Real>& piece, int64_t first_input) {
  const AxisTaps<Real> x = x_;
  const AxisTaps<Real> depth = depth_;
  const int64_t length = piece.pixels * depth.length;
  const int64_t stride = DivideUp(length, kernels_.lanes) * kernels_.lanes;
  const int64_t x_stride = geometry_.x.in_stride;
  ElementTaps<Real>& table = piece.elements = {length,
                                               stride,
                                               Taps(),
                                               workspace_.Take<int32_t>(Taps() * stride),
                                               Mixes() ? workspace_.Take<Real>(Taps() * stride) : nullptr,
                                               nullptr,
                                               nullptr};
  for (int64_t tap = 0; tap < Taps(); ++tap) {
    const int64_t k = tap / depth.most;
    int32_t* indices = table.indices + tap * stride;
    Real* weights = Mixes() ? table.weights + tap * stride : nullptr;
    for (int64_t c = 0; c < depth.length; ++c) {
      const int64_t inner = std::min(tap % depth.most, depth.Count(c) - 1);
      const int64_t offset = depth.Tap(c, inner) * geometry_.depth.in_stride - first_input * x_stride;
      const Real weight = SharedWeight(depth, c, inner, depth.most);
      for (int64_t i = piece.first, at = c; at < length; ++i, at += depth.length) {
        const int64_t own = std::min(k, x.Count(i) - 1);
        indices[at] = static_cast<int32_t>(x.Tap(i, own) * x_stride + offset);
        if (weights != nullptr) weights[at] = weight * SharedWeight(x, i, own, x.most);
      }
    }
    std::fill(indices + length, indices + stride, indices[length - 1]);
    if (weights != nullptr) std::fill(weights + length, weights + stride, 0);
  }
  if (pass_ != XPass::kLookUp) return;
  const int64_t vectors = Taps() * stride / (kernels_.lanes * 4 / int64_t{sizeof(Real)});
  table.bases = workspace_.Take<int32_t>(vectors);
  table.reaches = workspace_.Take<uint8_t>(vectors);
  kernels_.Of<Real>().classify(table);
}

template <class Real>
void Line<Real>::Cut(int64_t elements, int64_t fewest_pixels, int64_t span) {
  const int64_t lanes = kernels_.lanes;
  const int64_t stride = geometry_.x.in_stride;
  const double fitting = std::min(static_cast<double>(span) / std::max(InputsPerPixel(), 1.0), 0x1p30);
  const int64_t most =
      std::clamp<int64_t>(static_cast<int64_t>(fitting), 1, std::max(elements / depth_.length, fewest_pixels));
  int64_t pixels = DivideUp(x_.length, DivideUp(x_.length, most));
  if (pixels > 2 * lanes) pixels = DivideUp(pixels, lanes) * lanes;
  auto* channels = workspace_.Take<int64_t>(pass_ == XPass::kTurned ? depth_.length : 0);
  for (int64_t c = 0; pass_ == XPass::kTurned && c < depth_.length; ++c)
    channels[c] = depth_.Low(c) * geometry_.depth.in_stride;

  pieces_.reserve(DivideUp(x_.length, pixels));
  for (int64_t first = 0; first < x_.length; first += pixels) {
    Piece<Real>& piece = pieces_.emplace_back();
    piece.first = first;
    piece.pixels = std::min(pixels, x_.length - first);
    const auto [low, end] = x_.Span(first, first + piece.pixels);
    piece.in_offset = low * stride;
    piece.span = (end - 1 - low) * stride + depth_span_;
    most_span_ = std::max(most_span_, piece.span);
    if (x_.first == nullptr && first > 0 && piece.pixels == pixels) {  // its tables are the first's
      piece = pieces_[0];
      piece.first = first;
      piece.in_offset = low * stride;
    } else if (pass_ == XPass::kPixels) {
      ListPixels(piece, low);
    } else if (pass_ == XPass::kTurned) {
      const int64_t columns =
          std::min(std::max(kTurnedColumns, 4 * ((x_.most - 1) * stride + depth_span_)), piece.span);
      piece.turned = {x_,     first,         piece.pixels, low,      piece.span,
                      stride, depth_.length, depth_span_,  channels, stage_.in_type == DataType::kInt8,
                      columns};
    } else if (pass_ != XPass::kNone) {
      Require(piece.span <= INT32_MAX, "the taps of one pixel lie 2^31 elements or more apart");
      pass_ == XPass::kSlotted ? ListSlots(piece, low) : ListElements(piece, low);
      if (pass_ == XPass::kWords) ListWords(piece);
    }
  }
}

template class Line<float>;
template class Line<double>;
template class Line<int32_t>;

}  // namespace ortops::cpu
