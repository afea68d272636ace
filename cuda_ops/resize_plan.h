// What the resizes share: they walk one image along z and read the other.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "cpp_ops/core/resize_axis.h"
#include "cpp_ops/core/visit.h"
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

inline bool IsNarrow(const ImagePair& pair, const Layout& written, const Layout& read, int pack, int64_t team = 1) {
  const WalkShape source = WalkAlongDepth(pair, read);
  return WalkAlongDepth(pair, written).IsNarrow(pack, team) && FitNarrow(source.steps, source.slice);
}

// Each element of a pack may have taps of its own, and those take registers.
template <class T>
inline constexpr int kResizePack = std::min(kFullPack<T>, 4);

// Calls visit(pack, run): a thread stores `pack` elements at once, and loads them `run` at a time.
template <class T, class Job, class Visitor>
void VisitPacking(const Job& job, const Visitor& visit) {
  constexpr int kPack = kResizePack<T>;
  const auto* image = static_cast<const T*>(job.image);
  const auto* output = static_cast<T*>(job.output);
  if (job.channels_last && FitPacks<kPack>(job.channels, image, output))
    return visit(Constant<kPack>{}, Constant<kPack>{});
  // Where x shrinks, packs would spread each of a warp's loads over many cache lines.
  const bool packs_pay = job.channels_last || job.out.size[0] >= job.in.size[0];
  if (packs_pay && FitPacks<kPack>(WalkAlongDepth(job, job.out).slice, output))
    return visit(Constant<kPack>{}, Constant<1>{});
  visit(Constant<1>{}, Constant<1>{});
}

// A LinearAxis in a kernel's own types: int32 with float, or int64 with double.
template <class Index>
struct RoundedAxis {
  using Coord = std::conditional_t<kIsNarrow<Index>, float, double>;

  Index in, out;
  Coord before, step, after, outputs_per_input;
  bool copied;

  explicit RoundedAxis(const LinearAxis& axis)
      : in(static_cast<Index>(axis.in)),
        out(static_cast<Index>(axis.out)),
        before(static_cast<Coord>(axis.before)),
        step(static_cast<Coord>(axis.step)),
        after(static_cast<Coord>(axis.after)),
        outputs_per_input(static_cast<Coord>(axis.step > 0 ? 1 / axis.step : 0)),
        copied(axis.copied) {}

  template <class Real>
  ORTOPS_DEVICE LinearTaps<Real, Index> Taps(Index output) const {
    return FindLinearTaps<Real, Coord>(*this, output);
  }

  // The weight of `input` in an output that has it among its taps.
  ORTOPS_DEVICE Coord Weight(Index output, Index input) const {
    const Coord unclipped = (static_cast<Coord>(output) + before) * step + after;
    const Coord source = std::fmin(std::fmax(unclipped, Coord{0}), static_cast<Coord>(in - 1));
    return copied ? 1 : std::fmax(1 - std::fabs(source - static_cast<Coord>(input)), Coord{0});
  }

  // FirstOutputFrom, by correcting an estimate.
  ORTOPS_DEVICE Index FirstOutput(Index input) const {
    if (input <= 0) return 0;
    if (input >= in) return out;
    const Coord estimate = (static_cast<Coord>(input) - after) * outputs_per_input - before;
    auto output = Clamp<Index>(static_cast<Index>(Clamp<Coord>(estimate, 0, static_cast<Coord>(out))), 0, out);
    while (output > 0 && Taps<Coord>(output - 1).low >= input) --output;
    while (output < out && Taps<Coord>(output).low < input) ++output;
    return output;
  }
};

// A given scale can send the coordinates far past the image, and float would then be too coarse inside it.
inline bool FloatResolves(const LinearAxis (&axes)[kMaxRank]) {
  return std::all_of(axes, axes + kMaxRank, [](const LinearAxis& axis) {
    return axis.step * static_cast<double>(axis.out) <= 2 * static_cast<double>(axis.in);
  });
}

}  // namespace ortops::cuda
