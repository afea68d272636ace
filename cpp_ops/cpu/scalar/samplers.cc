// The samplers, their gradient, attention and correlation in double. Each point lists its taps by core/taps.h.
#include "cpp_ops/core/taps.h"
#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/scalar/scalar.h"

namespace ortops::cpu {
namespace {

constexpr int64_t kMaxVectorAxis = int64_t{1} << 22;

// The taps of one point that lie inside the image.
struct PointTaps {
  int count = 0;
  int64_t element[64];
  double weight[64];
  double slope[64][kMaxRank];
  double gain[kMaxRank];
};

template <class Coord, int kRank, class Filter>
void FindPointTaps(const Sampler& sampler, int64_t n, int64_t point, PointTaps& found) {
  const int64_t* size = sampler.out.size;
  Coord pixel[kRank];
  PixelCoordinates<kRank>(sampler.source, n, point,
                          {point % size[0], point / size[0] % size[1], point / size[0] / size[1]}, pixel);
  AxisTaps<Filter::kTaps, double, int64_t> taps[kRank];
  for (int k = 0; k < kRank; ++k) {
    taps[k] = FindTaps<Filter::kTaps, double>(pixel[k], sampler.in.size[k], sampler.sampling, Filter());
    found.gain[k] = taps[k].gain;
  }
  found.count = 0;
  ForEachTap(taps, sampler.in.size[0], sampler.in.size[1], [&](int64_t number, double weight, const double* slope) {
    found.element[found.count] = sampler.in.At(n, 0, number);
    found.weight[found.count] = weight;
    std::copy_n(slope, kRank, found.slope[found.count++]);
  });
}

void FindPointTaps(const Sampler& sampler, int64_t n, int64_t point, PointTaps& found) {
  // A float cannot hold a fraction on an axis this long; only nearest on a grid must keep its precision.
  const bool narrow = sampler.sampling.mode == Mode::kNearest && sampler.source.kind == SourceKind::kGrid &&
                      sampler.source.type != DataType::kFloat64;
  VisitRank(sampler.rank, [&](auto rank) {
    constexpr int kRank = rank();
    if (narrow) return FindPointTaps<float, kRank, NearestFilter>(sampler, n, point, found);
    VisitFilter(sampler.sampling.mode,
                [&](auto filter) { FindPointTaps<double, kRank, decltype(filter)>(sampler, n, point, found); });
  });
}

template <class T>
double Interpolate(const T* channel, const PointTaps& taps) {
  double sum = 0;
  for (int i = 0; i < taps.count; ++i) sum += taps.weight[i] * Widen(channel[taps.element[i]]);
  return sum;
}

template <class Body>
void ForEachPoint(const Sampler& sampler, Host& host, const Body& body) {
  const int64_t points = sampler.out.pixels;
  ParallelEach(host, sampler.batch * points, kTaskElements / sampler.channels, [&](int64_t i) {
    PointTaps taps;
    FindPointTaps(sampler, i / points, i % points, taps);
    body(i / points, i % points, taps);
  });
}

void GatherGridGrad(const SampleGradJob& job, int64_t n, int64_t point, const PointTaps& taps) {
  const Source& source = job.source;
  for (int k = 0; k < job.rank; ++k) {
    double sum = 0;
    for (int64_t c = 0; c < job.channels && taps.gain[k] != 0 && job.sampling.mode != Mode::kNearest; ++c) {
      const auto dy = ReadFloating<double>(job.output_grad, job.type, job.out.At(n, c, point));
      for (int i = 0; i < taps.count; ++i) {
        const int64_t element = taps.element[i] + c * job.in.channel_stride;
        sum += dy * taps.slope[i][k] * ReadFloating<double>(job.image, job.type, element);
      }
    }
    const int64_t at = n * source.batch_stride + point * source.point_stride + source.component_offset[k];
    WriteFloating(job.grid_grad, source.type, at, sum * taps.gain[k] * source.to_pixel[k].scale);
  }
}

template <class T>
void ScatterImageGrad(const SampleGradJob& job, Host& host) {
  using Real = RealFor<T>;
  const int64_t elements = job.batch * job.in.batch_stride;
  Real* sums = std::is_same_v<T, Real> ? static_cast<Real*>(job.image_grad) : ScratchArray<Real>(host, elements);
  std::fill_n(sums, elements, Real{0});
  ParallelEach(host, job.batch, 1, [&](int64_t n) {
    PointTaps taps;
    for (int64_t point = 0; point < job.out.pixels; ++point) {
      FindPointTaps(job, n, point, taps);
      for (int64_t c = 0; c < job.channels; ++c) {
        const double dy = Widen(static_cast<const T*>(job.output_grad)[job.out.At(n, c, point)]);
        Real* channel = sums + c * job.in.channel_stride;
        for (int i = 0; i < taps.count; ++i) channel[taps.element[i]] += static_cast<Real>(dy * taps.weight[i]);
      }
    }
  });
  if (!std::is_same_v<T, Real>) std::transform(sums, sums + elements, static_cast<T*>(job.image_grad), Narrow<T, Real>);
}

template <class T>
T Attend(const AttentionJob& job, int64_t element) {
  const int64_t row = element / job.channels;  // counts (n, query, head)
  const int64_t n = row / job.heads / job.queries;
  const T* channel = static_cast<const T*>(job.value) +
                     (job.shared_value ? 0 : n) * job.pixels * job.heads * job.channels +
                     element % (job.heads * job.channels);
  double sum = 0;
  PointTaps taps;
  int64_t point = (job.shared_locations ? row % (job.heads * job.queries) : row) * job.points;
  for (int64_t level = 0; level < job.levels; ++level) {
    const Sampler sampler = LevelSampler(job, level);
    for (int64_t p = 0; p < job.PointsOf(level); ++p, ++point) {
      FindPointTaps(sampler, 0, point, taps);
      sum += Widen(static_cast<const T*>(job.weights)[point]) * Interpolate(channel, taps);
    }
    channel += sampler.in.pixels * sampler.in.pixel_stride;
  }
  return Narrow<T>(sum);
}

}  // namespace

bool HasShortAxes(const Layout& image) {
  return *std::max_element(image.size, image.size + kMaxRank) <= kMaxVectorAxis;
}

bool FitsVectorKernels(const Layout& image) {
  return image.pixels > 0 && image.pixels <= INT32_MAX && HasShortAxes(image);
}

bool FitsVectorKernels(const Sampler& sampler) {
  // They also fold a matrix into pixel steps, where huge entries would overflow and lose their sign.
  const Source& source = sampler.source;
  const bool is_matrix = source.kind == SourceKind::kAffine || source.kind == SourceKind::kPerspective;
  for (int64_t i = 0; is_matrix && i < source.elements; ++i) {
    if (std::fabs(ReadFloating<double>(source.data, source.type, i)) > 1e20) return false;
  }
  return FitsVectorKernels(sampler.in) &&
         (sampler.source.kind == SourceKind::kGrid || sampler.out.size[0] <= kMaxVectorAxis);
}

Sampler LevelSampler(const AttentionJob& job, int64_t level) {
  const Layout one_pixel{{1, 1, 1}, 1, job.heads * job.channels, 1, 0};
  Sampler sampler{{job.type, 1, job.channels, true, one_pixel, one_pixel}, job.rank, job.sampling, {}, job.value};
  sampler.source.kind = SourceKind::kGrid;
  sampler.source.type = job.location_type;
  sampler.source.data = job.locations;
  sampler.source.point_stride = job.rank;
  for (int k = 0; k < job.rank; ++k) {
    const int64_t length = job.LevelLength(level, k);
    sampler.in.size[k] = length;
    sampler.in.pixels *= length;
    sampler.source.component_offset[k] = k;
    sampler.source.to_pixel[k] = MakePixelMap(job.units, job.sampling.align_corners, length);
  }
  return sampler;
}

void RunScalar(const SampleJob& job, Host& host) {
  ForEachPoint(job, host, [&](int64_t n, int64_t point, const PointTaps& taps) {
    for (int64_t c = 0; c < job.channels; ++c) {
      const int64_t from = c * job.in.channel_stride;
      const int64_t to = job.out.At(n, c, point);
      if (job.sampling.mode == Mode::kNearest) {
        VisitBits(job.type, [&](auto zero) {
          using T = decltype(zero);
          static_cast<T*>(job.output)[to] =
              taps.count ? static_cast<const T*>(job.image)[from + taps.element[0]] : zero;
        });
      } else {
        VisitInterpolated(job.type, [&](auto zero) {
          using T = decltype(zero);
          static_cast<T*>(job.output)[to] = Narrow<T>(Interpolate(static_cast<const T*>(job.image) + from, taps));
        });
      }
    }
  });
}

void RunScalar(const SampleGradJob& job, Host& host) {
  if (job.grid_grad != nullptr) {
    ForEachPoint(job, host,
                 [&](int64_t n, int64_t point, const PointTaps& taps) { GatherGridGrad(job, n, point, taps); });
  }
  if (job.image_grad != nullptr)
    VisitFloating(job.type, [&](auto zero) { ScatterImageGrad<decltype(zero)>(job, host); });
}

void RunScalar(const CorrelationJob& job, Host& host) {
  ForEachPoint(job, host, [&](int64_t n, int64_t point, const PointTaps& taps) {
    double sum = 0;
    for (int64_t c = 0; c < job.channels && (taps.count > 0 || job.multiply_padding); ++c) {
      double sample = 0;
      for (int i = 0; i < taps.count; ++i) {
        sample += taps.weight[i] * ReadFloating<double>(job.image, job.type, taps.element[i] + job.in.At(0, c));
      }
      sum += sample * ReadFloating<double>(job.features, job.type, job.queries.At(n, c, point / job.out.size[0]));
    }
    WriteFloating(job.output, job.type, n * job.out.pixels + point, sum);
  });
}

void RunScalar(const AttentionJob& job, Host& host) {
  const int64_t elements = job.batch * job.queries * job.heads * job.channels;
  VisitFloating(job.type, [&](auto zero) {
    using T = decltype(zero);
    ParallelEach(host, elements, kTaskElements / job.points,
                 [&](int64_t i) { static_cast<T*>(job.output)[i] = Attend<T>(job, i); });
  });
}

}  // namespace ortops::cpu
