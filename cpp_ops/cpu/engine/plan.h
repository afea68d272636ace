// How a box is computed: which axes are mixed before the pass along x, what the ring holds, and what a task does.
// It depends on the shapes alone, so that results do not depend on the threads.
#pragma once

#include "cpp_ops/cpu/engine/delivery.h"
#include "cpp_ops/cpu/engine/line.h"
#include "cpp_ops/cpu/engine/lists.h"

namespace ortops::cpu {

template <class Real>
struct Plan {
  Plan(const Stage& stage, const Geometry& geometry, const void* input, void* output, const RowKernels& kernels,
       Workspace& workspace);

  const Stage& stage;
  const Geometry& geometry;
  const RowKernels& kernels;
  const std::byte* input;
  std::byte* output;
  Line<Real> line;
  Geometry planar;  // how the delivery sees a line that makes planes
  Delivery delivery;
  Program before;
  AxisTaps<Real> planes;

  // From the innermost. A task takes those inside the axis that it walks whole, and one index of those outside.
  std::vector<OuterAxis<Real>> outer;
  size_t walked = 0;
  RowList<Real> inner_loads, inner_writes;

  bool has_ring = false;
  bool corners = false;         // one sum takes the taps of all axes
  bool in_one_loop = false;     // the rows are mixed as they are looked up, without a buffer
  bool x_last = false;          // the pass along x comes with the writing, after any ring
  bool reads_directly = false;  // the pass along x needs no buffer before it
  int64_t ring_row = 0, ring_rows = 1;

  int64_t strip = 0;  // outputs of the walked axis, if a ring of so few would let the next axis be late
  int64_t step = 1;   // the most outputs of the walked axis between two loads
  int64_t band = 1, planes_together = 1;
  int64_t items = 1, grain = 1;

  const OuterAxis<Real>& Walked() const { return outer[walked]; }
  bool HasByteRing() const { return std::is_integral_v<Real> && line.Pass() == XPass::kTurned; }
  // Of the lists for the axes from `first` up to `end`.
  int64_t MostLoadTaps(size_t first, size_t end) const;
  int64_t MostWriteTaps(size_t first, size_t end) const;

 private:
  void ChooseTurns();
  bool SuitsOneLoop() const;
  int64_t RingElements() const;
  void CutLine();
  void FitRing();
  void ListInnerAxes(Workspace& workspace);
  void BindBefore(Workspace& workspace);
  void ShareWork();

  bool all_late_ = false;
};

}  // namespace ortops::cpu
