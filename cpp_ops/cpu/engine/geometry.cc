#include "cpp_ops/cpu/engine/geometry.h"

#include <algorithm>

#include "cpp_ops/cpu/engine/tuning.h"

namespace ortops::cpu {
namespace {

bool HasTwoTaps(const StageAxis& axis) { return !IsPlain(axis) && axis.filter <= AxisFilter::kLinearIn10Bits; }

// Whether no tap passes an edge.
bool HasWindows(const StageAxis& axis) {
  return axis.filter > AxisFilter::kCubic && axis.filter != AxisFilter::kAreaOfTwoTaps;
}

// Whether the innermost axis becomes the elements of a pixel, and the one before it x. `rows` are those around both.
bool MakesPixels(const Stage& stage, const StageAxis& before, const StageAxis& last, int64_t rows, int64_t lanes) {
  // A few planes are better interleaved than turned, which would store a few elements at a time.
  const bool is_turned = last.out_stride != 1 && (before.out_stride != 1 || before.kept > kMostInterleavedPlanes);
  if (IsPlain(last) && IsPlain(before)) return last.kept < lanes || (is_turned && last.kept <= kWidestPixel);
  if (IsPlain(last)) return last.kept <= kWidestPixel || stage.arithmetic == Arithmetic::kFixedPoint;
  // Pixels that are mixed take a table of every tap, which each row and each piece of a plain axis uses.
  const auto pays = [&](int64_t taps, int64_t uses) { return last.kept * taps <= kNarrowRowEntries * uses; };
  if (last.filter <= AxisFilter::kPicked && !IsPlain(before))
    return last.filter == AxisFilter::kPicked || pays(4, rows);
  // Steps pass over all of a pixel, also where its taps skip most, and again for each piece that shares it.
  if (!stage.before.empty() && last.in / kSparseStep >= last.resized && before.resized > before.in) return false;
  // Narrow rows share their vectors.
  const bool is_sparse = last.in / kSparseStep >= last.resized && before.resized <= before.in;
  if (last.kept >= (is_sparse ? kNarrowestSparseRow : NarrowestPixel(lanes)) || before.in_stride > kStripOutputs)
    return false;
  if (!IsPlain(before)) return HasTwoTaps(last) && HasTwoTaps(before) && pays(4, rows);
  const int64_t pieces = std::max<int64_t>(before.kept * last.kept / kLineElements, 1);
  return !HasWindows(last) && pays(HasTwoTaps(last) ? 2 : 4, rows * pieces);
}

// Prefers the axis that the output interleaves, and else the longest.
void ChoosePlanes(Geometry& geometry) {
  std::vector<StageAxis>& outer = geometry.outer;
  const auto is_interleaved = [&](const StageAxis& x) {
    return x.out_stride == 1 && geometry.x.kept * geometry.depth.kept > 1;
  };
  const auto worth = [&](const StageAxis& x) { return !IsPlain(x) ? 0 : is_interleaved(x) ? INT64_MAX : x.kept; };
  const auto best = std::max_element(outer.begin(), outer.end(),
                                     [&](const StageAxis& a, const StageAxis& b) { return worth(a) < worth(b); });
  if (best == outer.end() || worth(*best) == 0) return;
  int64_t rows = 1;  // many taps want a row for each lane before they grow
  for (auto axis = outer.begin(); axis != best; ++axis)
    rows *= HasWindows(geometry.x) ? std::min(axis->in, axis->kept) : axis->kept;
  if (rows < kFewestPlaneRows && !is_interleaved(*best)) return;
  geometry.planes = *best;
  outer.erase(best);
}

}  // namespace

bool UsesChannels(const Steps& steps, size_t first) {
  return std::any_of(steps.begin() + static_cast<ptrdiff_t>(first), steps.end(),
                     [](const Step& step) { return step.constants.size() > 1 || step.op == Op::kSoftmax; });
}

std::optional<size_t> Simplify(const Stage& stage, int64_t StageAxis::* stride, Box& box) {
  struct Entry {
    StageAxis axis;
    bool is_channels;
  };
  const bool spares = UsesChannels(stage.before) || UsesChannels(stage.after);
  std::vector<Entry> entries;
  entries.reserve(box.axes.size());
  for (size_t k = 0; k < box.axes.size(); ++k) {
    StageAxis axis = box.axes[k];
    if (axis.filter == AxisFilter::kCopy) {
      box.in_offset += axis.start * axis.in_stride;
      axis.halved = axis.halved == axis.start + axis.kept - 1 ? axis.kept - 1 : -1;
      axis.start = 0;
    }
    const bool is_channels = spares && k == stage.channel_axis;
    if (axis.kept == 1 && IsPlain(axis) && !is_channels) continue;
    const auto is_further_in = [&](const Entry& other) { return other.axis.*stride < axis.*stride; };
    entries.insert(std::find_if(entries.begin(), entries.end(), is_further_in), {axis, is_channels});
  }
  std::optional<size_t> channels;
  box.axes.clear();
  for (const auto& [axis, is_channels] : entries) {
    StageAxis* outer = box.axes.empty() || is_channels || channels == box.axes.size() - 1 ? nullptr : &box.axes.back();
    if (outer != nullptr && IsPlain(*outer) && IsPlain(axis) && outer->in_stride == axis.kept * axis.in_stride &&
        outer->out_stride == axis.kept * axis.out_stride) {
      const int64_t length = outer->kept * axis.kept;
      *outer = {AxisFilter::kCopy, length, length, 0, length, axis.in_stride, axis.out_stride};
      continue;
    }
    if (is_channels) channels = box.axes.size();
    box.axes.push_back(axis);
  }
  return channels;
}

Geometry Arrange(const Stage& stage, Box box, int64_t lanes) {
  const std::optional<size_t> channels = Simplify(stage, &StageAxis::in_stride, box);
  std::vector<StageAxis>& axes = box.axes;
  Geometry geometry;
  geometry.in_offset = box.in_offset;
  geometry.out_offset = box.out_offset;
  const auto take_last = [&] {
    const StageAxis last = axes.back();
    axes.pop_back();
    return last;
  };
  if (channels && *channels + 1 == axes.size()) {
    geometry.channels = Channels::kDepth;
    geometry.depth = take_last();
  } else if (channels) {
    geometry.channels = Channels::kPlanes;
    geometry.planes = axes[*channels];
    axes.erase(axes.begin() + static_cast<ptrdiff_t>(*channels));
  }
  if (geometry.channels != Channels::kDepth && axes.size() >= 2) {
    int64_t rows = geometry.planes.kept;
    for (size_t k = 0; k + 2 < axes.size(); ++k) rows *= axes[k].kept;
    if (MakesPixels(stage, axes[axes.size() - 2], axes.back(), rows, lanes)) geometry.depth = take_last();
  }
  if (geometry.depth.in_stride == 0) geometry.depth.in_stride = geometry.depth.out_stride = 1;
  if (axes.empty()) {
    geometry.x.out_stride =
        stage.softmax_picks.empty() ? geometry.depth.kept : static_cast<int64_t>(stage.softmax_picks.size());
  } else {
    geometry.x = take_last();
  }
  // Any stride serves an axis of one input, and steps want that of a pixel.
  if (geometry.x.in == 1) geometry.x.in_stride = geometry.depth.in * geometry.depth.in_stride;
  geometry.outer.assign(axes.rbegin(), axes.rend());
  if (geometry.channels != Channels::kPlanes) ChoosePlanes(geometry);
  if (geometry.outer.empty()) geometry.outer.emplace_back();
  return geometry;
}

// Filters whose taps pass an edge share their vectors as pixels instead.
std::optional<Geometry> JoinRows(const Stage& stage, Geometry& geometry, int64_t lanes) {
  const StageAxis& x = geometry.x;
  StageAxis& y = geometry.outer[0];
  // A crop may mirror x, and the passes want taps that only rise or only fall.
  if (!HasWindows(x) || stage.transformation == Transformation::kCropAndResize || !IsPlain(y) ||
      y.in_stride != x.in * x.in_stride || y.out_stride != x.kept * x.out_stride)
    return std::nullopt;
  int64_t times =
      std::min({kJoinedOutputs / (x.kept * geometry.depth.kept), kJoinedInputs / y.in_stride, y.kept / lanes});
  if (times < 2 || y.kept < kFewestJoinedRows) return std::nullopt;
  if (times > lanes) times -= times % lanes;
  Geometry joined = geometry;
  joined.x.in *= times, joined.x.resized *= times, joined.x.kept *= times, joined.x.repeats = times;
  const int64_t rows = y.kept / times;
  joined.outer[0] = {AxisFilter::kCopy, rows, rows, 0, rows, y.in_stride * times, y.out_stride * times};
  geometry.in_offset += rows * times * y.in_stride;
  geometry.out_offset += rows * times * y.out_stride;
  y.kept -= rows * times;
  return joined;
}

}  // namespace ortops::cpu
