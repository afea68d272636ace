// ResizeTrilinearGrad. Each input row gathers the output rows that tap it, then gathers along x. Nothing is scattered,
// so threads share no sum.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/resize/trilinear_grad.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/resize/volume_rows.h"
#include "cpp_ops/cpu/sample/plan/plan-inl.h"
#include "cpp_ops/cpu/scalar/scalar.h"
#include "cpp_ops/cpu/simd/gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// An axis seen from the input: which outputs tap each index, and by how much.
template <class Real>
class Transposed {
 public:
  Transposed(const LinearAxis& axis, Host& host) : first_(host, axis.in + 1), taps_(host, axis.out) {
    int64_t input = 0;
    for (int64_t output = 0; output < axis.out; ++output) {
      taps_[output] = FindLinearTaps<Real>(axis, output);
      while (input <= taps_[output].low) first_[input++] = output;
    }
    while (input <= axis.in) first_[input++] = axis.out;
    for (input = 0; input < axis.in; ++input) most_ = std::max(most_, End(input) - Begin(input));
  }

  int64_t MostOutputs() const { return most_; }  // of one input
  int64_t Begin(int64_t input) const { return first_[std::max<int64_t>(input - 1, 0)]; }
  int64_t End(int64_t input) const { return first_[input + 1]; }

  // Calls visit(output, weight).
  template <class Visit>
  HWY_INLINE void ForEachOutput(int64_t input, const Visit& visit) const {
    for (int64_t output = Begin(input); output < first_[input]; ++output) {
      if (taps_[output].high == input) visit(output, taps_[output].high_weight);
    }
    for (int64_t output = first_[input]; output < End(input); ++output) visit(output, 1 - taps_[output].high_weight);
  }

 private:
  Table<int64_t> first_;  // the first output whose low tap is this input or later
  Table<LinearTaps<Real, int64_t>> taps_;
  int64_t most_ = 1;
};

// The same for a planar row, as a table for vectors: each input pixel gathers runs of four outputs.
template <class Real>
class ColumnTable {
 public:
  ColumnTable(const Transposed<Real>& axis, int64_t width, int64_t taps, Host& host)
      : taps_(DivideUp(taps, int64_t{4}) * 4),
        pitch_(width + kLanes),
        begin_(host, pitch_),
        weights_(host, taps_ * pitch_) {
    std::fill_n(weights_.Data(), taps_ * pitch_, -Real{0});
    for (int64_t x = 0; x < pitch_ && taps > 0; ++x) {
      begin_[x] = static_cast<int32_t>(axis.Begin(std::min(x, width - 1)));
      if (x >= width) continue;
      axis.ForEachOutput(
          x, [&](int64_t output, Real weight) { weights_[(output - begin_[x]) * pitch_ + x] = weight + 0; });
    }
  }

  bool Empty() const { return taps_ == 0; }

  // `summed` starts at the first output of `first_x`, and is read up to kMostColumnTaps past its end.
  HWY_INLINE void Gather(const Real* summed, int64_t first_x, int64_t end_x, Real* HWY_RESTRICT to) const {
    const Tag<Real> d;
    const hn::Rebind<int32_t, Tag<Real>> ints;
    for (int64_t x = first_x; x < end_x; x += kLanesOf<Real>, to += kLanesOf<Real>) {
      int32_t begins[kLanesOf<Real>];
      const auto begin = hn::Min(hn::LoadU(ints, &begin_[x]), hn::Set(ints, begin_[end_x - 1]));
      hn::StoreU(hn::Sub(begin, hn::Set(ints, begin_[first_x])), ints, begins);
      Vec<Real> sum = hn::Zero(d);
      for (int64_t tap = 0; tap < taps_; tap += 4) {
        Vec<Real> run[4];
        GatherRuns<4>(summed + tap, begins, run);
        for (int k = 0; k < 4; ++k) {
          const Vec<Real> weight = hn::LoadU(d, &weights_[(tap + k) * pitch_ + x]);
          sum = hn::MulAdd(weight, hn::IfThenZeroElse(IsNoTap(weight), run[k]), sum);
        }
      }
      hn::Store(sum, d, to);
    }
  }

 private:
  int64_t taps_, pitch_;
  Table<int32_t> begin_;
  Table<Real> weights_;
};

template <class T>
class RowGatherer {
 public:
  using Real = RealFor<T>;

  RowGatherer(const ResizeGradJob& job, Host& host)
      : job_(job),
        depth_(job.in.pixel_stride),
        x_(job.axes[0], host),
        y_(job.axes[1], host),
        z_(job.axes[2], host),
        columns_(x_, job.in.size[0], depth_ == 1 && x_.MostOutputs() <= kMostColumnTaps ? x_.MostOutputs() : 0, host) {}

  // Whether the outputs of each single pixel fit a row buffer.
  bool Fits() const { return x_.MostOutputs() <= kRowElements / depth_; }

  void Gather(int64_t volume, int64_t z, int64_t first_y, int64_t end_y) const {
    HWY_ALIGN Real summed[kRowElements + kLanes + kMostColumnTaps];
    HWY_ALIGN Real gathered[kRowElements + kLanes];
    for (int64_t first_x = 0, end_x = 0; first_x < job_.in.size[0]; first_x = end_x) {
      end_x = std::min(job_.in.size[0], first_x + kRowElements / depth_);
      while (x_.End(end_x - 1) - x_.Begin(first_x) > kRowElements / depth_) end_x = first_x + (end_x - first_x) / 2;
      for (int64_t y = first_y; y < end_y; ++y) {
        SumRows(volume, z, y, x_.Begin(first_x), x_.End(end_x - 1), summed);
        GatherColumns(summed, first_x, end_x, gathered);
        T* to = static_cast<T*>(job_.image_grad) + RowStart(job_.in, volume, z, y) + first_x * depth_;
        ConvertRow(gathered, (end_x - first_x) * depth_, to);
      }
    }
  }

 private:
  static constexpr Tag<Real> kTag{};

  HWY_INLINE void SumRows(int64_t volume, int64_t z, int64_t y, int64_t first_x, int64_t end_x, Real* sum) const {
    const int64_t count = (end_x - first_x) * depth_;
    const T* rows[kSummedRows];
    Real weights[kSummedRows];
    int64_t held = 0;
    bool started = false;
    const auto add_held = [&]() ORTOPS_INLINE_LAMBDA {
      for (int64_t i = 0; i < count; i += kLanesOf<Real>) {
        Vec<Real> total = started ? hn::Load(kTag, sum + i) : hn::Zero(kTag);
        for (int64_t row = 0; row < held; ++row) {
          Prefetch(rows[row] + i, 2 * kStreamLeadBytes);
          total = hn::MulAdd(hn::Set(kTag, weights[row]), LoadWide(rows[row] + i, count - i), total);
        }
        hn::Store(total, kTag, sum + i);
      }
      held = 0, started = true;
    };
    z_.ForEachOutput(z, [&](int64_t slice, Real slice_weight) ORTOPS_INLINE_LAMBDA {
      y_.ForEachOutput(y, [&](int64_t row, Real row_weight) ORTOPS_INLINE_LAMBDA {
        if (held == kSummedRows) add_held();
        rows[held] =
            static_cast<const T*>(job_.output_grad) + RowStart(job_.out, volume, slice, row) + first_x * depth_;
        weights[held++] = slice_weight * row_weight;
      });
    });
    add_held();
  }

  HWY_INLINE void GatherColumns(const Real* summed, int64_t first_x, int64_t end_x, Real* HWY_RESTRICT to) const {
    if (!columns_.Empty()) return columns_.Gather(summed, first_x, end_x, to);
    const int64_t origin = x_.Begin(first_x);
    for (int64_t x = first_x; x < end_x; ++x, to += depth_) {
      if (depth_ == 1) {
        Real sum = 0;
        x_.ForEachOutput(x, [&](int64_t column, Real weight) { sum += weight * summed[column - origin]; });
        *to = sum;
        continue;
      }
      for (int64_t c = 0; c < depth_; c += kLanesOf<Real>) {
        Vec<Real> sum = hn::Zero(kTag);
        x_.ForEachOutput(x, [&](int64_t column, Real weight) ORTOPS_INLINE_LAMBDA {
          sum = hn::MulAdd(hn::Set(kTag, weight), hn::LoadU(kTag, summed + (column - origin) * depth_ + c), sum);
        });
        hn::StoreU(sum, kTag, to + c);
      }
    }
  }

  const ResizeGradJob& job_;
  int64_t depth_;  // elements per pixel
  Transposed<Real> x_, y_, z_;
  ColumnTable<Real> columns_;
};

}  // namespace

void Run(const ResizeGradJob& job, Host& host) {
  if (!HasShortAxes(job.in) || !HasShortAxes(job.out)) return RunScalar(job, host);
  VisitFloating(job.type, [&](auto zero) {
    const RowGatherer<decltype(zero)> gatherer(job, host);
    if (!gatherer.Fits()) return RunScalar(job, host);
    ParallelRows(host, job, job.in, [&](auto... part) { gatherer.Gather(part...); });
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
