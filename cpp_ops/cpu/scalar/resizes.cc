// ResizeTrilinear and its gradient in double, one pixel at a time. Each pixel of either gathers its own terms.
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/scalar/scalar.h"

namespace ortops::cpu {
namespace {

// Each of these two gives, for one index of an axis, a function that sums read(index on the other side) by weights.

auto MixTaps(const LinearAxis& axis, int64_t output) {
  return [taps = FindLinearTaps<double>(axis, output)](const auto& read) -> double {
    if (taps.low == taps.high) return read(taps.low);
    return (1 - taps.high_weight) * read(taps.low) + taps.high_weight * read(taps.high);
  };
}

auto CollectOutputs(const LinearAxis& axis, int64_t input) {
  return [&axis, input, first = FirstOutputFrom(axis, input - 1)](const auto& read) {
    double sum = 0;
    for (int64_t output = first; output < axis.out; ++output) {
      const auto taps = FindLinearTaps<double>(axis, output);
      if (taps.low > input) break;
      if (taps.high >= input) sum += (taps.low == input ? 1 - taps.high_weight : taps.high_weight) * read(output);
    }
    return sum;
  };
}

template <class T, class AnyJob, class Along>
void Resize(const AnyJob& job, const void* source, const Layout& from, void* target, const Layout& to,
            const Along& along, Host& host) {
  ParallelEach(host, job.batch * to.pixels, kTaskElements / job.channels, [&](int64_t i) {
    const int64_t n = i / to.pixels;
    const int64_t pixel = i % to.pixels;
    const auto along_x = along(job.axes[0], pixel % to.size[0]);
    const auto along_y = along(job.axes[1], pixel / to.size[0] % to.size[1]);
    const auto along_z = along(job.axes[2], pixel / to.size[0] / to.size[1]);
    for (int64_t c = 0; c < job.channels; ++c) {
      static_cast<T*>(target)[to.At(n, c, pixel)] = Narrow<T>(along_z([&](int64_t z) {
        return along_y([&](int64_t y) {
          const T* row = static_cast<const T*>(source) + from.At(n, c, (z * from.size[1] + y) * from.size[0]);
          return along_x([&](int64_t x) -> double { return Widen(row[x * from.pixel_stride]); });
        });
      }));
    }
  });
}

}  // namespace

void RunScalar(const ResizeJob& job, Host& host) {
  VisitInterpolated(
      job.type, [&](auto zero) { Resize<decltype(zero)>(job, job.image, job.in, job.output, job.out, MixTaps, host); });
}

void RunScalar(const ResizeGradJob& job, Host& host) {
  VisitFloating(job.type, [&](auto zero) {
    Resize<decltype(zero)>(job, job.output_grad, job.out, job.image_grad, job.in, CollectOutputs, host);
  });
}

}  // namespace ortops::cpu
