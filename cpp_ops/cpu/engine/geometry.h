// Gives each axis of a stage its role. The innermost two make a row of pixels, and the others count rows.
#pragma once

#include <algorithm>

#include "cpp_ops/core/chain/stage.h"

namespace ortops::cpu {

// A part of a stage's output inside its borders.
struct Box {
  std::vector<StageAxis> axes;
  int64_t in_offset, out_offset;
};

inline bool IsPlain(const StageAxis& axis) { return axis.filter == AxisFilter::kCopy && axis.halved < 0; }

// Whether some step from `first` on needs to know the channel.
bool UsesChannels(const Steps& steps, size_t first = 0);

// Orders the axes by a stride from the outermost, drops those of one index, and joins neighbours that only copy. It
// spares the channel axis if steps need it, and returns its place.
std::optional<size_t> Simplify(const Stage& stage, int64_t StageAxis::* stride, Box& box);

// Narrows the axis to each of some equal parts of up to `most` outputs in turn, and calls body().
template <class Body>
void ForEachStrip(StageAxis& axis, int64_t most, int64_t& in_offset, int64_t& out_offset, const Body& body) {
  const int64_t strip = DivideUp(axis.kept, DivideUp(axis.kept, most));
  for (int64_t left = axis.kept; left > 0; left -= strip, out_offset += strip * axis.out_stride) {
    axis.kept = std::min(strip, left);
    body();
    IsPlain(axis) ? in_offset += strip* axis.in_stride : axis.start += strip;
  }
}

enum class Channels : uint8_t { kUnused, kPlanes, kDepth };

struct Geometry {
  StageAxis planes;              // only copies, so that one list of rows serves all its indices
  std::vector<StageAxis> outer;  // from the innermost
  StageAxis x, depth;
  Channels channels = Channels::kUnused;
  int64_t in_offset, out_offset;
};

Geometry Arrange(const Stage& stage, Box box, int64_t lanes);

// Where short rows lie end to end, takes most of them out of `geometry`, and returns them joined into longer rows.
std::optional<Geometry> JoinRows(const Stage& stage, Geometry& geometry, int64_t lanes);

}  // namespace ortops::cpu
