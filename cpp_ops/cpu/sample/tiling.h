// Cuts a sampler's output into tiles: the points that are planned once and then applied to every channel.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpp_ops/core/jobs.h"

namespace ortops::cpu {

// `rows` runs of `columns` points each, from point `first` of image `n` on. They are `pitch` points apart in that
// image, or if `stacked`, each is the whole of the next image.
struct Tile {
  int64_t n, first, rows, columns, pitch;
  bool stacked = false;

  bool IsPatch() const { return rows > 1 && !stacked; }
  int64_t RowStart(int64_t row) const { return first + row * pitch; }
  int64_t RowImage(int64_t row) const { return stacked ? n + row : n; }
  int64_t Blocks(int64_t lanes) const { return rows * DivideUp(columns, lanes); }  // each row starts a new one
};

// The input pixels numbered from `begin` up to `end`.
struct PixelRange {
  int64_t begin, end;

  int64_t Size() const { return end - begin; }

  // Widened to multiples of `unit`, within an image of `pixels`.
  PixelRange InUnits(int64_t unit, int64_t pixels) const {
    return {begin / unit * unit, std::min(DivideUp(end, unit) * unit, pixels)};
  }
};

// How many of the image's rows one step along an output row crosses, going by three points. It is 0 if neighbouring
// output rows do not stay close, because no order of the points helps then. The output must have four rows.
double RowsPerStep(const Sampler& sampler);

constexpr int WindowPixels(int rank, int taps) { return taps * taps * (rank == 3 ? taps : 1); }

// The most common source: a float grid with the components of a point side by side.
inline bool IsPlainGrid(const Source& source, int rank) {
  return source.kind == SourceKind::kGrid && source.type == DataType::kFloat32 && source.point_stride == rank &&
         source.component_offset[0] == 0;
}

// Whether the first points lie all over the image, and not each near the one before.
bool IsScattered(const Sampler& sampler);
bool HasScatteredQueries(const CorrelationJob& job);  // going by the first point of each

// How often a step along an output row leads neither to the same pixel nor to the next, going by a few places. The
// sampler is 2-D, and has more than 16 columns.
double JumpsPerStep(const Sampler& sampler);

// Whether the sampler rotates its image.
bool SuitsPatches(const Sampler& sampler);

class Tiling {
 public:
  // Tiles are runs of `run_points`, or patches where the sampler rotates; none holds more than `capacity` points.
  // Both are multiples of the vector length.
  Tiling(const Sampler& sampler, int64_t run_points, int64_t capacity);

  // Lets each tile take as many whole images as fit `points`, if each takes `image_points` of those.
  void Stack(int64_t points, int64_t image_points) {
    if (PerImage() == 1 && rows_ == 1) stack_ = std::clamp<int64_t>(points / image_points, 1, batch_);
  }

  int64_t PerImage() const { return across_ * down_; }
  int64_t Stacked() const { return stack_; }
  int64_t Points() const { return stack_ * rows_ * columns_; }

  Tile At(int64_t n, int64_t index) const {
    if (stack_ > 1) return {n, 0, std::min(stack_, batch_ - n), columns_, 0, true};
    const int64_t row = index / across_ * rows_;
    const int64_t column = index % across_ * columns_;
    return {n, row * width_ + column, std::min(rows_, height_ - row), std::min(columns_, width_ - column), width_};
  }

  Tile At(int64_t index) const { return At(index / PerImage(), index % PerImage()); }

 private:
  int64_t batch_, width_, height_ = 1;  // of the output, seen as one long row unless tiles are two-dimensional
  int64_t stack_ = 1, rows_ = 1, columns_, across_, down_;
};

}  // namespace ortops::cpu
