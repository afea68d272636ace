// A piece of a row, and the table that each pass along x needs for it.
#pragma once

#include "cpp_ops/cpu/engine/pass.h"

namespace ortops::cpu {

template <class Real>
struct Piece {
  int64_t first, pixels, first_input;
  int64_t in_offset, span;  // the elements of a row that it reads
  RowTaps<Real> pixel_taps;
  ElementTaps<Real> elements;
  PixelRuns<Real> runs;
  TurnedTaps<Real> turned;
  std::vector<TurnedRun> turned_runs;
};

// Each fills in the table of one pass. `channels` are the offsets of the elements in a pixel, and `pitch` is that of
// the planes that the pass makes.
template <class Real>
struct PieceTables {
  void ListPixels(Piece<Real>& piece) const;
  void ListElements(Piece<Real>& piece) const;
  // These two add to ListElements' table.
  void ListReaches(Piece<Real>& piece) const;
  void ListWords(Piece<Real>& piece, int64_t word_vectors) const;
  void ListRuns(Piece<Real>& piece, const int64_t* channels, int64_t pitch) const;
  void ListTurns(Piece<Real>& piece, const int64_t* channels, int64_t pitch) const;

  const LineAxes<Real>& line;
  Workspace& workspace;
};

}  // namespace ortops::cpu
