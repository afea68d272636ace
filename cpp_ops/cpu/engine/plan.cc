#include "cpp_ops/cpu/engine/plan.h"

#include <cmath>

namespace ortops::cpu {
namespace {

// Shrinking by an odd factor lands on whole rows, so the rows between them need not be read.
template <class Real>
void DropIdleTap(AxisTaps<Real>& taps) {
  if (taps.most != 2 || taps.counts != nullptr) return;
  for (int64_t i = 0; i < taps.length; ++i) {
    if (taps.Weight(i, 0) != 1 || taps.Weight(i, 1) != 0) return;
  }
  taps.most = 1;
  taps.weights = nullptr;
}

}  // namespace

template <class Real>
Plan<Real>::Plan(const Stage& stage, const Geometry& geometry, const void* input, void* output,
                 const RowKernels& kernels, Workspace& workspace)
    : stage(stage),
      geometry(geometry),
      kernels(kernels),
      input(static_cast<const std::byte*>(input)),
      output(static_cast<std::byte*>(output)),
      line(stage, geometry, kernels, workspace),
      planar{geometry.depth, {}, geometry.x, {AxisFilter::kCopy, 1, 1, 0, 1, 1, 1}, Channels::kPlanes, 0, 0},
      delivery(stage, line.MakesPlanes() ? planar : geometry, output, kernels, workspace),
      planes(MakeTaps<Real>(stage, geometry.planes, kernels, workspace)) {
  outer.reserve(geometry.outer.size());
  for (const StageAxis& axis : geometry.outer) {
    outer.push_back({MakeTaps<Real>(stage, axis, kernels, workspace), axis.in_stride, axis.out_stride});
    if (HasFiniteInput(stage) && stage.arithmetic == Arithmetic::kAnyOrder) DropIdleTap(outer.back().taps);
  }
  ChooseTurns();
  CutLine();
  FitRing();
  ListInnerAxes(workspace);
  BindBefore(workspace);
  ShareWork();
}

template <class Real>
int64_t Plan<Real>::MostLoadTaps(size_t first, size_t end) const {
  int64_t taps = 1;
  for (size_t k = first; k < end; ++k) taps *= has_ring && outer[k].turn == Turn::kEarly ? outer[k].taps.most : 1;
  return taps;
}

template <class Real>
int64_t Plan<Real>::MostWriteTaps(size_t first, size_t end) const {
  int64_t taps = 1;
  for (size_t k = first; k < end; ++k) taps *= has_ring && outer[k].turn == Turn::kEarly ? 1 : outer[k].taps.most;
  return taps;
}

// The pass along x costs most, so it should get the fewest rows: an axis is mixed before it unless it grows.
template <class Real>
void Plan<Real>::ChooseTurns() {
  const XPass pass = line.Pass();
  const bool skips_input = MixesRows(pass) || pass == XPass::kFetch;
  const bool by_element = skips_input || pass == XPass::kLookUp;
  const auto mixes = [](const OuterAxis<Real>& axis) { return axis.taps.weights != nullptr; };
  // A short row that is fetched costs less than its trip through the ring, if no other output needs its inputs.
  const auto shares_none = [&](const OuterAxis<Real>& axis) {
    return !mixes(axis) || (axis.taps.most == 2 && axis.taps.counts == nullptr && axis.taps.Step() >= 1);
  };
  const bool skips_ring = std::is_same_v<Real, float> && stage.arithmetic == Arithmetic::kAnyOrder &&
                          pass == XPass::kFetch && geometry.x.kept * geometry.depth.kept <= kMostFetchedCorners &&
                          std::all_of(outer.begin(), outer.end(), shares_none);
  corners = (stage.arithmetic == Arithmetic::kCorners || skips_ring) && by_element && line.Mixes() &&
            std::any_of(outer.begin(), outer.end(), mixes);
  const bool in_order = stage.arithmetic == Arithmetic::kInOrder || stage.arithmetic == Arithmetic::kFixedPoint;
  x_last = corners;
  if (corners && pass == XPass::kFetch) return;
  all_late_ = corners || (in_order && line.Mixes()) || !stage.before.empty() || pass == XPass::kFetch;
  const bool may_be_late = pass != XPass::kNone && stage.arithmetic != Arithmetic::kCorners;
  for (OuterAxis<Real>& axis : outer) {
    if (axis.taps.first == nullptr) continue;
    const double inputs = axis.taps.Step();
    const bool overlaps = axis.taps.length > 1 && inputs >= 0 && inputs < static_cast<double>(axis.taps.most);
    const bool grows = overlaps && inputs < 1 && axis.taps.spacing > 0;
    // A pass that mixes the rows itself runs once for each tap.
    const bool repeats =
        MixesRows(pass) && overlaps && mixes(axis) && inputs < kSharedRowStep * static_cast<double>(axis.taps.most);
    if ((all_late_ && mixes(axis)) || (may_be_late && grows) || repeats) {
      axis.turn = overlaps ? Turn::kShared : Turn::kOwn;
      has_ring = true;
    }
  }
  in_one_loop = !has_ring && SuitsOneLoop();
  x_last = x_last || in_one_loop;
  if (in_one_loop) return;
  has_ring = has_ring || by_element || pass == XPass::kTurned || !stage.before.empty();
  x_last = x_last || (pass == XPass::kPixels && (!stage.before.empty() || !has_ring));
  const auto mixes_early = [&](const OuterAxis<Real>& axis) { return axis.turn == Turn::kEarly && mixes(axis); };
  const bool turns_input = pass == XPass::kTurned && stage.before.empty() &&
                           (SizeOf(stage.in_type) == 1 || stage.in_type == DataType::kFloat32);
  reads_directly = skips_input || (turns_input && std::none_of(outer.begin(), outer.end(), mixes_early));
}

// Each row is shuffled then, and not only their sum. That pays while the memory is what takes the time.
template <class Real>
bool Plan<Real>::SuitsOneLoop() const {
  if (line.Pass() != XPass::kLookUp || line.Taps() != 2 || stage.in_type != DataType::kFloat32 ||
      stage.arithmetic != Arithmetic::kAnyOrder || !stage.before.empty() || stage.in_elements < kOneLoopElements) {
    return false;
  }
  int64_t taps = 1;
  for (const OuterAxis<Real>& axis : outer) {
    if (axis.taps.most > 2 || axis.taps.counts != nullptr) return false;
    taps *= axis.taps.most;
  }
  const double inputs = line.InputsPerPixel() / static_cast<double>(geometry.depth.kept);
  return taps <= 4 && FitsOneLoop(inputs, geometry.x.kept * geometry.depth.kept);
}

// Rows that wait to be turned take half of the room on the stack.
template <class Real>
int64_t Plan<Real>::RingElements() const {
  // More than twice as many bytes as floats gain nothing.
  return kRingBytes / (HasByteRing() ? 2 : int64_t{sizeof(Real)}) /
         (line.Pass() == XPass::kTurned && !reads_directly ? 2 : 1);
}

template <class Real>
void Plan<Real>::CutLine() {
  const XPass pass = line.Pass();
  const int64_t lanes = kernels.lanes;
  const int64_t joined = delivery.JoinsPlanes() ? planes.length : 1;
  int64_t rows = 1;
  for (const OuterAxis<Real>& axis : outer) {
    if (axis.turn != Turn::kEarly)
      rows *= axis.taps.most + (rows > 1 ? 0 : pass == XPass::kTurned ? lanes : kFewestLoadedRows);
  }
  if (pass == XPass::kTurned) rows = std::max(rows, lanes);
  const int64_t room = RingElements() / rows / joined;
  const int64_t chunk = kChunkElements / joined;
  const bool is_unbuffered = x_last && !has_ring && !corners && delivery.OnlyCopies() && geometry.depth.kept >= lanes;
  const int64_t elements =
      is_unbuffered ? kUnbufferedElements : std::min({kLineElements, chunk, has_ring && !x_last ? room : INT64_MAX});
  const bool is_buffered = !reads_directly && !x_last && (pass == XPass::kLookUp || pass == XPass::kTurned);
  // A piece that leaves its vectors half empty loses more than a longer one does.
  const int64_t turned_span = geometry.x.kept * geometry.depth.kept < 4 * lanes ? 2 * kTurnedSpan : kTurnedSpan;
  int64_t span = int64_t{1} << 29U;
  if (is_buffered) span = pass == XPass::kTurned ? turned_span : kChunkElements;
  if (x_last && has_ring) span = std::max<int64_t>(room, 1);
  const bool changes_layout = delivery.Deinterleaves() || delivery.SoftmaxTakesPlanes();
  const int64_t vectors = std::clamp<int64_t>(kTurnedPixelElements / geometry.depth.kept / lanes, 1, kStepVectors);
  line.Cut(std::max(elements, lanes), changes_layout ? vectors * lanes : 1, span);

  const int64_t length = x_last ? line.MostSpan() : line.MostPixels() * geometry.depth.kept;
  ring_row = DivideUp(length, lanes) * lanes + (pass == XPass::kPixels ? lanes : 0);
  if (pass == XPass::kRuns || pass == XPass::kTurned)
    ring_row = line.PlanePitch() * (line.MakesPlanes() ? line.PlaneCount() : geometry.depth.kept);
}

template <class Real>
void Plan<Real>::FitRing() {
  const int64_t joined = delivery.JoinsPlanes() ? planes.length : 1;
  const int64_t room = has_ring ? std::min(RingElements() / ring_row / joined, 2 * kListedRows) : INT64_MAX;
  const XPass pass = line.Pass();
  int64_t written = 1;
  for (;; ++walked) {
    OuterAxis<Real>& axis = outer[walked];
    const AxisTaps<Real>& taps = axis.taps;
    axis.slot_stride = ring_rows * ring_row;
    const auto [low, end] = axis.turn == Turn::kShared ? taps.Span(0, taps.length) : std::pair<int64_t, int64_t>();
    axis.slots = axis.turn == Turn::kShared ? end - low : taps.length * axis.SlotsOfOutput();
    // What the axes outside need for one output of theirs.
    int64_t outside = 1;
    for (size_t k = walked + 1; k < outer.size(); ++k)
      outside *= all_late_ && outer[k].turn != Turn::kEarly ? outer[k].taps.most : 1;
    const int64_t slots = room / ring_rows / outside;
    const int64_t listed = std::clamp<int64_t>(
        4 * kListedRows / MostWriteTaps(0, walked + 1) / MostLoadTaps(0, walked + 1), kernels.lanes, kListedRows);
    // The next axis needs room for its taps, if it is late.
    const bool is_last = walked + 1 == outer.size();
    const int64_t next =
        is_last || all_late_ || outer[walked + 1].turn == Turn::kEarly ? 1 : outer[walked + 1].taps.most;
    if (!is_last && axis.slots * next <= slots && written * taps.length <= listed) {
      ring_rows *= axis.slots;
      written *= taps.length;
      continue;
    }
    if (next > 1 && slots / next >= taps.most + 2) {
      const double inputs = axis.turn == Turn::kShared ? taps.Step() : static_cast<double>(axis.SlotsOfOutput());
      const int64_t spare = slots / next - taps.most - 1;
      const double fitting = static_cast<double>(spare) / std::max(inputs, 0x1p-10);
      strip = std::min(static_cast<int64_t>(fitting), listed / written);
    }
    step = std::clamp<int64_t>(
        written < kFewestPlaneRows || x_last || pass == XPass::kPixels ? listed / written : listed, 1, taps.length);
    // Rows are turned a vector's lanes at a time.
    const int64_t together =
        pass == XPass::kTurned && ring_rows < kFewestPlaneRows ? DivideUp(kernels.lanes, ring_rows) : 1;
    if (axis.turn == Turn::kShared) {
      axis.slots = std::min(axis.slots, std::max(slots, taps.most - 1 + together));
    } else {
      step = std::min(step, std::max({slots / axis.SlotsOfOutput(), DivideUp(together, axis.SlotsOfOutput())}));
      if (step < taps.length && step > together) step -= step % together;
      axis.slots = step * axis.SlotsOfOutput();
    }
    ring_rows *= axis.slots;
    break;
  }
  for (size_t k = walked + 1; k < outer.size(); ++k) {
    OuterAxis<Real>& axis = outer[k];
    axis.turn = all_late_ && axis.taps.weights != nullptr ? Turn::kOwn : Turn::kEarly;
    reads_directly = reads_directly && (MixesRows(pass) || axis.turn != Turn::kEarly || axis.taps.weights == nullptr);
    axis.slot_stride = ring_rows * ring_row;
    axis.slots = axis.SlotsOfOutput();
    ring_rows *= axis.slots;
  }
}

template <class Real>
void Plan<Real>::ListInnerAxes(Workspace& workspace) {
  const auto extend = [&](RowList<Real>& list, const RowList<Real>& own, bool separates) {
    const RowTaps<Real>& inner = list.Taps();
    RowList<Real> both(inner.rows * own.Taps().rows, inner.most * own.Taps().most, separates, workspace);
    both.Combine(list, own);
    list = both;
  };
  for (size_t k = 0; k < walked; ++k) {
    const OuterAxis<Real>& axis = outer[k];
    const int64_t length = axis.taps.length;
    const bool shared = axis.turn == Turn::kShared;
    const RingPlace place{shared ? axis.taps.Span(0, length).first : 0, 0};
    RowList<Real> writes(length, axis.taps.most, corners, workspace);
    has_ring ? writes.ListWrites(axis, 0, length, place) : writes.ListDirect(axis, 0, length);
    k == 0 ? void(inner_writes = writes) : extend(inner_writes, writes, corners);
    if (!has_ring) continue;
    RowList<Real> loads(axis.slots, MostLoadTaps(k, k + 1), false, workspace);
    loads.ListLoads(axis, place.origin, shared ? place.origin + axis.slots : length, place);
    k == 0 ? void(inner_loads = loads) : extend(inner_loads, loads, false);
  }
}

template <class Real>
void Plan<Real>::BindBefore(Workspace& workspace) {
  Interleaving pixel;
  if (geometry.channels == Channels::kDepth && UsesChannels(stage.before)) {
    auto* places = workspace.Take<int64_t>(geometry.depth.kept);
    for (int64_t c = 0; c < geometry.depth.kept; ++c) places[c] = line.DepthTaps().Low(c) * geometry.depth.in_stride;
    pixel = {geometry.x.in_stride, places};
  }
  const Step* steps = stage.before.data();
  before = Bind(steps, steps + stage.before.size(), DataType::kFloat32, pixel, kernels.lanes, workspace);
}

template <class Real>
void Plan<Real>::ShareWork() {
  // The work on one output of the walked axis in one piece, in elements that pass through a vector loop.
  const OuterAxis<Real>& axis = Walked();
  const auto elements = static_cast<double>(line.MostPixels() * geometry.depth.kept);
  const auto taps = static_cast<double>(line.Taps());
  const XPass pass = line.Pass();
  auto read = static_cast<double>(line.MostSpan());
  if (pass == XPass::kFetch) read = elements * taps * static_cast<double>(kernels.lanes);
  if (pass == XPass::kPixels)
    read = static_cast<double>(line.MostPixels()) * taps *
           static_cast<double>(std::max(geometry.depth.kept, 2 * kernels.lanes));
  if (pass == XPass::kTurned) read *= 3;
  double rows_read = 1;
  double rows_written = 1;
  int64_t outside = 1;
  for (size_t k = 0; k < outer.size(); ++k) {
    const AxisTaps<Real>& own = outer[k].taps;
    const double count = k < walked ? static_cast<double>(own.length) : 1;
    rows_read *= count * (outer[k].turn == Turn::kShared ? own.Step() : static_cast<double>(own.most));
    rows_written *= count;
    if (k > walked) outside *= own.length;
  }
  const size_t loops = 1 + stage.after.size() / 2 + (corners ? 2 : 0) + (stage.softmax ? 4 : 0);
  const auto passes = static_cast<double>(loops);
  const int64_t joined = delivery.JoinsPlanes() ? planes.length : 1;
  const double work =
      (rows_read * (read + kRowCost) + rows_written * (elements * passes + kRowCost)) * static_cast<double>(joined);

  const int64_t length = axis.taps.length;
  const auto pieces = static_cast<int64_t>(line.Pieces().size());
  const double total = work * static_cast<double>(length * outside * pieces) * static_cast<double>(planes.length) /
                       static_cast<double>(joined);
  const double wanted = std::max<double>(kResizeTaskElements, total / kMostResizeTasks);
  double outputs = wanted / work;
  if (axis.turn == Turn::kShared) {
    const int64_t wasted = axis.taps.most - 1 + (pass == XPass::kTurned ? kernels.lanes / 4 : 0);
    outputs = std::max(outputs, static_cast<double>(kBandTaps * wasted) / std::max(axis.taps.Step(), 0x1p-20));
  }
  band = DivideUp(length, std::max<int64_t>(std::llround(static_cast<double>(length) / std::max(outputs, 1.0)), 1));
  if (axis.turn != Turn::kShared && band > step) band = DivideUp(band, step) * step;
  const auto fitting = static_cast<int64_t>(std::max(wanted / (work * static_cast<double>(band)), 1.0));
  // Planes share their lists, unless each must keep its own rows in the ring from one step to the next.
  const bool keeps_rows =
      axis.turn == Turn::kShared && (step < length || axis.slots < axis.taps.End(length - 1) - axis.taps.Low(0));
  // Short rows cost less than their lists, so it pays to load a few of them again.
  const double reloaded = static_cast<double>(axis.taps.most * kFewestTableUses) * (read + kRowCost);
  const bool is_short = elements <= kRowCost && reloaded <= static_cast<double>(step * kRowCost);
  const int64_t sharing = is_short ? std::max(fitting, kFewestListUses) : keeps_rows ? 1 : fitting;
  planes_together = joined > 1 ? joined : std::min(sharing, planes.length);
  grain = joined > 1 ? fitting : fitting / planes_together;
  items = pieces * DivideUp(length, band) * outside * DivideUp(planes.length, planes_together);
}

template struct Plan<float>;
template struct Plan<double>;
template struct Plan<int32_t>;

}  // namespace ortops::cpu
