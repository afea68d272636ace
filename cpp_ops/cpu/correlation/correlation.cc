// LocalCorrelation. Summing the channels first leaves one number for each pixel that a query taps, and neighbouring
// points share most of their pixels. So a query lists its pixels once, multiplies each with its features, and then
// applies the plan to those products. Where listing costs more than it saves, each point multiplies its own window.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/correlation/correlation.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/scalar/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Some pixels, mostly without repeats, and their products with one feature vector.
template <class Real>
class Products {
 public:
  void Clear() { count_ = 0; }

  // Gives each pixel's place. Without a branch, because whether one is new cannot be predicted.
  HWY_INLINE void Add(const int32_t* pixels, int64_t count, uint16_t* places) {
    uint32_t listed = count_;
    for (int64_t i = 0; i < count; ++i) {
      constexpr uint32_t kGoldenRatio = 2654435761U;
      uint16_t& guess = guesses_[static_cast<uint32_t>(pixels[i]) * kGoldenRatio >> (32U - kGuessBits)];
      pixels_[listed] = pixels[i];
      const uint32_t earlier = std::min<uint32_t>(guess, listed);
      const uint32_t place = pixels_[earlier] == pixels[i] ? earlier : listed;
      places[i] = guess = static_cast<uint16_t>(place);
      listed += place == listed ? 1 : 0;
    }
    count_ = listed;
  }

  template <class T>
  HWY_NOINLINE void Multiply(const T* image, const T* features, int64_t channels) {
    constexpr int kTogether = 4;  // pixels that share a load of the features
    const Tag<Real> d;
    std::fill_n(pixels_ + count_, kTogether, pixels_[0]);
    for (uint32_t first = 0; first < count_; first += kTogether) {
      Vec<Real> sums[kTogether];
      const T* pixels[kTogether];
      for (int k = 0; k < kTogether; ++k) sums[k] = hn::Zero(d), pixels[k] = image + pixels_[first + k] * channels;
      const auto add = [&](int64_t c, int64_t count) ORTOPS_INLINE_LAMBDA {
        const Vec<Real> feature = LoadWide(features + c, count);
        for (int k = 0; k < kTogether; ++k) sums[k] = hn::MulAdd(feature, LoadWide(pixels[k] + c, count), sums[k]);
      };
      int64_t c = 0;
      for (; c + kLanesOf<Real> <= channels; c += kLanesOf<Real>) add(c, kLanesOf<Real>);
      if (c < channels) add(c, channels - c);
      for (int k = 0; k < kTogether; ++k) products_[first + k] = hn::ReduceSum(d, sums[k]);
    }
  }

  Real operator[](uint16_t place) const { return products_[place]; }

 private:
  static constexpr uint32_t kGuessBits = 10;
  uint16_t guesses_[1U << kGuessBits] = {};  // where a pixel with that hash was last put
  int32_t pixels_[kCorrelationTaps + 4];
  Real products_[kCorrelationTaps + 4];
  uint32_t count_ = 0;
};

// The view of one window, with a lane for each channel, whose pixels are multiplied with the features.
template <class Real, int kRank, int kTaps>
struct AcrossProducts {
  static constexpr int kWindow = kTaps * kTaps * (kRank == 3 ? kTaps : 1);
  struct Steps {
    static HWY_INLINE int64_t Step(int axis, int k) { return int64_t{k} * kTaps * (axis == 2 ? kTaps : 1); }
  } window;
  int64_t lane;  // the point's, in its block
  Vec<Real> products[kWindow];

  template <class T>
  HWY_INLINE void Multiply(const T* first, const int32_t (&steps)[kWindow], const T* features, int64_t channels) {
    constexpr int kTogether = std::min(kWindow, 4);  // pixels that share a load of the features
    for (int tap = 0; tap < kWindow; tap += kTogether) {
      Vec<Real> sums[kTogether];
      for (Vec<Real>& sum : sums) sum = hn::Zero(Tag<Real>());
      const auto add = [&](int64_t c, int64_t count) ORTOPS_INLINE_LAMBDA {
        const Vec<Real> feature = LoadWide(features + c, count);
        HWY_UNROLL(4)
        for (int k = 0; k < kTogether; ++k) {
          sums[k] = hn::MulAdd(feature, LoadWide(first + steps[tap + k] * channels + c, count), sums[k]);
        }
      };
      int64_t c = 0;
      for (; c + kLanesOf<Real> <= channels; c += kLanesOf<Real>) add(c, kLanesOf<Real>);
      if (c < channels) add(c, channels - c);
      for (int k = 0; k < kTogether; ++k) products[tap + k] = sums[k];
    }
  }

  HWY_INLINE Vec<Real> Pick(const Real* lanes) const { return hn::Set(Tag<Real>(), lanes[lane]); }

  HWY_INLINE void Row(int64_t at, Vec<Real> (&row)[kTaps]) const {
    for (int k = 0; k < kTaps; ++k) row[k] = products[at + k];
  }
};

template <class Real, int kRank, int kTaps>
class Correlator {
 public:
  explicit Correlator(const CorrelationJob& job) : job_(job) {
    const WindowSteps<kRank, kTaps> window(job.in, 1);
    for (int tap = 0; tap < kWindow; ++tap) {
      int64_t step = 0;
      for (int axis = 0, rest = tap; axis < kRank; ++axis, rest /= kTaps) step += window.Step(axis, rest % kTaps);
      steps_[tap] = static_cast<int32_t>(step);
    }
  }

  // Takes up to kOnePassPoints points of image `n`, which are whole queries if those have fewer.
  void Correlate(int64_t n, int64_t first, int64_t count) {
    const int64_t per_query = job_.out.size[0];
    for (int64_t done = 0; done < count; done += PlanType::kCapacity) {
      const int64_t planned = std::min(PlanType::kCapacity, count - done);
      plan_.Make(job_, {n, first + done, 1, planned, planned});
      if (!lists_) {
        VisitType([&](auto zero) HWY_ATTR { ApplyByPoint<decltype(zero)>(n, first + done, planned); });
        WriteRow(results_, planned, job_.output, job_.type, n * job_.out.pixels + first + done);
        continue;
      }
      for (int64_t point = 0; point < planned;) {
        const int64_t at = first + done + point;
        const int64_t length = std::min({planned - point, per_query - at % per_query, kCorrelationTaps / kWindow});
        Apply(n, at / per_query, point, length);
        WriteRow(results_, length, job_.output, job_.type, n * job_.out.pixels + at);
        point += length;
      }
    }
  }

 private:
  using PlanType = PlanFor<Real, kRank, kTaps>;
  using BlockType = typename PlanType::BlockType;
  static constexpr int kWindow = kTaps * kTaps * (kRank == 3 ? kTaps : 1);

  template <class Visitor>
  HWY_INLINE void VisitType(const Visitor& visit) const {
    VisitFloating(job_.type, [&](auto zero) HWY_ATTR {
      if constexpr (std::is_same_v<RealFor<decltype(zero)>, Real>) visit(zero);
    });
  }

  template <class T>
  HWY_INLINE const T* Features(int64_t n, int64_t query) const {
    return static_cast<const T*>(job_.features) + n * job_.features_batch_stride + query * job_.channels;
  }

  template <class T>
  HWY_NOINLINE void ApplyByPoint(int64_t n, int64_t first, int64_t count) {
    const int64_t channels = job_.channels;
    const int64_t per_query = job_.out.size[0];
    const T* image = static_cast<const T*>(job_.image) + job_.in.At(n, 0);
    const T* features = Features<T>(n, first / per_query);
    const auto window_of = [&](uint64_t i) ORTOPS_INLINE_LAMBDA {
      return image + plan_.blocks[i / kLanes].offset[i % kLanes] * channels;
    };
    for (int64_t i = 0, left = per_query - first % per_query; i < count; ++i, --left) {
      if (left == 0) features += channels, left = per_query;
      for (int tap = 0; fetches_ && i + kCorrelationLead < count && tap < kWindow; tap += kTaps) {
        const T* row = window_of(i + kCorrelationLead) + steps_[tap] * channels;
        Prefetch(row, 0);
        Prefetch(row, kCacheLine);
      }
      const BlockType& block = plan_.blocks[i / kLanes];
      AcrossProducts<Real, kRank, kTaps> view;
      view.lane = i % kLanes;
      view.Multiply(window_of(i), steps_, features, channels);
      if constexpr (kTaps == 1) {
        results_[i] = block.is_tap[view.lane] != 0 ? hn::ReduceSum(Tag<Real>(), view.products[0]) : 0;
      } else {
        results_[i] = hn::ReduceSum(Tag<Real>(), Blend<true>(view, block));
      }
    }
  }

  HWY_NOINLINE void Apply(int64_t n, int64_t query, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const int32_t offset = plan_.blocks[(first + i) / kLanes].offset[(first + i) % kLanes];
      for (int tap = 0; tap < kWindow; ++tap) pixels_[i * kWindow + tap] = offset + steps_[tap];
    }
    products_.Clear();
    products_.Add(pixels_, count * kWindow, places_);
    VisitType([&](auto zero) HWY_ATTR {
      using T = decltype(zero);
      products_.Multiply(static_cast<const T*>(job_.image) + job_.in.At(n, 0), Features<T>(n, query), job_.channels);
    });
    for (int64_t i = 0; i < count; ++i) {
      const uint16_t* places = places_ + i * kWindow;
      results_[i] = BlendListed<kRank - 1>(plan_.blocks[(first + i) / kLanes], (first + i) % kLanes, places);
    }
  }

  // Moves `places` past the taps that it sums.
  template <int kAxis>
  HWY_INLINE Real BlendListed(const BlockType& block, int64_t lane, const uint16_t*& places) const {
    if constexpr (kTaps == 1) {
      return block.is_tap[lane] != 0 ? products_[*places] : 0;
    } else if constexpr (kAxis < 0) {
      return products_[*places++];
    } else {
      Real sum = 0;
      for (int k = 0; k < kTaps; ++k) {
        const Real weight = block.weight[kAxis][k][lane];
        const Real value = BlendListed<kAxis - 1>(block, lane, places);
        if (IsTap(weight)) sum += weight * value;
      }
      return sum;
    }
  }

  PlanType plan_;
  Products<Real> products_;
  int32_t steps_[kWindow], pixels_[kCorrelationTaps];
  uint16_t places_[kCorrelationTaps];
  Real results_[PlanType::kCapacity];
  const CorrelationJob& job_;
  bool is_scattered_ = IsScattered(job_);
  bool lists_ = job_.channels > kMostUnlistedChannels && !is_scattered_;
  // A point takes too few loads of such short pixels to keep the memory busy.
  bool fetches_ = is_scattered_ && job_.channels * SizeOf(job_.type) <= kCacheLine && InputBytes(job_) > kCachedBytes;
};

template <class Real, int kRank, int kTaps>
void Correlate(const CorrelationJob& job, Host& host) {
  const int64_t per_query = job.out.size[0];
  const int64_t run = per_query < kOnePassPoints ? kOnePassPoints / per_query * per_query : kOnePassPoints;
  const int64_t runs = DivideUp(job.out.pixels, run);
  ParallelRanges(host, job.batch * runs, kTaskElements / run / job.channels, [&](int64_t begin, int64_t end) HWY_ATTR {
    Correlator<Real, kRank, kTaps> correlator(job);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % runs * run;
      correlator.Correlate(item / runs, first, std::min(run, job.out.pixels - first));
    }
  });
}

}  // namespace

void Run(const CorrelationJob& job, Host& host) {
  if (!FitsVectorKernels(job)) return RunScalar(job, host);
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    if (job.type == DataType::kFloat64) return Correlate<double, rank(), taps()>(job, host);
    Correlate<float, rank(), taps()>(job, host);
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
