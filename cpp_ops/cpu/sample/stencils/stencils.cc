// Samples stencils of a planar image linearly, with zeros around it. All points of one share their weights, so the box
// around them is blended with plain loads, and they are picked from that unless they are in its order. A run is
// gathered if it is no such stencil, meets a pixel that is not finite, or would load past an end of the tensor.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/stencils/stencils.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/plan/source-inl.h"
#include "cpp_ops/cpu/sample/stencils/stencil.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class T>
class StencilSampler {
 public:
  explicit StencilSampler(const SampleJob& job)
      : job_(job), stencil_(FindStencil(job).value()) {  // NOLINT(*-optional-access)
    for (int64_t i = 0; i < kMostStencilPoints; ++i) {
      picks_[i] = stencil_.place[1][i] * kLongestStencil + stencil_.place[0][i];
      for (int k = 0; k < 2; ++k) places_[2 * i + k] = static_cast<float>(stencil_.place[k][i] - stencil_.place[k][0]);
    }
    is_in_order_ = stencil_.points == stencil_.size[0] * stencil_.size[1];
    for (int64_t i = 0; is_in_order_ && i < stencil_.points; ++i) {
      is_in_order_ = stencil_.place[1][i] * stencil_.size[0] + stencil_.place[0][i] == i;
    }
    for (int64_t i = 0; i < kLanes; ++i) scales_[i] = static_cast<float>(job.source.to_pixel[i % 2].scale);
  }

  void Run(Host& host) const {
    const int64_t per_image = job_.out.pixels / stencil_.points;
    const int64_t count = job_.batch * per_image;
    const int64_t grain = kSampleTaskElements / stencil_.points / job_.channels;
    ParallelRanges(host, count, grain, [&](int64_t begin, int64_t end) HWY_ATTR {
      Box boxes[kStencilLead];
      int64_t n = begin / per_image;
      int64_t first = begin % per_image * stencil_.points;
      for (int64_t index = begin; index < end + kStencilLead; ++index) {
        Box& box = boxes[static_cast<uint64_t>(index) % kStencilLead];
        if (index - kStencilLead >= begin && !Sample(box)) {
          GatherRun<2>(job_, {box.n, box.first, 1, stencil_.points, stencil_.points});
        }
        if (index >= end) continue;
        Locate(n, first, box);
        for (int64_t c = 0; c < std::min(job_.channels, kStencilChannelLead); ++c) Fetch(box, c);
        first += stencil_.points;
        if (first == job_.out.pixels) first = 0, ++n;
      }
    });
  }

 private:
  using V = Vec<float>;
  static constexpr Tag<float> kTag{};

  struct Box {
    int64_t n, first;  // the run's
    const float* coordinates;
    int64_t corner[2];
    float fraction[2];
    bool near;  // to the image; otherwise the last two mean nothing
  };

  HWY_INLINE void Locate(int64_t n, int64_t first, Box& box) const {
    const Source& source = job_.source;
    const bool is_window = source.kind == SourceKind::kWindow;
    box.n = n;
    box.first = first;
    box.coordinates = static_cast<const float*>(source.data) + n * source.batch_stride +
                      2 * (is_window ? first / stencil_.points : first);
    HWY_UNROLL(2)
    for (int k = 0; k < 2; ++k) {
      const double offset = is_window ? static_cast<const float*>(source.offsets)[k] : 0;
      const PixelMap& map = source.to_pixel[k];
      const double x = (box.coordinates[k] + offset + map.before) * map.scale + map.after - stencil_.place[k][0];
      box.near = x > -2 * kLongestStencil && x < static_cast<double>(job_.in.size[k] + kLongestStencil);
      if (!box.near) return;
      const double whole = std::floor(x);
      box.corner[k] = static_cast<int64_t>(whole);
      box.fraction[k] = static_cast<float>(x - whole);
    }
  }

  HWY_INLINE void Fetch(const Box& box, int64_t channel) const {
    constexpr int64_t kSize = sizeof(T);
    if (job_.source.kind == SourceKind::kGrid && channel == 0) {
      const int64_t bytes = 8 * stencil_.points;
      for (int64_t byte = 0; byte < bytes; byte += kCacheLine) Prefetch(box.coordinates, kStencilLead * bytes + byte);
    }
    const T* output = static_cast<const T*>(job_.output) + job_.out.At(box.n, channel, box.first);
    for (int64_t byte = 0; byte < kSize * stencil_.points; byte += kCacheLine) Prefetch(output, byte);
    if (!box.near) return;
    const int64_t pitch = job_.in.size[0] * kSize;
    const int64_t loaded = DivideUp(stencil_.size[0], kLanes) * kLanes * kSize;
    intptr_t row = AddressOf(ChannelOf<T>(job_, box.n, channel)) + box.corner[1] * pitch + box.corner[0] * kSize;
    for (int64_t y = 0; y <= stencil_.size[1]; ++y, row += pitch) PrefetchFar(row), PrefetchFar(row + loaded);
  }

  // Whether a grid's points lie where the stencil has them.
  HWY_INLINE bool Matches(const float* points) const {
    const Tag<int32_t> bits;  // in which a NaN is the largest
    const V first = Repeat<8>(points);
    auto worst = hn::Zero(bits);
    const auto compare = [&](int64_t i) ORTOPS_INLINE_LAMBDA {
      const V distance = hn::Sub(hn::LoadU(kTag, points + i), first);
      const V missed = hn::Abs(hn::MulSub(distance, hn::LoadU(kTag, scales_), hn::LoadU(kTag, places_ + i)));
      worst = hn::Max(worst, hn::BitCast(bits, hn::Add(missed, hn::Reverse2(kTag, missed))));
    };
    for (int64_t i = 0; i + kLanes < 2 * stencil_.points; i += kLanes) compare(i);
    compare(2 * stencil_.points - kLanes);
    return hn::AllTrue(kTag, hn::Le(hn::BitCast(kTag, worst), hn::Set(kTag, stencil_.tolerance)));
  }

  // The loads of a row start left of the image if the box does, and end right of it.
  HWY_INLINE bool LoadsInside(const Box& box) const {
    const int64_t width = job_.in.size[0];
    const int64_t first = job_.in.At(box.n, 0) + box.corner[0];
    const int64_t last_row = std::min(box.corner[1] + stencil_.size[1], job_.in.size[1] - 1);
    return first + std::max<int64_t>(box.corner[1], 0) * width >= 0 &&
           first + last_row * width + DivideUp(stencil_.size[0], kLanes) * kLanes < last_plane_end_;
  }

  // Returns false if the run must be gathered.
  HWY_INLINE bool Sample(const Box& box) const {
    if (!box.near || !LoadsInside(box) || (job_.source.kind == SourceKind::kGrid && !Matches(box.coordinates))) {
      return false;
    }
    HWY_ALIGN float blended[kLongestStencil * kLongestStencil];
    // An infinite pixel counts too, because a point that misses its place can have other taps.
    V zeros = hn::Zero(kTag);
    const auto watched = [&](V value) ORTOPS_INLINE_LAMBDA {
      zeros = hn::MulAdd(value, hn::Zero(kTag), zeros);
      return value;
    };
    const int64_t width = stencil_.size[0];
    for (int64_t c = 0; c < job_.channels; ++c) {
      if (c + kStencilChannelLead < job_.channels) Fetch(box, c + kStencilChannelLead);
      const T* plane = ChannelOf<T>(job_, box.n, c);
      T* to = static_cast<T*>(job_.output) + job_.out.At(box.n, c, box.first);
      if (is_in_order_) {
        for (int64_t x = 0; x < width; x += kLanes) {
          BlendColumns(box, plane, x, [&](int64_t y, V row) ORTOPS_INLINE_LAMBDA {
            StoreNarrow(watched(row), to + y * width + x, width - x);
          });
        }
        continue;
      }
      for (int64_t x = 0; x < width; x += kLanes) {
        BlendColumns(box, plane, x, [&](int64_t y, V row) ORTOPS_INLINE_LAMBDA {
          hn::Store(row, kTag, blended + y * kLongestStencil + x);
        });
      }
      for (int64_t i = 0; i < stencil_.points; i += kLanes) {
        // A last few points do not pay for a vector of their own.
        if (const int64_t left = stencil_.points - i; left > 1) {
          StoreNarrow(watched(GatherSlots<4, 1>(blended, picks_ + i)), to + i, left);
        } else {
          to[i] = Narrow<T>(hn::GetLane(watched(hn::Set(kTag, blended[picks_[i]]))));
        }
      }
    }
    return hn::AllFalse(kTag, hn::IsNaN(zeros));
  }

  // Calls take(y, values) for each row of a vector of the box's columns, from its x-th on. Lanes past the box are 0.
  template <class Take>
  HWY_INLINE void BlendColumns(const Box& box, const T* plane, int64_t x, const Take& take) const {
    const int64_t width = job_.in.size[0];
    const auto height = static_cast<uint64_t>(job_.in.size[1]);
    const int64_t left = box.corner[0] + x;
    const auto inside = [&](int64_t first) ORTOPS_INLINE_LAMBDA {
      const Tag<uint32_t> naturals;  // a negative column turns huge
      const auto columns = hn::Add(hn::Iota(naturals, 0), hn::Set(naturals, static_cast<uint32_t>(first)));
      return hn::And(hn::RebindMask(kTag, hn::Lt(columns, hn::Set(naturals, static_cast<uint32_t>(width)))),
                     hn::FirstN(kTag, stencil_.size[0] - x));
    };
    const auto has_left = inside(left);
    const auto has_right = inside(left + 1);
    const V right_weight = hn::Set(kTag, box.fraction[0]);
    const V left_weight = hn::Set(kTag, 1 - box.fraction[0]);
    const int64_t top = box.corner[1];
    const auto along_x = [&](int64_t y) ORTOPS_INLINE_LAMBDA {
      if (static_cast<uint64_t>(top + y) >= height) return hn::Zero(kTag);
      const T* from = plane + ((top + y) * width + left);
      return hn::MulAdd(hn::IfThenElseZero(has_right, LoadWide(from + 1)), right_weight,
                        hn::Mul(hn::IfThenElseZero(has_left, LoadWide(from)), left_weight));
    };
    const V lower_weight = hn::Set(kTag, box.fraction[1]);
    const V upper_weight = hn::Set(kTag, 1 - box.fraction[1]);
    V upper = along_x(0);
    for (int64_t y = 0, rows = stencil_.size[1]; y < rows; ++y) {
      const V lower = along_x(y + 1);
      take(y, hn::MulAdd(lower, lower_weight, hn::Mul(upper, upper_weight)));
      upper = lower;
    }
  }

  const SampleJob& job_;
  Stencil stencil_;
  int64_t last_plane_end_ = InputElements(job_) - job_.in.At(0, job_.channels - 1);  // seen from the first
  bool is_in_order_;                      // the points are the box's, row after row
  int32_t picks_[kMostStencilPoints];     // from the blended box
  float places_[2 * kMostStencilPoints];  // from the first point, laid out like a grid
  float scales_[kLanes];                  // pixels per unit, likewise
};

}  // namespace

void RunStencils(const SampleJob& job, Host& host) {
  VisitFloating(job.type, [&](auto zero) {
    if constexpr (sizeof(zero) <= 4) StencilSampler<decltype(zero)>(job).Run(host);
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
