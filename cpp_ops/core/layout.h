// Where an image's elements lie. Arrays over spatial axes are ordered x, y, z; a 2-D image has one slice.
#pragma once

#include <cstdint>

#include "cpp_ops/core/portable.h"

namespace ortops {

struct Layout {
  int64_t size[kMaxRank];
  int64_t pixels;  // the product of `size`
  // Strides, in elements. Pixel (x, y, z) is number (z * size[1] + y) * size[0] + x.
  int64_t pixel_stride;
  int64_t channel_stride;
  int64_t batch_stride;

  int64_t At(int64_t n, int64_t channel, int64_t pixel = 0) const {
    return n * batch_stride + channel * channel_stride + pixel * pixel_stride;
  }
};

}  // namespace ortops
