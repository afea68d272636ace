// Lists of rows with their taps. Each axis gives one, and the rows of several axes are the product of theirs.
#pragma once

#include "cpp_ops/cpu/engine/row_kernels.h"

namespace ortops::cpu {

// When an axis outside the rows is mixed: as they are read, or from the ring after the pass along x. There, outputs
// share the rows of neighbouring inputs, or each has its own.
enum class Turn : uint8_t { kEarly, kShared, kOwn };

template <class Real>
struct OuterAxis {
  AxisTaps<Real> taps;
  int64_t in_stride, out_stride;
  Turn turn = Turn::kEarly;
  int64_t slots = 1, slot_stride = 0;  // in the ring

  int64_t SlotsOfOutput() const { return turn == Turn::kOwn ? taps.most : 1; }
};

// Where the ring has room for all the inputs from `origin` on.
struct RingPlace {
  int64_t origin, slot;
};

template <class Real>
class RowList {
 public:
  RowList() = default;
  // With room for `rows` of `most` taps each. It starts as one row that copies.
  RowList(int64_t rows, int64_t most, bool separates, Workspace& workspace);

  const RowTaps<Real>& Taps() const { return taps_; }
  bool IsTrivial() const { return taps_.rows == 1 && !taps_.mixes; }

  // From the input straight to the output.
  void ListDirect(const OuterAxis<Real>& axis, int64_t begin, int64_t end);
  // From the input to the ring. For a shared axis the range is one of inputs, and for the others of outputs.
  void ListLoads(const OuterAxis<Real>& axis, int64_t begin, int64_t end, RingPlace place);
  // From the ring to the output.
  void ListWrites(const OuterAxis<Real>& axis, int64_t begin, int64_t end, RingPlace place);
  void Combine(const RowList& inner_list, const RowList& outer_list);

 private:
  template <class Offset, class Target>
  void ListTaps(const AxisTaps<Real>& table, int64_t begin, int64_t end, const Offset& offset, const Target& target);
  template <class Offset, class Target>
  void ListCopies(int64_t rows, const Offset& offset, const Target& target);
  void Reset(int64_t rows, int64_t most, bool mixes, bool counted);

  RowTaps<Real> taps_;
  int64_t* counts_ = nullptr;
};

}  // namespace ortops::cpu
