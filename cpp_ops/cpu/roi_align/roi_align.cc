// RoiAlign. A lane is a channel, and a task keeps to one vector of channels, so that their planes stay in the cache
// from region to region. With many regions, those planes are packed first, and a tap is one load.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/roi_align/roi_align.cc"
#include <hwy/foreach_target.h>

#include <utility>

#include "cpp_ops/core/error.h"
#include "cpp_ops/core/regions.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/resize/stretch-inl.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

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

// read(pixel, run) gives one or two neighbouring pixels of the region's image. Sums by row round less, but one running
// sum overflows only where ONNX Runtime's does.
template <bool kByRow, class Real, class Read>
HWY_INLINE Vec<Real> SumBin(const KeptAxis<Real>& rows, int64_t bin_y, const KeptAxis<Real>& columns, int64_t bin_x,
                            int64_t width, const Read& read) {
  using V = Vec<Real>;
  const Tag<Real> d;
  V sum = hn::Zero(d);
  rows.ForEachSample(bin_y, [&](const auto& y) ORTOPS_INLINE_LAMBDA {
    V run = kByRow ? hn::Zero(d) : sum;
    columns.ForEachSample(bin_x, [&](const auto& x) ORTOPS_INLINE_LAMBDA {
      const auto along_x = [&](int64_t row) ORTOPS_INLINE_LAMBDA {
        if (V one[1]; HWY_UNLIKELY(x.low == x.high)) return read(row * width + x.low, one), one[0];
        V pair[2];
        read(row * width + x.low, pair);
        return Mix(pair[0], pair[1], hn::Set(d, x.high_weight));
      };
      const V upper = along_x(y.low);
      run = hn::Add(run, y.low == y.high ? upper : Mix(upper, along_x(y.high), hn::Set(d, y.high_weight)));
    });
    sum = kByRow ? hn::Add(sum, run) : run;
  });
  return sum;
}

template <class T, class Read>
HWY_NOINLINE void Pool(const RoiAlignJob& job, int64_t region, int64_t first_channel, int64_t channels,
                       const Read read) {
  using Real = RealFor<T>;
  using V = Vec<Real>;
  const Tag<Real> d;
  const KeptAxis<Real> columns(job, region, 0);
  const KeptAxis<Real> rows(job, region, 1);
  T* output = static_cast<T*>(job.output) + job.out.At(region, first_channel);
  const int64_t width = job.in.size[0];
  const int64_t bins = job.out.pixels;
  const V count = hn::Set(d, std::max<Real>(static_cast<Real>(rows.Samples()) * columns.Samples(), 1));
  T means[kRegionBins][kLanesOf<Real>];
  int64_t held = 0;
  const auto write = [&]() ORTOPS_INLINE_LAMBDA {
    if constexpr (std::is_same_v<T, float>) {
      PixelsToPlanes<kLanes>(means[0], held, channels, bins, output);
    } else {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < held; ++i) output[c * bins + i] = means[i][c];
      }
    }
    output += std::exchange(held, 0);
  };
  for (int64_t bin_y = 0; bin_y < job.out.size[1]; ++bin_y) {
    for (int64_t bin_x = 0; bin_x < job.out.size[0]; ++bin_x) {
      V sum = SumBin<true>(rows, bin_y, columns, bin_x, width, read);
      if (const auto finite = hn::IsFinite(sum); HWY_UNLIKELY(!hn::AllTrue(d, finite))) {
        sum = hn::IfThenElse(finite, sum, SumBin<false>(rows, bin_y, columns, bin_x, width, read));
      }
      StoreNarrow(hn::Div(sum, count), means[held]);
      if (++held == kRegionBins) write();
    }
  }
  write();
}

template <class T>
void AlignGathered(const RoiAlignJob& job, Host& host) {
  constexpr int64_t kStep = kLanesOf<RealFor<T>>;
  // A gather's offsets are int32, and it costs the same however few lanes hold a channel.
  const int64_t group =
      job.in.pixels <= INT32_MAX / kStep && job.channels > std::max<int64_t>(kStep / 8, 1) ? kStep : 1;
  const int64_t items = DivideUp(job.channels, group) * job.regions;
  ParallelEach(host, items, kTaskElements / group / job.out.pixels, [&](int64_t item) HWY_ATTR {
    const int64_t region = item % job.regions;
    const int64_t first = item / job.regions * group;
    const int64_t channels = std::min(group, job.channels - first);
    const T* image = static_cast<const T*>(job.image) + job.in.At(job.batch_indices[region], first);
    if (channels == 1) {
      return Pool<T>(job, region, first, 1, [image](int64_t pixel, auto& run) ORTOPS_INLINE_LAMBDA {
        for (auto& value : run) value = hn::Set(Tag<RealFor<T>>(), Widen(image[pixel++]));
      });
    }
    int32_t planes[kStep];
    for (int64_t c = 0; c < kStep; ++c) planes[c] = static_cast<int32_t>(std::min(c, channels - 1) * job.in.pixels);
    Pool<T>(job, region, first, channels, [&planes, image](int64_t pixel, auto& run) ORTOPS_INLINE_LAMBDA {
      GatherRuns<std::extent_v<std::remove_reference_t<decltype(run)>>>(image + pixel, planes, run);
    });
  });
}

template <class T>
void AlignPacked(const RoiAlignJob& job, Host& host) {
  auto* pack = ScratchArray<float>(host, job.batch * job.in.pixels * kLanes);
  constexpr int64_t kPiece = kSampleTaskElements / kLanes;
  const int64_t pieces = DivideUp(job.in.pixels, kPiece);
  for (int64_t first = 0; first < job.channels; first += kLanes) {
    const int64_t channels = std::min(kLanes, job.channels - first);
    ParallelEach(host, job.batch * pieces, kPiece / job.in.pixels, [&](int64_t item) HWY_ATTR {
      const int64_t n = item / pieces;
      const int64_t pixel = item % pieces * kPiece;
      PlanesToPixels<kLanes>(static_cast<const T*>(job.image) + job.in.At(n, first, pixel), channels, job.in.pixels,
                             std::min(kPiece, job.in.pixels - pixel), pack + (n * job.in.pixels + pixel) * kLanes);
    });
    ParallelEach(host, job.regions, kTaskElements / kLanes / job.out.pixels, [&](int64_t region) HWY_ATTR {
      const float* image = pack + job.batch_indices[region] * job.in.pixels * kLanes;
      Pool<T>(job, region, first, channels, [image](int64_t pixel, auto& run) ORTOPS_INLINE_LAMBDA {
        for (Vec<float>& value : run) value = hn::LoadU(Tag<float>(), image + pixel++ * kLanes);
      });
    });
  }
}

}  // namespace

void RunWith(Strategy strategy, const RoiAlignJob& job, Host& host) {
  for (int64_t i = 0; i < job.regions; ++i) {
    Require(job.batch_indices[i] >= 0 && job.batch_indices[i] < job.batch, "batch_indices holds ", job.batch_indices[i],
            ", but X has batch size ", job.batch, " and every index must lie inside it");
  }
  VisitFloating(job.type, [&](auto zero) {
    if constexpr (sizeof(zero) <= 4) {
      if (strategy == Strategy::kPacked) return AlignPacked<decltype(zero)>(job, host);
    }
    AlignGathered<decltype(zero)>(job, host);
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
