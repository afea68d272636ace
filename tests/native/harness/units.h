// The documented meaning of `units` and `align_corners`, stated apart from the library's own.
#pragma once

#include <cstdint>

#include "tests/native/harness/case.h"

namespace ortops::testing {

class UnitSystem {
 public:
  explicit UnitSystem(const Node& node)
      : pixels_(node.Text("units") == "pixels"),
        fraction_(node.Text("units") == "fraction"),
        align_corners_(node.Flag("align_corners")) {}

  bool InPixels() const { return pixels_; }

  double ToPixel(double coordinate, int64_t length) const {
    if (pixels_) return coordinate;
    const double fraction = fraction_ ? coordinate : (coordinate + 1) / 2;
    const auto count = static_cast<double>(length);
    return align_corners_ ? fraction * (count - 1) : fraction * count - 0.5;
  }

  double PixelsPerUnit(int64_t length) const { return ToPixel(1, length) - ToPixel(0, length); }

  // Where every coordinate means the same pixel, any will do.
  double FromPixel(double pixel, int64_t length) const {
    const double scale = PixelsPerUnit(length);
    return scale == 0 ? pixel : (pixel - ToPixel(0, length)) / scale;
  }

  double Base(int64_t index, int64_t length) const {
    if (length == 1 && !pixels_) return fraction_ ? 0.5 : 0;
    return FromPixel(static_cast<double>(index), length);
  }

 private:
  bool pixels_, fraction_, align_corners_;
};

}  // namespace ortops::testing
