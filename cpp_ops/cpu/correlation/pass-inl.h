// One pass of LocalCorrelation, in either layout: it plans runs of points, and stores what a kernel makes of them.
#if defined(ORTOPS_CPU_PASS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PASS_INL_H_
#undef ORTOPS_CPU_PASS_INL_H_
#else
#define ORTOPS_CPU_PASS_INL_H_
#endif

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/sample/plan/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Some channels of some items of the batch. The image and the features start with those channels, and the image with
// the first of those items.
struct CorrelationPass : CorrelationJob {
  int64_t first_image, images;
  void* sums;  // of these images' points, if their channels take several passes
  bool is_first, is_last;
};

void CorrelateChannelsLast(const CorrelationPass& pass, Host& host);
void CorrelatePlanar(const CorrelationPass& pass, Host& host);

// What a kernel works on. Its `Apply` fills `results_`.
template <class T, int kRank, int kTaps>
class PlannedPoints {
 public:
  using Real = RealFor<T>;

  explicit PlannedPoints(const CorrelationPass& pass) : pass_(pass) {}

  // Returns how many of the points it took.
  int64_t Plan(int64_t n, int64_t first, int64_t count) {
    n_ = n;
    first_ = first;
    count_ = std::min(PlanType::kCapacity, count);
    image_ = static_cast<const T*>(pass_.image) + pass_.in.At(n - pass_.first_image, 0);
    plan_.Make(pass_, {n, first, 1, count_, count_});
    return count_;
  }

  void Store() {
    if (!pass_.multiply_padding) {
      ForEachNotFinite([&](int64_t i) HWY_ATTR {
        if (!HasTap(i)) results_[i] = 0;
      });
    }
    if (pass_.sums != nullptr) {
      Real* sums = static_cast<Real*>(pass_.sums) + (n_ - pass_.first_image) * pass_.out.pixels + first_;
      for (int64_t i = 0; !pass_.is_first && i < count_; ++i) results_[i] += sums[i];
      if (!pass_.is_last) return ConvertRow(results_, count_, sums);
    }
    ConvertRow(results_, count_, static_cast<T*>(pass_.output) + n_ * pass_.out.pixels + first_);
  }

 protected:
  using PlanType = PlanFor<T, kRank, kTaps>;
  using BlockType = typename PlanType::BlockType;
  static constexpr int kWindow = WindowPixels(kRank, kTaps);
  static constexpr int64_t kStep = kLanesOf<Real>;

  HWY_INLINE const T* Features(int64_t query) const {
    return static_cast<const T*>(pass_.features) + pass_.queries.At(n_, 0, query);
  }

  HWY_INLINE int64_t LastQuery() const { return (first_ + count_ - 1) / per_query_; }
  HWY_INLINE int32_t OffsetOf(uint64_t i) const { return plan_.blocks[i / kLanes].offset[i % kLanes]; }

  HWY_INLINE Real Weight(uint64_t i, int axis, int k) const {
    if constexpr (kTaps == 1) {
      return plan_.blocks[i / kLanes].is_tap[i % kLanes] != 0 ? Real{1} : Real{-0.0};
    } else {
      return plan_.blocks[i / kLanes].weight[axis][k][i % kLanes];
    }
  }

  template <class Visitor>
  HWY_INLINE void ForEachNotFinite(const Visitor& visit) const {
    for (int64_t first = 0; first < count_; first += kStep) {
      if (hn::AllTrue(Tag<Real>(), hn::IsFinite(LoadWide(results_ + first, count_ - first)))) continue;
      for (int64_t i = first; i < std::min(first + kStep, count_); ++i) {
        if (!std::isfinite(results_[i])) visit(i);
      }
    }
  }

  PlanType plan_;
  Real results_[PlanType::kCapacity];
  const CorrelationPass& pass_;
  const int64_t per_query_ = pass_.out.size[0];
  const T* image_ = nullptr;
  int64_t n_ = 0, first_ = 0, count_ = 0;

 private:
  HWY_INLINE bool HasTap(int64_t i) const {
    for (int axis = 0; axis < kRank; ++axis) {
      int k = 0;
      while (k < kTaps && !IsTap(Weight(i, axis, k))) ++k;
      if (k == kTaps) return false;
    }
    return true;
  }
};

template <class Kernel>
void CorrelateRange(const CorrelationPass& pass, int64_t run, int64_t begin, int64_t end) {
  Kernel kernel(pass);
  const int64_t runs = DivideUp(pass.out.pixels, run);
  for (int64_t item = begin; item < end; ++item) {
    const int64_t last = std::min((item % runs + 1) * run, pass.out.pixels);
    for (int64_t first = item % runs * run; first < last;) {
      first += kernel.Plan(pass.first_image + item / runs, first, last - first);
      kernel.Apply();
      kernel.Store();
    }
  }
}

// Cuts each image's points into runs of at most `longest`, which is no more than kOnePassPoints.
template <template <class, int, int> class Kernel>
void CorrelateRuns(const CorrelationPass& pass, int64_t longest, int64_t task_elements, Host& host) {
  const int64_t run = std::min(longest, pass.out.pixels);
  void (*correlate)(const CorrelationPass&, int64_t, int64_t, int64_t) = nullptr;
  VisitWindow(pass.rank, pass.sampling.mode, [&](auto rank, auto taps) {
    VisitFloating(pass.type, [&](auto zero) { correlate = CorrelateRange<Kernel<decltype(zero), rank(), taps()>>; });
  });
  ParallelRanges(host, pass.images * DivideUp(pass.out.pixels, run), task_elements / run / pass.channels,
                 [&](int64_t begin, int64_t end) { correlate(pass, run, begin, end); });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
