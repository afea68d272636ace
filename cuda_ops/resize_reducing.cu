// ResizeArgMax and ResizeSoftmaxSum. A thread makes one element of the output: it interpolates each value of its line
// in turn and hands it to a reduction, so nothing else is stored. Neighbouring threads take neighbouring pixels.
#include <cmath>
#include <limits>
#include <type_traits>

#include "cuda_ops/divisor.h"
#include "cuda_ops/kernels.h"
#include "cuda_ops/memory.h"
#include "cuda_ops/runtime_axis.h"

namespace ortops::cuda {
namespace {

// A reduction is made from its job. A thread copies it, calls Add in the order of the line, and then Store.
template <class T, class Index>
class ArgMax {
 public:
  using Real = RealFor<T>;

  explicit ArgMax(const ResizeArgMaxJob& job)
      : output_(static_cast<int64_t*>(job.output)),
        select_last_(job.select_last),
        behind_softmax_(job.behind_softmax) {}

  ORTOPS_DEVICE void Add(Index index, Real value) {
    const bool wins =
        index == 0 || value > largest_ || (select_last_ && value == largest_) || (behind_softmax_ && std::isnan(value));
    chosen_ = wins ? index : chosen_;
    largest_ = wins ? value : largest_;
  }

  ORTOPS_DEVICE void Store(Index element) const {
    output_[element] = behind_softmax_ && !std::isfinite(largest_) ? 0 : chosen_;
  }

 private:
  int64_t* output_;
  bool select_last_, behind_softmax_;
  Index chosen_ = 0;
  Real largest_ = 0;
};

// One pass. The sums are relative to exp(base), and the base only moves when a value leaves it far behind: rescaling
// at each new maximum would cost a second exponential, and its roundings would add up along a slope.
template <class T, class Index>
class SoftmaxSum {
 public:
  using Real = RealFor<T>;

  explicit SoftmaxSum(const ResizeSoftmaxSumJob& job)
      : weights_(static_cast<const T*>(job.weights)), output_(static_cast<T*>(job.output)) {}

  ORTOPS_DEVICE void Add(Index index, Real value) {
    constexpr Real kLongestLead = 4;
    const Real weight = Widen(Load(Advance(weights_, index)));
    if (value - base_ > kLongestLead) {
      const Real shrink = std::exp(base_ - value);
      total_ *= shrink;
      weighted_ *= shrink;
      reduced_ *= shrink;
      base_ = value;
    }
    const Real share = std::exp(value - base_);
    total_ += share;
    weighted_ = std::fma(share, weight, weighted_);
    reduced_ = std::fma(share, weight * kReduction, reduced_);
  }

  ORTOPS_DEVICE void Store(Index element) const {
    output_[element] = Narrow<T>(std::isfinite(weighted_) ? weighted_ / total_ : reduced_ / total_ / kReduction);
  }

 private:
  static constexpr Real kReduction = 0x1p-60;

  const T* weights_;
  T* output_;
  Real base_ = std::numeric_limits<Real>::lowest();  // finite, so that -Inf gets the share 0
  Real total_ = 0, weighted_ = 0;
  Real reduced_ = 0;  // the same with smaller weights, for those whose sum overflows
};

enum class Line : uint8_t {
  kChannelsOfASlice,  // z needs no interpolation
  kChannels,
  kDepth,
};

template <template <class, class> class Reduction, class T, Line kLine, class IndexType>
class ReducingBody {
 public:
  using Index = IndexType;
  static constexpr int kResidentBlocks = kIsNarrow<Index> ? 4 : 0;

  template <class Job>
  static void Run(const Job& job, Host& host) {
    const ReducingBody body(job);
    Launch(body, job.batch * job.out.batch_stride / body.length_, 1, host);
  }

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    Index rest = item;
    Square square;
    square.x = x_axis_.template Linear<Real>(width_.Peel(rest));
    square.y = y_axis_.template Linear<Real>(height_.Peel(rest));
    ORTOPS_UNROLL
    for (int i = 0; i < 4; ++i)
      square.offsets[i] =
          y_axis_.Inside(square.y.first + i / 2) * row_ + x_axis_.Inside(square.x.first + i % 2) * pixel_;
    Reduction<T, Index> reduction = reduction_;
    if constexpr (kLine == Line::kDepth) {
      WalkDepth(square, image_ + rest * channel_, reduction);
    } else {
      const Taps z = z_axis_.template Linear<Real>(depth_.Peel(rest));
      WalkChannels(square, z, image_ + rest * batch_, reduction);
    }
    reduction.Store(item);
  }

 private:
  using Real = RealFor<T>;
  using Taps = TapRun<2, Real, Index>;

  // The four taps in a slice.
  struct Square {
    Taps x, y;
    Index offsets[4];

    ORTOPS_DEVICE Real Mix(const T* slice) const {
      Real corners[4];
      ORTOPS_UNROLL
      for (int i = 0; i < 4; ++i) corners[i] = Widen(Load(Advance(slice, offsets[i])));
      return y.Mix([&](int j) { return x.Mix([&](int i) { return corners[2 * j + i]; }); });
    }
  };

  template <class Job>
  explicit ReducingBody(const Job& job)
      : reduction_(job),
        image_(static_cast<const T*>(job.image)),
        factors_(static_cast<const T*>(job.factors)),
        end_of_factors_(factors_ + 2 * job.factor_rows),
        x_axis_(job.axes[0]),
        y_axis_(job.axes[1]),
        z_axis_(job.axes[2]),
        width_(job.out.size[0]),
        height_(job.out.size[1]),
        depth_(job.out.size[2]),
        length_(static_cast<Index>(job.over_depth ? job.out.size[2] : job.channels)),
        pixel_(static_cast<Index>(job.in.pixel_stride)),
        row_(static_cast<Index>(job.in.size[0]) * pixel_),
        slice_(job.in.size[1] * row_),
        channel_(job.in.channel_stride),
        batch_(job.in.batch_stride) {}

  ORTOPS_DEVICE Real ApplyFactors(Real value) const {
    ORTOPS_ROLLED
    for (const T* row = factors_; row != end_of_factors_; row += 2) {
      value *= Widen(Load(row));
      if (const Real divisor = Widen(Load(row + 1)); divisor != 1) value /= divisor;
    }
    return value;
  }

  ORTOPS_DEVICE void WalkDepth(const Square& square, const T* volume, Reduction<T, Index>& reduction) const {
    const auto read = [&](Index z, Real(&value)[1]) { value[0] = square.Mix(volume + z_axis_.Inside(z) * slice_); };
    HeldLines<2, 1, Real, Index> slices;
    ORTOPS_ROLLED
    for (Index z = 0; z < length_; ++z) {
      Real value[1];
      slices.Mix(z_axis_.template Linear<Real>(z), read, value);
      reduction.Add(z, ApplyFactors(value[0]));
    }
  }

  ORTOPS_DEVICE void WalkChannels(const Square& square, const Taps& z, const T* volumes,
                                  Reduction<T, Index>& reduction) const {
    constexpr int kSlices = kLine == Line::kChannels ? 2 : 1;
    constexpr int kTogether = kIsNarrow<Index> ? 4 / kSlices : 1;  // channels whose loads overlap
    const T* channel = volumes + z.first * slice_;
    const int64_t to_second_slice = z.single ? 0 : slice_;
    ORTOPS_ROLLED
    for (Index first = 0; first < length_; first += kTogether) {
      Real values[kTogether];
      ORTOPS_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        values[i] = square.Mix(channel);
        if constexpr (kSlices == 2) {
          const Real both[] = {values[i], square.Mix(channel + to_second_slice)};
          values[i] = z.Mix([&](int k) { return both[k]; });
        }
        if (first + i + 1 < length_) channel += channel_;
      }
      ORTOPS_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        if (first + i < length_) reduction.Add(first + i, ApplyFactors(values[i]));
      }
    }
  }

  Reduction<T, Index> reduction_;
  const T *image_, *factors_, *end_of_factors_;
  FloatAxis<Index> x_axis_, y_axis_, z_axis_;
  Divisor<Index> width_, height_, depth_;
  Index length_, pixel_, row_;
  int64_t slice_, channel_, batch_;
};

template <template <class, class> class Reduction, class T, class Job>
void RunReducingBody(const Job& job, Host& host) {
  if constexpr (!std::is_same_v<T, double>) {
    const int64_t length = job.over_depth ? job.out.size[2] : job.channels;
    if (SourceFormula::Covers(job.axes) &&
        FitNarrow(job.in.pixels * job.in.pixel_stride, length, job.batch * job.out.batch_stride / length)) {
      if (job.over_depth) return ReducingBody<Reduction, T, Line::kDepth, int32_t>::Run(job, host);
      if (job.axes[2].copied) return ReducingBody<Reduction, T, Line::kChannelsOfASlice, int32_t>::Run(job, host);
      return ReducingBody<Reduction, T, Line::kChannels, int32_t>::Run(job, host);
    }
  }
  if (job.over_depth) return ReducingBody<Reduction, T, Line::kDepth, int64_t>::Run(job, host);
  ReducingBody<Reduction, T, Line::kChannels, int64_t>::Run(job, host);
}

}  // namespace

void ResizeReducing(const ResizeArgMaxJob& job, Host& host) {
  VisitFloating(job.type, [&](auto element) { RunReducingBody<ArgMax, decltype(element)>(job, host); });
}

void ResizeReducing(const ResizeSoftmaxSumJob& job, Host& host) {
  VisitFloating(job.type, [&](auto element) { RunReducingBody<SoftmaxSum, decltype(element)>(job, host); });
}

}  // namespace ortops::cuda
