// The resizes that reduce, and the gradient of a resize, in double, one pixel at a time.
#include <cmath>

#include "cpp_ops/cpu/resize/volume_rows.h"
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

template <class T>
void CollectGradient(const ResizeGradJob& job, Host& host) {
  const Layout& from = job.out;
  const Layout& to = job.in;
  ParallelEach(host, job.batch * to.pixels, kTaskElements / job.channels, [&](int64_t i) {
    const int64_t n = i / to.pixels;
    const int64_t pixel = i % to.pixels;
    const auto along_x = CollectOutputs(job.axes[0], pixel % to.size[0]);
    const auto along_y = CollectOutputs(job.axes[1], pixel / to.size[0] % to.size[1]);
    const auto along_z = CollectOutputs(job.axes[2], pixel / to.size[0] / to.size[1]);
    for (int64_t c = 0; c < job.channels; ++c) {
      static_cast<T*>(job.image_grad)[to.At(n, c, pixel)] = Narrow<T>(along_z([&](int64_t z) {
        return along_y([&](int64_t y) {
          const T* row = static_cast<const T*>(job.output_grad) + from.At(n, c, (z * from.size[1] + y) * from.size[0]);
          return along_x([&](int64_t x) -> double { return Widen(row[x * from.pixel_stride]); });
        });
      }));
    }
  });
}

// In the type's own arithmetic, which decides what overflows.
template <class Real>
double ApplyFactors(const ReducingResize& job, double value) {
  for (int64_t i = 0; i < 2 * job.factor_rows; i += 2) {
    value = static_cast<Real>(value) * ReadFloating<Real>(job.factors, job.type, i) /
            ReadFloating<Real>(job.factors, job.type, i + 1);
  }
  return value;
}

// Calls reduce(the output's element, the length of the reduced axis, a function from an index on it to the value).
template <class Reduce>
void ForEachReduced(const ReducingResize& job, Host& host, const Reduce& reduce) {
  const int64_t* size = job.out.size;
  const int64_t length = job.over_depth ? size[2] : job.channels;
  ParallelEach(host, job.batch * job.out.batch_stride / length, kTaskElements / length, [&](int64_t i) {
    const auto along_x = MixTaps(job.axes[0], i % size[0]);
    const auto along_y = MixTaps(job.axes[1], i / size[0] % size[1]);
    const int64_t slice = i / size[0] / size[1];
    reduce(i, length, [&](int64_t index) {
      const int64_t start = job.over_depth ? slice * job.in.pixels : job.in.At(slice / size[2], index);
      const double value = MixTaps(job.axes[2], job.over_depth ? index : slice % size[2])([&](int64_t z) {
        return along_y([&](int64_t y) {
          const int64_t row = start + RowStart(job.in, 0, z, y);
          return along_x(
              [&](int64_t x) { return ReadFloating<double>(job.image, job.type, row + x * job.in.pixel_stride); });
        });
      });
      return job.type == DataType::kFloat64 ? ApplyFactors<double>(job, value) : ApplyFactors<float>(job, value);
    });
  });
}

}  // namespace

void RunScalar(const ResizeGradJob& job, Host& host) {
  VisitFloating(job.type, [&](auto zero) { CollectGradient<decltype(zero)>(job, host); });
}

void RunScalar(const ResizeArgMaxJob& job, Host& host) {
  ForEachReduced(job, host, [&](int64_t element, int64_t length, const auto& value_at) {
    int64_t chosen = 0;
    double largest = value_at(0);
    for (int64_t index = 1; index < length; ++index) {
      const double value = value_at(index);
      const bool spreads = job.behind_softmax && std::isnan(value);
      if (spreads || (job.select_last ? value >= largest : value > largest)) chosen = index, largest = value;
    }
    static_cast<int64_t*>(job.output)[element] = job.behind_softmax && !std::isfinite(largest) ? 0 : chosen;
  });
}

void RunScalar(const ResizeSoftmaxSumJob& job, Host& host) {
  ForEachReduced(job, host, [&](int64_t element, int64_t length, const auto& value_at) {
    double largest = value_at(0);
    for (int64_t index = 1; index < length; ++index) largest = std::fmax(largest, value_at(index));
    double total = 0;
    for (int64_t index = 0; index < length; ++index) total += std::exp(value_at(index) - largest);
    double mean = 0;
    for (int64_t index = 0; index < length; ++index) {
      mean += std::exp(value_at(index) - largest) / total * ReadFloating<double>(job.weights, job.type, index);
    }
    WriteFloating(job.output, job.type, element, mean);
  });
}

}  // namespace ortops::cpu
