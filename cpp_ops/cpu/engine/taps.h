// The table of one axis: for each output, its first input and its weights. Only this depends on the filter.
#pragma once

#include <algorithm>

#include "cpp_ops/core/chain/stage.h"
#include "cpp_ops/cpu/engine/workspace.h"

namespace ortops::cpu {

struct RowKernels;

inline constexpr int kFixedPointBits = 22;

// Real is int32_t in fixed point.
template <class Real>
struct AxisTaps {
  int64_t length = 1;         // outputs
  int64_t most = 1;           // taps of one
  int64_t last = 0;           // input; a tap past an edge reads the edge
  int64_t spacing = 1;        // of the taps
  int64_t* first = nullptr;   // null where each output copies the input in its place
  int64_t* counts = nullptr;  // null where all have `most`
  Real* weights = nullptr;    // `most` for each output; null where it copies
  bool is_ordered = false;    // whether the taps only rise or only fall

  int64_t Count(int64_t output) const { return counts != nullptr ? counts[output] : most; }
  int64_t Tap(int64_t output, int64_t k) const {
    return first != nullptr ? std::clamp<int64_t>(first[output] + k * spacing, 0, last) : output;
  }
  Real Weight(int64_t output, int64_t k) const { return weights != nullptr ? weights[output * most + k] : 1; }
  int64_t Low(int64_t output) const { return Tap(output, 0); }
  int64_t End(int64_t output) const { return Tap(output, Count(output) - 1) + 1; }

  // The inputs that some outputs tap.
  std::pair<int64_t, int64_t> Span(int64_t begin, int64_t end) const {
    if (first == nullptr) return {begin, end};
    if (is_ordered) return {std::min(Low(begin), Low(end - 1)), std::max(End(begin), End(end - 1))};
    std::pair<int64_t, int64_t> span{Low(begin), End(begin)};
    for (int64_t i = begin + 1; i < end; ++i) span = {std::min(span.first, Low(i)), std::max(span.second, End(i))};
    return span;
  }

  // Inputs from one output to the next, on average. It is negative where the axis is reversed.
  double Step() const {
    return length > 1 ? static_cast<double>(Low(length - 1) - Low(0)) / static_cast<double>(length - 1) : 1;
  }
};

template <class Real>
AxisTaps<Real> MakeTaps(const Stage& stage, const StageAxis& axis, const RowKernels& kernels, Workspace& workspace);

// Gives all outputs equally many taps, with weights of 0. That would turn an infinite pixel into NaN.
template <class Real>
void EvenOut(AxisTaps<Real>& taps);

// Whether no NaN or Inf can reach the taps.
inline bool HasFiniteInput(const Stage& stage) { return !IsFloating(stage.in_type) && stage.before.empty(); }

}  // namespace ortops::cpu
