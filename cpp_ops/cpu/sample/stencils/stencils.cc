// Samples stencils of a planar image linearly, with zeros around it. All points of one share their weights, so the box
// around them is blended with plain loads, and they are picked from that. A run that is no such stencil, or that meets
// a pixel that is not finite, is gathered.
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
    for (int64_t i = 0; i < kLanes; ++i) scales_[i] = static_cast<float>(job.source.to_pixel[i % 2].scale);
  }

  void Run(Host& host) const {
    const int64_t per_image = job_.out.pixels / stencil_.points;
    const int64_t count = job_.batch * per_image;
    const int64_t grain = kSampleTaskElements / stencil_.points / job_.channels;
    ParallelRanges(host, count, grain, [&](int64_t begin, int64_t end) HWY_ATTR {
      Box boxes[kStencilLead];
      Tile ahead{begin / per_image, begin % per_image * stencil_.points, 1, stencil_.points, stencil_.points};
      for (int64_t index = begin; index < end + kStencilLead; ++index) {
        Box& box = boxes[index % kStencilLead];
        if (index - kStencilLead >= begin && !Sample(box)) GatherRun<2>(job_, box.run);
        if (index >= end) continue;
        box = Locate(ahead);
        Fetch(box);
        ahead.first += stencil_.points;
        if (ahead.first == job_.out.pixels) ahead.first = 0, ++ahead.n;
      }
    });
  }

 private:
  using V = Vec<float>;
  static constexpr Tag<float> kTag{};

  struct Box {
    Tile run;
    int64_t corner[2];
    float fraction[2];
    bool near;  // to the image; otherwise the others mean nothing
  };

  const float* Coordinates(const Tile& run) const {
    const int64_t point = job_.source.kind == SourceKind::kWindow ? run.first / stencil_.points : run.first;
    return static_cast<const float*>(job_.source.data) + run.n * job_.source.batch_stride + 2 * point;
  }

  HWY_INLINE Box Locate(const Tile& run) const {
    const Source& source = job_.source;
    const float* first = Coordinates(run);
    Box box{run, {}, {}, true};
    for (int k = 0; k < 2; ++k) {
      const double offset = source.kind == SourceKind::kWindow ? static_cast<const float*>(source.offsets)[k] : 0;
      const PixelMap& map = source.to_pixel[k];
      const double x = (first[k] + offset + map.before) * map.scale + map.after - stencil_.place[k][0];
      box.near = box.near && x > -2 * kLongestStencil && x < static_cast<double>(job_.in.size[k] + kLongestStencil);
      if (!box.near) break;
      const double whole = std::floor(x);
      box.corner[k] = static_cast<int64_t>(whole);
      box.fraction[k] = static_cast<float>(x - whole);
    }
    return box;
  }

  HWY_INLINE void Fetch(const Box& box) const {
    constexpr int64_t kSize = sizeof(T);
    const int64_t width = job_.in.size[0];
    if (job_.source.kind == SourceKind::kGrid) {
      for (int64_t byte = 0; byte < 8 * stencil_.points; byte += kCacheLine) Prefetch(Coordinates(box.run), byte);
    }
    const T* output = static_cast<const T*>(job_.output) + job_.out.At(box.run.n, 0, box.run.first);
    for (int64_t byte = 0; byte < kSize * stencil_.points; byte += kCacheLine) Prefetch(output, byte);
    const intptr_t first = AddressOf(ChannelOf<T>(job_, box.run.n, 0)) + box.corner[0] * kSize;
    const int64_t end_y = std::min(box.corner[1] + stencil_.size[1] + 1, job_.in.size[1]);
    for (int64_t y = std::max<int64_t>(box.corner[1], 0); box.near && y < end_y; ++y) {
      PrefetchFar(first + y * width * kSize);
      PrefetchFar(first + (y * width + DivideUp(stencil_.size[0], kLanes) * kLanes) * kSize);
    }
  }

  // Whether a grid's points lie where the stencil has them.
  HWY_INLINE bool Matches(const Tile& run) const {
    const float* points = Coordinates(run);
    const V first = Repeat<8>(points);
    auto within = hn::SetMask(kTag, true);
    const auto compare = [&](int64_t i) ORTOPS_INLINE_LAMBDA {
      const V distance = hn::Sub(hn::LoadU(kTag, points + i), first);
      const V missed = hn::Abs(hn::MulSub(distance, hn::LoadU(kTag, scales_), hn::LoadU(kTag, places_ + i)));
      within = hn::And(within, hn::Le(hn::Add(missed, hn::Reverse2(kTag, missed)), hn::Set(kTag, stencil_.tolerance)));
    };
    for (int64_t i = 0; i + kLanes < 2 * stencil_.points; i += kLanes) compare(i);
    compare(2 * stencil_.points - kLanes);
    return hn::AllTrue(kTag, within);
  }

  // Returns false if the run must be gathered.
  HWY_INLINE bool Sample(const Box& box) const {
    if (!box.near || (job_.source.kind == SourceKind::kGrid && !Matches(box.run))) return false;
    HWY_ALIGN float blended[kLongestStencil * kLongestStencil];
    NaNWatch<T> watch;
    // An infinite pixel counts too, because a point that misses its place can have other taps.
    const auto watched = [&](V value) ORTOPS_INLINE_LAMBDA { return watch(hn::Sub(value, value)), value; };
    for (int64_t c = 0; c < job_.channels; ++c) {
      for (int64_t x = 0; x < stencil_.size[0]; x += kLanes)
        BlendColumns(box, job_.in.At(box.run.n, c), x, blended + x);
      T* to = static_cast<T*>(job_.output) + job_.out.At(box.run.n, c, box.run.first);
      for (int64_t i = 0; i < stencil_.points; i += kLanes) {
        // A last few points do not pay for a vector of their own.
        if (const int64_t left = stencil_.points - i; left > 1) {
          StoreNarrow(watched(GatherSlots<4, 1>(blended, picks_ + i)), to + i, left);
        } else {
          to[i] = Narrow<T>(hn::GetLane(watched(hn::Set(kTag, blended[picks_[i]]))));
        }
      }
    }
    return !watch.SawNaN();
  }

  // Blends a vector of the box's columns, from its x-th on, in the plane that starts at element `plane`.
  HWY_INLINE void BlendColumns(const Box& box, int64_t plane, int64_t x, float* HWY_RESTRICT to) const {
    const int64_t width = job_.in.size[0];
    const int64_t height = job_.in.size[1];
    const int64_t left = box.corner[0] + x;
    const auto inside = [&](int64_t first) ORTOPS_INLINE_LAMBDA {
      const Tag<uint32_t> naturals;  // a negative column turns huge
      const auto columns = hn::Add(hn::Iota(naturals, 0), hn::Set(naturals, static_cast<uint32_t>(first)));
      return hn::RebindMask(kTag, hn::Lt(columns, hn::Set(naturals, static_cast<uint32_t>(width))));
    };
    const auto has_left = inside(left);
    const auto has_right = inside(left + 1);
    const V right_weight = hn::Set(kTag, box.fraction[0]);
    const V left_weight = hn::Set(kTag, 1 - box.fraction[0]);
    const T* image = static_cast<const T*>(job_.image);
    const int64_t elements = InputElements(job_);
    const auto along_x = [&](int64_t y) ORTOPS_INLINE_LAMBDA {
      if (y < 0 || y >= height) return hn::Zero(kTag);
      const int64_t first = plane + y * width + left;
      T spare[kLanes + 1];
      const T* from = spare;
      if (HWY_LIKELY(first >= 0 && first + kLanes < elements)) {
        from = image + first;
      } else {
        for (int64_t i = 0; i <= kLanes; ++i) spare[i] = image[std::clamp<int64_t>(first + i, 0, elements - 1)];
      }
      return hn::MulAdd(hn::IfThenElseZero(has_right, LoadWide(from + 1)), right_weight,
                        hn::Mul(hn::IfThenElseZero(has_left, LoadWide(from)), left_weight));
    };
    const V lower_weight = hn::Set(kTag, box.fraction[1]);
    const V upper_weight = hn::Set(kTag, 1 - box.fraction[1]);
    V upper = along_x(box.corner[1]);
    for (int64_t y = 1, rows = stencil_.size[1]; y <= rows; ++y, to += kLongestStencil) {
      const V lower = along_x(box.corner[1] + y);
      hn::Store(hn::MulAdd(lower, lower_weight, hn::Mul(upper, upper_weight)), kTag, to);
      upper = lower;
    }
  }

  const SampleJob& job_;
  Stencil stencil_;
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
