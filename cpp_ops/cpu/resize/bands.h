// Cuts the output of a linear resize into bands: rectangles within a slice whose rows fit a buffer.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpp_ops/cpu/resize/volume_rows.h"
#include "cpp_ops/cpu/scalar/scalar.h"

namespace ortops::cpu {

inline bool Grows(const LinearAxis& axis) { return !axis.copied && axis.step < 1; }

// How much rounding can add to the distance between two sources.
inline double RoundingOf(const LinearAxis& axis) {
  return 0.01 + (axis.runtime_scale > 0 && !axis.copied ? static_cast<double>(axis.in) * 0x1p-21 : 0);
}

struct Band {
  int64_t volume, z, first_y, end_y, first_x, pixels;
  int64_t stack;  // the same for bands that differ only in z
};

class Bands {
 public:
  // How many output pixels make a piece of a row whose input fits a buffer too, or 0 if that is not worthwhile.
  static int64_t PiecePixels(const ResizeJob& job, int64_t lanes) {
    const int64_t pixels = kRowElements / job.in.pixel_stride;
    const double step = job.axes[0].step;
    if (pixels < 4 || step > kSparseResizeStep || !HasShortAxes(job.out)) return 0;
    if (RoundingOf(job.axes[0]) > 1) return 0;
    const double fitting = step > 0 ? static_cast<double>(pixels - 4) / step + 1 : static_cast<double>(pixels);
    const auto piece = static_cast<int64_t>(std::min(fitting, static_cast<double>(pixels)));
    return job.in.pixel_stride == 1 ? piece / lanes * lanes : piece;
  }

  Bands(const ResizeJob& job, int64_t lanes) : job_(job), piece_(EvenPiece(job, lanes)) {
    const int64_t depth = job.in.pixel_stride;
    // A channels-last pixel's last vector spills.
    stride_ = DivideUp(piece_ * depth + (depth > 1 ? lanes : 0), lanes) * lanes;
    // A band that is written once should stay in the first-level cache.
    const int64_t elements = Grows(job.axes[2]) ? kBandElements : kBandElements / 2;
    if (Grows(job.axes[1])) {
      rows_ = RowsServedBy(std::min(std::max(elements / stride_, kWantedBandRows), kBandElements / stride_));
    } else {
      rows_ = std::clamp<int64_t>(elements / stride_, 1, job.out.size[1]);
    }
    across_ = DivideUp(job.out.size[0], piece_);
    per_slice_ = across_ * DivideUp(job.out.size[1], rows_);
  }

  int64_t Count() const { return CountVolumes(job_) * job_.out.size[2] * per_slice_; }
  int64_t Stride() const { return stride_; }  // of a band's rows in its buffer

  int64_t Grain() const {
    const int64_t row = std::max(job_.in.size[0], job_.out.size[0]) / across_ * job_.in.pixel_stride;
    return std::max(kTaskElements / (rows_ * row), Count() / kMostBandTasks);
  }

  // Where z grows, it runs fastest, so that consecutive bands share their input slices.
  Band At(int64_t index) const {
    const int64_t slices = job_.out.size[2];
    const int64_t volume = index / (slices * per_slice_);
    index -= volume * slices * per_slice_;
    const bool z_first = Grows(job_.axes[2]);
    const int64_t z = z_first ? index % slices : index / per_slice_;
    const int64_t part = z_first ? index / slices : index % per_slice_;
    const int64_t y = part / across_ * rows_;
    const int64_t x = part % across_ * piece_;
    const int64_t end_y = std::min(y + rows_, job_.out.size[1]);
    return {volume, z, y, end_y, x, std::min(piece_, job_.out.size[0] - x), volume * per_slice_ + part};
  }

 private:
  // Where y grows, pieces leave room for several rows.
  static int64_t EvenPiece(const ResizeJob& job, int64_t lanes) {
    const int64_t most = PiecePixels(job, lanes);
    const int64_t wanted =
        Grows(job.axes[1]) ? std::min(most, kBandElements / kFewestBandRows / job.in.pixel_stride) : most;
    const int64_t even = DivideUp(job.out.size[0], DivideUp(job.out.size[0], wanted));
    const int64_t unit = DivideUp(lanes, job.in.pixel_stride);
    return std::min({DivideUp(even, unit) * unit, most, job.out.size[0]});
  }

  // How many consecutive output rows never tap more than `held` input rows. Their sources must lie less than
  // held - 2 apart.
  int64_t RowsServedBy(int64_t held) const {
    const double span = static_cast<double>(held - 2) - RoundingOf(job_.axes[1]);
    const int64_t height = job_.out.size[1];
    if (held >= job_.in.size[1] || job_.axes[1].step * static_cast<double>(height) <= span) return height;
    return span < 0 ? 1 : static_cast<int64_t>(span / job_.axes[1].step) + 1;
  }

  const ResizeJob& job_;
  int64_t piece_, stride_, rows_, across_, per_slice_;
};

}  // namespace ortops::cpu
