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
  // A tile holds at most `capacity` points when each row is padded to a multiple of `lanes`.
  Tiling(const Sampler& sampler, int64_t capacity, int64_t lanes);

  int64_t PerImage() const { return across_ * down_; }
  int64_t Points() const { return rows_ * columns_; }

  Tile At(int64_t index) const {
    const int64_t band = index / across_;
    const int64_t n = band / down_;
    const int64_t column = (index - band * across_) * columns_;
    const int64_t row = (band - n * down_) * rows_;
    return {n, row * width_ + column, std::min(rows_, height_ - row), std::min(columns_, width_ - column), width_};
  }

 private:
  int64_t width_, height_;  // of the output, seen as one long row unless tiles are two-dimensional
  int64_t rows_ = 1, columns_, across_, down_;
};

}  // namespace ortops::cpu
