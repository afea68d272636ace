// LocalCorrelation. Channels-last pixels are multiplied with the features first, which leaves one number for each pixel
// that a query taps. Neighbouring points share most of their pixels, so a query lists its pixels once and applies the
// plan to their products. Where listing costs more than it saves, each point multiplies its own window. A planar image
// is either copied into that layout, or sampled where it lies with a lane for each point.
//
// None of these masks the pixels that are no taps. A result that is not finite is computed again by the definition.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/correlation/correlation.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/correlation/products-inl.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/scalar/scalar.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// The items of the batch that one pass takes. The job's image starts with that of the first.
struct Part {
  int64_t first_image, images;
  void* sums = nullptr;  // of one image's points, if its channels take several passes
  bool is_first = true, is_last = true;
};

template <class Real, int kRank, int kTaps>
class Correlator {
 public:
  Correlator(const CorrelationJob& job, const Part& part) : job_(job), part_(part) {
    for (int tap = 0; tap < kWindow; ++tap) {
      int64_t step = 0;
      for (int axis = 0, rest = tap; axis < kRank; ++axis, rest /= kTaps) step += window_.Step(axis, rest % kTaps);
      steps_[tap] = static_cast<int32_t>(step);
    }
  }

  // Takes up to kOnePassPoints points of image `n`, which are whole queries if those have fewer.
  void Correlate(int64_t n, int64_t first, int64_t count) {
    n_ = n;
    end_turned_ = 0;
    for (first_ = first; first_ < first + count; first_ += count_) {
      count_ = std::min(PlanType::kCapacity, first + count - first_);
      plan_.Make(job_, {n, first_, 1, count_, count_});
      VisitType([&](auto zero) HWY_ATTR { Apply<decltype(zero)>(); });
    }
  }

 private:
  using PlanType = PlanFor<Real, kRank, kTaps>;
  using BlockType = typename PlanType::BlockType;
  static constexpr int kWindow = WindowPixels(kRank, kTaps);
  static constexpr int64_t kStep = kLanesOf<Real>;

  template <class Visitor>
  HWY_INLINE void VisitType(const Visitor& visit) const {
    VisitFloating(job_.type, [&](auto zero) HWY_ATTR {
      if constexpr (std::is_same_v<RealFor<decltype(zero)>, Real>) visit(zero);
    });
  }

  template <class T>
  void Apply() {
    const T* image = static_cast<const T*>(job_.image) + job_.in.At(n_ - part_.first_image, 0);
    if (job_.channels_last && (job_.queries.channel_stride == 1 || CanTurnFeatures(job_))) {
      lists_ ? ApplyListed(image) : ApplyByPoint(image);
    } else if (!ApplyToPlanes(image)) {
      std::fill_n(results_, count_, std::numeric_limits<Real>::quiet_NaN());
    }
    for (int64_t first = 0; first < count_; first += kStep) {
      if (hn::AllTrue(Tag<Real>(), hn::IsFinite(LoadWide(results_ + first, count_ - first)))) continue;
      for (int64_t i = first; i < std::min(first + kStep, count_); ++i) {
        if (!std::isfinite(results_[i])) results_[i] = ByDefinition(image, i);
      }
    }
    for (int64_t i = 0; !part_.is_first && i < count_; ++i) results_[i] += static_cast<Real*>(part_.sums)[first_ + i];
    if (!part_.is_last) return ConvertRow(results_, count_, static_cast<Real*>(part_.sums) + first_);
    ConvertRow(results_, count_, static_cast<T*>(job_.output) + n_ * job_.out.pixels + first_);
  }

  template <class T>
  HWY_INLINE const T* Features(int64_t query) const {
    return static_cast<const T*>(job_.features) + job_.queries.At(n_, 0, query);
  }

  // With its channels side by side. Queries are asked for in rising order.
  template <class T>
  HWY_INLINE const T* FeatureVector(int64_t query) {
    if (job_.queries.channel_stride == 1) return Features<T>(query);
    T* turned = reinterpret_cast<T*>(turned_);
    if (query >= end_turned_) {
      const int64_t room = kTurnedFeatureBytes / (job_.channels * int64_t{sizeof(T)});
      first_turned_ = query;
      end_turned_ = std::min(query + (room < kLanes ? room : room / kLanes * kLanes), LastQuery() + 1);
      TurnPlanes(Features<T>(query), job_.channels, job_.queries.pixels, end_turned_ - query, turned);
    }
    return turned + (query - first_turned_) * job_.channels;
  }

  HWY_INLINE int64_t LastQuery() const { return (first_ + count_ - 1) / per_query_; }
  HWY_INLINE int32_t OffsetOf(uint64_t i) const { return plan_.blocks[i / kLanes].offset[i % kLanes]; }

  template <class T>
  HWY_NOINLINE void ApplyByPoint(const T* image) {
    const int64_t channels = job_.channels;
    int64_t query = first_ / per_query_;
    const T* features = FeatureVector<T>(query);
    for (int64_t i = 0, left = per_query_ - first_ % per_query_; i < count_; ++i, --left) {
      if (left == 0) features = FeatureVector<T>(++query), left = per_query_;
      for (int tap = 0; fetches_ && i + kCorrelationLead < count_ && tap < kWindow; tap += kTaps) {
        const T* row = image + (int64_t{OffsetOf(i + kCorrelationLead)} + steps_[tap]) * channels;
        Prefetch(row, 0);
        Prefetch(row, kCacheLine);
      }
      const BlockType& block = plan_.blocks[i / kLanes];
      AcrossProducts<Real, kRank, kTaps> view;
      view.lane = i % kLanes;
      view.Multiply(image + OffsetOf(i) * channels, steps_, features, channels);
      if constexpr (kTaps == 1) {
        results_[i] = Real{0} + Weight(block, view.lane, 0, 0) * hn::ReduceSum(Tag<Real>(), view.products[0]);
      } else {
        results_[i] = hn::ReduceSum(Tag<Real>(), Blend<false>(view, block));
      }
    }
  }

  template <class T>
  HWY_INLINE void ApplyListed(const T* image) {
    for (int64_t first = 0, count = 0; first < count_; first += count) {
      const int64_t at = first_ + first;
      count = std::min({count_ - first, per_query_ - at % per_query_, kCorrelationTaps / kWindow});
      List(first, count);
      products_.Multiply(image, FeatureVector<T>(at / per_query_), job_.channels);
      BlendListed(first, count);
    }
  }

  HWY_NOINLINE void List(int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const int32_t offset = OffsetOf(first + i);
      for (int tap = 0; tap < kWindow; ++tap) pixels_[i * kWindow + tap] = offset + steps_[tap];
    }
    products_.Clear();
    products_.Add(pixels_, count * kWindow, places_);
  }

  HWY_NOINLINE void BlendListed(int64_t first, int64_t count) {
    const uint16_t* places = places_;
    for (int64_t i = first; i < first + count; ++i) {
      results_[i] = BlendListed<kRank - 1>(plan_.blocks[i / kLanes], i % kLanes, places);
    }
  }

  // Moves `places` past the taps that it sums.
  template <int kAxis>
  HWY_INLINE Real BlendListed(const BlockType& block, int64_t lane, const uint16_t*& places) const {
    if constexpr (kAxis < 0) {
      return products_[*places++];
    } else {
      Real sum = 0;
      for (int k = 0; k < kTaps; ++k)
        sum += Weight(block, lane, kAxis, k) * BlendListed<kAxis - 1>(block, lane, places);
      return sum;
    }
  }

  // Returns false where no vector kernel pays.
  template <class T>
  HWY_NOINLINE bool ApplyToPlanes(const T* plane) {
    const int64_t stride = job_.queries.pixel_stride;
    if (job_.channels_last || window_.narrow || count_ * kLanesPerCorrelatedPoint < kStep ||
        stride > INT32_MAX / kOnePassPoints) {
      return false;
    }
    const Tag<Real> d;
    const int64_t first_query = first_ / per_query_;
    const int64_t queries = LastQuery() + 1 - first_query;
    int32_t* query_at = pixels_;  // of each point's features, from the first's
    FindQueries(static_cast<int32_t>(stride), query_at);
    const auto window = window_;  // a copy that no store can alias
    const T* features = Features<T>(first_query);
    const int64_t to_next[] = {job_.in.channel_stride, job_.in.channel_stride + window.last};
    std::fill_n(results_, DivideUp(count_, kLanes) * kLanes, Real{0});
    for (int64_t c = 0; c < job_.channels; ++c) {
      for (int64_t i = 0; i < count_; i += kStep) {
        const BlockType& block = plan_.blocks[i / kLanes];
        const int64_t lane = kStep == kLanes ? 0 : i % kLanes;
        for (int64_t k = 0; k < kStep / 4; ++k) {
          Prefetch(plane + block.offset[lane + 4 * k + k % 2 * 3], to_next[k % 2] * int64_t{sizeof(T)});
        }
        const auto samples =
            SampleBlock<false>(AcrossPoints<T, kRank, kTaps>{window, plane, block.offset, lane}, block);
        const auto feature = FeatureLanes(features, stride == 1 ? queries : 0, query_at + i);
        hn::StoreU(hn::MulAdd(samples, feature, hn::LoadU(d, results_ + i)), d, results_ + i);
      }
      plane += job_.in.channel_stride;
      features += job_.queries.channel_stride;
    }
    return true;
  }

  // Lane i is features[at[i]]. `adjacent` is their number if they lie side by side, and else 0.
  template <class T>
  static HWY_INLINE Vec<Real> FeatureLanes(const T* features, int64_t adjacent, const int32_t* at) {
    if constexpr (const Tag<int32_t> ints; std::is_same_v<Real, float>) {
      if (adjacent > 0) {
        const auto lanes = hn::IndicesFromVec(Tag<float>(), hn::Sub(hn::LoadU(ints, at), hn::Set(ints, *at)));
        return hn::TableLookupLanes(LoadWide(features + *at, adjacent - *at), lanes);
      }
    }
    Vec<Real> gathered;
    GatherRuns<1>(features, at, &gathered);
    return gathered;
  }

  // The lanes past the last point repeat its query.
  HWY_INLINE void FindQueries(int32_t stride, int32_t* query_at) const {
    const Tag<float> d;
    const Tag<int32_t> ints;
    // A longer query ends at most once among these points, and shorter ones keep the division exact.
    const int64_t length = std::min(per_query_, kOnePassPoints);
    const int64_t done = length - std::min(per_query_ - first_ % per_query_, length);
    const auto last = hn::Set(d, static_cast<float>(done + count_ - 1));
    for (int64_t i = 0; i < count_; i += kLanes) {
      const auto point = hn::Min(hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<float>(done + i))), last);
      const auto query = hn::ConvertInRangeTo(ints, hn::Div(point, hn::Set(d, static_cast<float>(length))));
      hn::StoreU(hn::Mul(query, hn::Set(ints, stride)), ints, query_at + i);
    }
  }

  static HWY_INLINE Real Weight(const BlockType& block, int64_t lane, int axis, int k) {
    if constexpr (kTaps == 1) {
      return block.is_tap[lane] != 0 ? Real{1} : Real{-0.0};
    } else {
      return block.weight[axis][k][lane];
    }
  }

  template <class T>
  HWY_NOINLINE Real ByDefinition(const T* image, int64_t i) const {
    int64_t taps[kWindow];
    Real weights[kWindow];
    int count = 0;
    for (int tap = 0; tap < kWindow; ++tap) {
      bool is_tap = true;
      weights[count] = 1;
      for (int axis = 0, rest = tap; axis < kRank; ++axis, rest /= kTaps) {
        const Real weight = Weight(plan_.blocks[i / kLanes], i % kLanes, axis, rest % kTaps);
        is_tap = is_tap && IsTap(weight);
        weights[count] *= weight;
      }
      taps[count] = (int64_t{OffsetOf(i)} + steps_[tap]) * job_.in.pixel_stride;
      count += is_tap ? 1 : 0;
    }
    const T* features = Features<T>((first_ + i) / per_query_);
    const auto sum_of = [&](int used) ORTOPS_INLINE_LAMBDA {
      Real sum = 0;
      for (int64_t c = 0; c < job_.channels; ++c) {
        Real sample = 0;
        for (int k = 0; k < used; ++k) sample += weights[k] * Widen(image[c * job_.in.channel_stride + taps[k]]);
        sum += sample * Widen(features[c * job_.queries.channel_stride]);
      }
      return sum;
    };
    if (count == 0 && !job_.multiply_padding) return 0;
    return kWindow <= 4 && count == kWindow ? sum_of(kWindow) : sum_of(count);
  }

  PlanType plan_;
  Products<Real> products_;
  int32_t steps_[kWindow], pixels_[kCorrelationTaps];
  static_assert(kCorrelationTaps >= kOnePassPoints);
  uint16_t places_[kCorrelationTaps];
  Real results_[PlanType::kCapacity];
  alignas(kCacheLine) char turned_[kTurnedFeatureBytes];
  const CorrelationJob& job_;
  const WindowSteps<kRank, kTaps> window_{job_.in, 1};
  const Part& part_;
  const int64_t per_query_ = job_.out.size[0];
  int64_t n_ = 0, first_ = 0, count_ = 0;      // the points that are planned
  int64_t first_turned_ = 0, end_turned_ = 0;  // queries
  bool is_scattered_ = job_.channels_last && IsScattered(job_);
  bool lists_ = per_query_ != 1 && job_.channels > kMostUnlistedChannels && !is_scattered_;
  // A point takes too few loads of such short pixels to keep the memory busy.
  bool fetches_ = is_scattered_ && job_.channels * SizeOf(job_.type) <= kCacheLine && InputBytes(job_) > kCachedBytes;
};

template <class Real, int kRank, int kTaps>
void Correlate(const CorrelationJob& job, const Part& part, Host& host) {
  const int64_t per_query = job.out.size[0];
  const int64_t most = job.channels_last ? kOnePassPoints
                                         : std::clamp(kTaskElements / job.channels / kLanes * kLanes,
                                                      kFewestCorrelatedPoints, kOnePassPoints);
  const int64_t run =
      std::min(job.channels_last && per_query < most ? most / per_query * per_query : most, job.out.pixels);
  const int64_t runs = DivideUp(job.out.pixels, run);
  const int64_t grain = (job.channels_last ? kTaskElements : kGatheredTaskElements) / run / job.channels;
  ParallelRanges(host, part.images * runs, grain, [&](int64_t begin, int64_t end) HWY_ATTR {
    Correlator<Real, kRank, kTaps> correlator(job, part);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % runs * run;
      correlator.Correlate(part.first_image + item / runs, first, std::min(run, job.out.pixels - first));
    }
  });
}

void RunPart(const CorrelationJob& job, const Part& part, Host& host) {
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    if (job.type == DataType::kFloat64) return Correlate<double, rank(), taps()>(job, part, host);
    Correlate<float, rank(), taps()>(job, part, host);
  });
}

// Where points meet the same cache lines again, all read a few planes before the next ones displace those.
void RunInPlace(const CorrelationJob& job, Host& host) {
  const auto size = static_cast<int64_t>(SizeOf(job.type));
  const int64_t fitting = kWarmPackBytes / (job.in.pixels * size);
  const bool rereads =
      !job.channels_last && fitting < job.channels && job.in.pixels <= kRereadPixelsPerPoint * job.out.pixels;
  const int64_t group = rereads ? std::max(fitting, IsScattered(job) ? 1 : kStreamedPlanes) : job.channels;
  if (group >= job.channels) return RunPart(job, {0, job.batch}, host);
  void* sums = host.Scratch(job.out.pixels * std::max<size_t>(size, sizeof(float)));
  CorrelationJob planes = job;
  for (int64_t n = 0; n < job.batch; ++n) {
    for (int64_t c = 0; c < job.channels; c += group) {
      planes.channels = std::min(group, job.channels - c);
      planes.image = static_cast<const char*>(job.image) + job.in.At(n, c) * size;
      planes.features = static_cast<const char*>(job.features) + job.queries.At(0, c) * size;
      RunPart(planes, {n, 1, sums, c == 0, c + group >= job.channels}, host);
    }
  }
}

template <class T>
void TurnImages(const CorrelationJob& job, int64_t first_image, int64_t images, T* copy, Host& host) {
  const int64_t run = std::min(job.in.pixels, kTurnedPixels);
  const int64_t runs = DivideUp(job.in.pixels, run);
  ParallelEach(host, images * runs, kSampleTaskElements / run / job.channels, [&](int64_t item) HWY_ATTR {
    const int64_t n = item / runs;
    const int64_t first = item % runs * run;
    TurnPlanes(static_cast<const T*>(job.image) + job.in.At(first_image + n, 0, first), job.channels, job.in.pixels,
               std::min(run, job.in.pixels - first), copy + (n * job.in.pixels + first) * job.channels);
  });
}

}  // namespace

void RunWith(Strategy strategy, const CorrelationJob& job, Host& host) {
  if (strategy == Strategy::kScalar) return RunScalar(job, host);
  if (strategy != Strategy::kPacked) return RunInPlace(job, host);
  const int64_t bytes = job.in.pixels * job.channels * static_cast<int64_t>(SizeOf(job.type));
  const int64_t held = SharesImage(job) ? 1 : std::clamp<int64_t>(kWarmPackBytes / bytes, 1, job.batch);
  const int64_t served = SharesImage(job) ? job.batch : held;
  void* copy = host.Scratch(held * bytes);
  CorrelationJob packed = job;
  packed.image = copy;
  packed.channels_last = true;
  packed.in.pixel_stride = job.channels;
  packed.in.channel_stride = 1;
  for (int64_t first = 0; first < job.batch; first += served) {
    VisitFloating(job.type, [&](auto zero) {
      TurnImages(job, first, std::min(held, job.batch - first), static_cast<decltype(zero)*>(copy), host);
    });
    RunPart(packed, {first, std::min(served, job.batch - first)}, host);
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
