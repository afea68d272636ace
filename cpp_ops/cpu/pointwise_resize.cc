#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/pointwise.h"

namespace ortops::cpu {
namespace {

using Taps = LinearTaps<double, int64_t>;

// Calls body(n, pixel number, {x, y, z}) for each pixel of a batch.
template <class Body>
void ForEachPixel(const ImagePair& job, const Layout& layout, Host& host, const Body& body) {
  ParallelRanges(host, job.batch * layout.pixels, kTaskElements / job.channels, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t pixel = i % layout.pixels;
      const int64_t row = pixel / layout.size[0];
      const int64_t index[kMaxRank] = {pixel % layout.size[0], row % layout.size[1], row / layout.size[1]};
      body(i / layout.pixels, pixel, index);
    }
  });
}

template <class Read>
double Mix(const Taps& taps, const Read& read) {
  if (taps.low == taps.high) return read(taps.low);
  return (1 - taps.high_weight) * read(taps.low) + taps.high_weight * read(taps.high);
}

// Sums read(output) over the outputs that tap `input`, by their weights.
template <class Read>
double Collect(const LinearAxis& axis, int64_t input, const Read& read) {
  double sum = 0;
  for (int64_t output = FirstOutputFrom(axis, input - 1); output < axis.out; ++output) {
    const Taps taps = FindLinearTaps<double>(axis, output);
    if (taps.low > input) break;
    if (taps.low == input) {
      sum += (1 - taps.high_weight) * read(output);
    } else if (taps.high == input) {
      sum += taps.high_weight * read(output);
    }
  }
  return sum;
}

int64_t Element(const Layout& layout, int64_t n, int64_t channel, int64_t pixel) {
  return n * layout.batch_stride + channel * layout.channel_stride + pixel * layout.pixel_stride;
}

template <class T>
double ReadPixel(const void* data, const Layout& layout, int64_t n, int64_t channel, int64_t x, int64_t y, int64_t z) {
  return Widen(static_cast<const T*>(data)[Element(layout, n, channel, (z * layout.size[1] + y) * layout.size[0] + x)]);
}

}  // namespace

void RunPointwise(const ResizeJob& job, Host& host) {
  VisitInterpolated(job.type, [&](auto zero) {
    using T = decltype(zero);
    ForEachPixel(job, job.out, host, [&](int64_t n, int64_t pixel, const int64_t* index) {
      Taps taps[kMaxRank];
      for (int k = 0; k < kMaxRank; ++k) taps[k] = FindLinearTaps<double>(job.axes[k], index[k]);
      for (int64_t c = 0; c < job.channels; ++c) {
        const double value = Mix(taps[2], [&](int64_t z) {
          return Mix(taps[1], [&](int64_t y) {
            return Mix(taps[0], [&](int64_t x) { return ReadPixel<T>(job.image, job.in, n, c, x, y, z); });
          });
        });
        static_cast<T*>(job.output)[Element(job.out, n, c, pixel)] = Narrow<T>(value);
      }
    });
  });
}

void RunPointwise(const ResizeGradJob& job, Host& host) {
  VisitFloating(job.type, [&](auto zero) {
    using T = decltype(zero);
    ForEachPixel(job, job.in, host, [&](int64_t n, int64_t pixel, const int64_t* index) {
      for (int64_t c = 0; c < job.channels; ++c) {
        const double value = Collect(job.axes[2], index[2], [&](int64_t z) {
          return Collect(job.axes[1], index[1], [&](int64_t y) {
            return Collect(job.axes[0], index[0],
                           [&](int64_t x) { return ReadPixel<T>(job.output_grad, job.out, n, c, x, y, z); });
          });
        });
        static_cast<T*>(job.image_grad)[Element(job.in, n, c, pixel)] = Narrow<T>(value);
      }
    });
  });
}

}  // namespace ortops::cpu
