// Turns a sampler's rank and mode into compile-time constants.
#pragma once

#include <type_traits>

#include "cpp_ops/core/filters.h"

namespace ortops {

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

template <class Visitor>
void VisitRank(int rank, const Visitor& visit) {
  if (rank == 2) return visit(Constant<2>{});
  return visit(Constant<3>{});
}

// Calls visit(rank, taps per axis).
template <class Visitor>
void VisitWindow(int rank, Mode mode, const Visitor& visit) {
  VisitRank(rank, [&](auto constant_rank) {
    VisitFilter(mode, [&](auto filter) { visit(constant_rank, Constant<decltype(filter)::kTaps>{}); });
  });
}

}  // namespace ortops
