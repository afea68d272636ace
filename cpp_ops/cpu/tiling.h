// Cuts a sampler's output into tiles: the points that are planned once and then applied to every channel.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpp_ops/core/jobs.h"

namespace ortops::cpu {

// `rows` runs of `columns` points each, `pitch` points apart, in image `n`.
struct Tile {
  int64_t n, first, rows, columns, pitch;

  int64_t RowStart(int64_t row) const { return first + row * pitch; }
};

class Tiling {
 public:
  // Tiles are runs of `run_points`, or patches where the sampler rotates; none holds more than `capacity` points.
  // Both are multiples of the vector length.
  Tiling(const Sampler& sampler, int64_t run_points, int64_t capacity);

  int64_t PerImage() const { return across_ * down_; }
  int64_t Points() const { return rows_ * columns_; }

  struct Cursor {
    int64_t n, row, column;
  };

  Cursor CursorAt(int64_t n, int64_t index) const { return {n, index / across_ * rows_, index % across_ * columns_}; }

  // Moves to the image's next tile, or returns false and moves to its first.
  bool Advance(Cursor& at) const {
    at.column = at.column + columns_ < width_ ? at.column + columns_ : 0;
    if (at.column == 0) at.row = at.row + rows_ < height_ ? at.row + rows_ : 0;
    return at.column != 0 || at.row != 0;
  }

  Tile At(const Cursor& at) const {
    return {at.n, at.row * width_ + at.column, std::min(rows_, height_ - at.row),
            std::min(columns_, width_ - at.column), width_};
  }

  Tile At(int64_t index) const { return At(CursorAt(index / PerImage(), index % PerImage())); }

 private:
  int64_t width_, height_ = 1;  // of the output, seen as one long row unless tiles are two-dimensional
  int64_t rows_ = 1, columns_, across_, down_;
};

}  // namespace ortops::cpu
