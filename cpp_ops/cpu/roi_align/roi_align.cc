// RoiAlign. A lane is a channel, and a task keeps to one vector of channels, so that their planes stay in the cache
// from region to region.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/roi_align/roi_align.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/core/regions.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/resize/stretch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Remembers an axis's taps, if they are few.
template <class Real>
class KeptAxis : public RegionAxis<Real> {
 public:
  KeptAxis(const RoiAlignJob& job, int64_t region, int axis)
      : RegionAxis<Real>(ReadFloating<Real>(job.rois, job.type, 4 * region + axis),
                         ReadFloating<Real>(job.rois, job.type, 4 * region + axis + 2), job.in.size[axis],
                         job.out.size[axis], job.sampling),
        kept_(this->Samples() <= kRegionTaps / job.out.size[axis]) {
    for (int64_t bin = 0; kept_ && bin < job.out.size[axis]; ++bin) {
      for (int32_t i = 0; i < this->Samples(); ++i) taps_[bin * this->Samples() + i] = this->Taps(bin, i);
    }
  }

  // Calls visit(taps) for the samples of a bin that count.
  template <class Visitor>
  HWY_INLINE void ForEachSample(int64_t bin, const Visitor& visit) const {
    for (int32_t i = this->First(bin), end = this->End(bin); i < end; ++i) {
      const auto taps = HWY_LIKELY(kept_) ? taps_[bin * this->Samples() + i] : this->Taps(bin, i);
      if (taps.low >= 0) visit(taps);
    }
  }

 private:
  bool kept_;
  LinearTaps<Real, int64_t> taps_[kRegionTaps];
};

template <class T>
HWY_NOINLINE void Pool(const RoiAlignJob& job, int64_t region, int64_t first_channel, int64_t channels) {
  using Real = RealFor<T>;
  using V = Vec<Real>;
  const Tag<Real> d;
  const KeptAxis<Real> columns(job, region, 0);
  const KeptAxis<Real> rows(job, region, 1);
  int32_t planes[kLanesOf<Real>];
  for (int64_t c = 0; c < kLanesOf<Real>; ++c)
    planes[c] = static_cast<int32_t>(std::min(c, channels - 1) * job.in.pixels);
  const T* image = static_cast<const T*>(job.image) + job.in.At(job.batch_indices[region], first_channel);
  T* output = static_cast<T*>(job.output) + job.out.At(region, first_channel);
  const int64_t width = job.in.size[0];
  const int64_t bins = job.out.pixels;
  const V count = hn::Set(d, std::max<Real>(static_cast<Real>(rows.Samples()) * columns.Samples(), 1));
  for (int64_t bin_y = 0; bin_y < job.out.size[1]; ++bin_y) {
    for (int64_t bin_x = 0; bin_x < job.out.size[0]; ++bin_x, ++output) {
      V sum = hn::Zero(d);
      rows.ForEachSample(bin_y, [&](const auto& y) ORTOPS_INLINE_LAMBDA {
        V row_sum = hn::Zero(d);  // short sums round less
        columns.ForEachSample(bin_x, [&](const auto& x) ORTOPS_INLINE_LAMBDA {
          const auto along_x = [&](int64_t row) ORTOPS_INLINE_LAMBDA {
            V pair[2];
            const T* first = image + row * width + x.low;
            if (HWY_UNLIKELY(x.low == x.high)) return GatherRuns<1>(first, planes, pair), pair[0];
            GatherRuns<2>(first, planes, pair);
            return Mix(pair[0], pair[1], hn::Set(d, x.high_weight));
          };
          const V upper = along_x(y.low);
          row_sum = hn::Add(row_sum, y.low == y.high ? upper : Mix(upper, along_x(y.high), hn::Set(d, y.high_weight)));
        });
        sum = hn::Add(sum, row_sum);
      });
      T means[kLanesOf<Real>];
      StoreNarrow(hn::Div(sum, count), means);
      for (int64_t c = 0; c < channels; ++c) output[c * bins] = means[c];
    }
  }
}

template <class T>
void Align(const RoiAlignJob& job, Host& host) {
  constexpr int64_t kStep = kLanesOf<RealFor<T>>;
  const int64_t group = job.in.pixels <= INT32_MAX / kStep ? kStep : 1;  // a gather's offsets are int32
  const int64_t items = DivideUp(job.channels, group) * job.regions;
  ParallelEach(host, items, kTaskElements / group / job.out.pixels, [&](int64_t item) HWY_ATTR {
    const int64_t first = item / job.regions * group;
    Pool<T>(job, item % job.regions, first, std::min(group, job.channels - first));
  });
}

}  // namespace

void Run(const RoiAlignJob& job, Host& host) {
  VisitFloating(job.type, [&](auto zero) { Align<decltype(zero)>(job, host); });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
