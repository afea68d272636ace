#include "cpp_ops/cpu/engine/lists.h"

namespace ortops::cpu {
namespace {

template <class Real>
auto SlotFinder(const OuterAxis<Real>& axis, RingPlace place) {
  return [slots = axis.slots, stride = axis.slot_stride, shift = place.slot - place.origin](int64_t input) {
    const int64_t slot = input + shift;
    return (slot < slots ? slot : slot - slots) * stride;
  };
}

}  // namespace

template <class Real>
RowList<Real>::RowList(int64_t rows, int64_t most, bool separates, Workspace& workspace)
    : counts_(workspace.Take<int64_t>(rows)) {
  taps_.offsets = workspace.Take<int64_t>(rows * most);
  taps_.weights = workspace.Take<Real>(rows * most);
  if (separates) taps_.outer_weights = workspace.Take<Real>(rows * most);
  taps_.targets = workspace.Take<int64_t>(rows);
  ListCopies(1, [](int64_t) { return 0; }, [](int64_t) { return 0; });
}

template <class Real>
void RowList<Real>::Reset(int64_t rows, int64_t most, bool mixes, bool counted) {
  taps_.rows = rows;
  taps_.most = most;
  taps_.mixes = mixes;
  taps_.counts = counted ? counts_ : nullptr;
  if (taps_.outer_weights != nullptr) std::fill_n(taps_.outer_weights, rows * most, 1);
}

template <class Real>
template <class Offset, class Target>
void RowList<Real>::ListCopies(int64_t rows, const Offset& offset, const Target& target) {
  Reset(rows, 1, false, false);
  const RowTaps<Real> list = taps_;
  for (int64_t row = 0; row < rows; ++row) {
    list.offsets[row] = offset(row);
    list.weights[row] = 1;
    list.targets[row] = target(row);
  }
}

template <class Real>
template <class Offset, class Target>
void RowList<Real>::ListTaps(const AxisTaps<Real>& table, int64_t begin, int64_t end, const Offset& offset,
                             const Target& target) {
  const AxisTaps<Real> taps = table;
  if (taps.weights == nullptr) {
    return ListCopies(end - begin, [&](int64_t row) { return offset(row, 0, taps.Low(begin + row)); }, target);
  }
  Reset(end - begin, taps.most, true, taps.counts != nullptr);
  const RowTaps<Real> list = taps_;
  if (taps.counts != nullptr) std::copy(taps.counts + begin, taps.counts + end, list.counts);
  std::copy(taps.weights + begin * taps.most, taps.weights + end * taps.most, list.weights);
  const auto fill = [&](auto count_of) {
    for (int64_t row = 0; row < list.rows; ++row) {
      for (int64_t k = 0; k < count_of(row); ++k)
        list.offsets[row * taps.most + k] = offset(row, k, taps.Tap(begin + row, k));
      list.targets[row] = target(row);
    }
  };
  if (taps.most == 2 && taps.counts == nullptr) return fill([](int64_t) { return 2; });
  fill([&](int64_t row) { return list.Count(row); });
}

template <class Real>
void RowList<Real>::ListDirect(const OuterAxis<Real>& axis, int64_t begin, int64_t end) {
  ListTaps(
      axis.taps, begin, end, [stride = axis.in_stride](int64_t, int64_t, int64_t tap) { return tap * stride; },
      [begin, stride = axis.out_stride](int64_t row) { return (begin + row) * stride; });
}

template <class Real>
void RowList<Real>::ListLoads(const OuterAxis<Real>& axis, int64_t begin, int64_t end, RingPlace place) {
  const int64_t stride = axis.in_stride;
  const auto in_turn = [slot_stride = axis.slot_stride](int64_t row) { return row * slot_stride; };
  if (axis.turn == Turn::kEarly) {
    return ListTaps(axis.taps, begin, end, [stride](int64_t, int64_t, int64_t tap) { return tap * stride; }, in_turn);
  }
  if (axis.turn == Turn::kShared) {
    return ListCopies(
        end - begin, [=](int64_t row) { return (begin + row) * stride; },
        [begin, slot_of = SlotFinder(axis, place)](int64_t row) { return slot_of(begin + row); });
  }
  const AxisTaps<Real> taps = axis.taps;
  int64_t output = begin;
  int64_t k = 0;
  const auto next_tap = [&](int64_t) {
    const int64_t tap = taps.Tap(output, k);
    if (++k == taps.most) k = 0, ++output;
    return tap * stride;
  };
  ListCopies((end - begin) * taps.most, next_tap, in_turn);
}

template <class Real>
void RowList<Real>::ListWrites(const OuterAxis<Real>& axis, int64_t begin, int64_t end, RingPlace place) {
  const int64_t stride = axis.slot_stride;
  const auto target = [begin, out_stride = axis.out_stride](int64_t row) { return (begin + row) * out_stride; };
  if (axis.turn == Turn::kEarly) return ListCopies(end - begin, [=](int64_t row) { return row * stride; }, target);
  if (axis.turn == Turn::kShared) {
    const auto slot_of = SlotFinder(axis, place);
    return ListTaps(axis.taps, begin, end, [=](int64_t, int64_t, int64_t tap) { return slot_of(tap); }, target);
  }
  const int64_t most = axis.taps.most;
  ListTaps(axis.taps, begin, end, [=](int64_t row, int64_t k, int64_t) { return (row * most + k) * stride; }, target);
}

template <class Real>
void RowList<Real>::Combine(const RowList& inner_list, const RowList& outer_list) {
  const RowTaps<Real> inner = inner_list.taps_;
  const RowTaps<Real> outer = outer_list.taps_;
  Reset(inner.rows * outer.rows, inner.most * outer.most, inner.mixes || outer.mixes,
        inner.counts != nullptr || outer.counts != nullptr);
  const bool separates = taps_.outer_weights != nullptr;
  const bool keeps_apart = separates && inner.mixes && outer.mixes;
  const RowTaps<Real> list = taps_;
  // The longer list gets the inner loop.
  const auto for_each_pair = [&](const auto& body) {
    if (inner.rows >= outer.rows) {
      for (int64_t o = 0; o < outer.rows; ++o) {
        for (int64_t i = 0; i < inner.rows; ++i) body(o, i, o * inner.rows + i);
      }
    } else {
      for (int64_t i = 0; i < inner.rows; ++i) {
        for (int64_t o = 0; o < outer.rows; ++o) body(o, i, o * inner.rows + i);
      }
    }
  };
  for_each_pair([&](int64_t o, int64_t i, int64_t row) { list.targets[row] = inner.targets[i] + outer.targets[o]; });
  const auto join = [&](int64_t a, int64_t b, int64_t at) {
    list.offsets[at] = inner.offsets[b] + outer.offsets[a];
    list.weights[at] = keeps_apart ? inner.weights[b] : inner.weights[b] * outer.weights[a];
    if (!separates) return;
    list.outer_weights[at] = keeps_apart ? outer.weights[a] : inner.outer_weights[b] * outer.outer_weights[a];
  };
  if (list.counts != nullptr) {
    return for_each_pair([&](int64_t o, int64_t i, int64_t row) {
      int64_t at = row * list.most;
      for (int64_t a = 0; a < outer.Count(o); ++a) {
        for (int64_t b = 0; b < inner.Count(i); ++b) join(o * outer.most + a, i * inner.most + b, at++);
      }
      list.counts[row] = at - row * list.most;
    });
  }
  for (int64_t a = 0, tap = 0; a < outer.most; ++a) {
    for (int64_t b = 0; b < inner.most; ++b, ++tap) {
      for_each_pair([&](int64_t o, int64_t i, int64_t row) {
        join(o * outer.most + a, i * inner.most + b, row * list.most + tap);
      });
    }
  }
}

template class RowList<float>;
template class RowList<double>;
template class RowList<int32_t>;

}  // namespace ortops::cpu
