// What the resizes share: they walk one image along z and read the other.
#pragma once

#include <algorithm>
#include <type_traits>

#include "cpp_ops/core/resize_axis.h"
#include "cuda_ops/memory.h"
#include "cuda_ops/walk.h"

namespace ortops::cuda {

template <int kPack, class Index>
class ResizePlan {
 public:
  struct Pixel {
    Index x, y, channel;
  };

  ResizePlan(const ImagePair& pair, const Layout& written, const Layout& read)
      : walk(WalkAlongDepth(pair, written)),
        channels_(pair.channels_last ? pair.channels : 1),
        width_(written.size[0]),
        read_row_(static_cast<Index>(read.size[0] * channels_.Value())),
        read_slice_(WalkAlongDepth(pair, read).slice),
        read_depth_(read.size[2]) {}

  ORTOPS_DEVICE Pixel Locate(Index place) const {
    const Index channel = channels_.Peel(place);
    const Index x = width_.Peel(place);
    return {x, place, channel};
  }

  // Offsets in the image that is read.
  ORTOPS_DEVICE Index ColumnOffset(Index x, Index channel) const { return x * channels_.Value() + channel; }
  ORTOPS_DEVICE Index RowOffset(Index y) const { return y * read_row_; }
  ORTOPS_DEVICE int64_t SliceOffset(Index volume, Index z) const { return (volume * read_depth_ + z) * read_slice_; }

  Walk<kPack, Index> walk;

 private:
  Divisor<Index> channels_, width_;
  Index read_row_;
  int64_t read_slice_, read_depth_;
};

inline bool IsNarrow(const ImagePair& pair, const Layout& written, const Layout& read, int pack) {
  const WalkShape source = WalkAlongDepth(pair, read);
  return WalkAlongDepth(pair, written).IsNarrow(pack) && FitNarrow(source.steps, source.slice);
}

// Each element of a pack has taps of its own, and those take registers.
template <class T>
inline constexpr int kResizePack = std::min(kFullPack<T>, 4);

// Where x shrinks, packs would spread each of a warp's loads over many cache lines.
template <class T>
bool PacksPay(const ImagePair& pair, const T* output) {
  return (pair.channels_last || pair.out.size[0] >= pair.in.size[0]) &&
         FitPacks<kResizePack<T>>(WalkAlongDepth(pair, pair.out).slice, output);
}

// A LinearAxis in a kernel's own types: int32 with float, or int64 with double.
template <class Index>
struct RoundedAxis {
  using Coord = std::conditional_t<kIsNarrow<Index>, float, double>;

  Index in, out;
  Coord before, step, after;
  bool copied;

  explicit RoundedAxis(const LinearAxis& axis)
      : in(static_cast<Index>(axis.in)),
        out(static_cast<Index>(axis.out)),
        before(static_cast<Coord>(axis.before)),
        step(static_cast<Coord>(axis.step)),
        after(static_cast<Coord>(axis.after)),
        copied(axis.copied) {}

  template <class Real>
  ORTOPS_DEVICE LinearTaps<Real, Index> Taps(Index output) const {
    return FindLinearTaps<Real, Coord>(*this, output);
  }
  ORTOPS_DEVICE Index FirstOutput(Index input) const { return FirstOutputFrom<Coord>(*this, input); }
};

// A given scale can send the coordinates far past the image, and float would then be too coarse inside it.
inline bool FloatResolves(const LinearAxis (&axes)[kMaxRank]) {
  return std::all_of(axes, axes + kMaxRank, [](const LinearAxis& axis) {
    return axis.step * static_cast<double>(axis.out) <= 2 * static_cast<double>(axis.in);
  });
}

}  // namespace ortops::cuda
