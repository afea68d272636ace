// DeformableAttention. For one head and a range of queries, it brings each level's points together, plans them as a
// grid, and blends them as channels-last pixels. The epilogue adds each, by its weight, to its query's sum. With one or
// two channels a lane is a point, and each query adds up its own.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/attention/attention.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/apply/epilogue-inl.h"
#include "cpp_ops/cpu/scalar/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Sums some channels of one head for a range of queries. Those are counted through the batch, so that images with few
// share a plan.
template <class T, int kRank, int kTaps>
class HeadSum {
 public:
  HeadSum(const AttentionJob& job, int64_t first_query, int64_t queries)
      : job_(job), first_query_(first_query), queries_(queries) {
    const int64_t stride = job.shared_value ? 0 : job.pixels * job.heads * job.channels;
    for (int64_t q = 0, n = first_query / job.queries; q < queries; ++n) {
      for (const int64_t end = std::min(queries, (n + 1) * job.queries - first_query); q < end; ++q)
        images_[q] = n * stride;
    }
  }

  void Compute(int64_t head, int64_t first_channel) {
    channels_ = std::min(kAttentionChannels, job_.channels - first_channel);
    const bool is_few = std::is_same_v<Real, float> &&
                        channels_ * kLanesPerAttentionChannel <= std::max<int64_t>(kLanes, kLanesPerAttentionChannel) &&
                        ValueElements() <= INT32_MAX;
    pitch_ = is_few ? channels_ : DivideUp(channels_, kLanes) * kLanes;
    std::fill_n(sums_, queries_ * pitch_, Real{0});
    first_point_ = (first_query_ % LocatedQueries() * job_.heads + head) * job_.points;
    int64_t start = head * job_.channels + first_channel;
    for (int64_t level = 0; level < job_.levels; ++level) {
      Sampler sampler = LevelSampler(job_, level);
      const T* pixels = static_cast<const T*>(job_.value) + start;
      points_ = job_.PointsOf(level);
      for (first_ = 0; first_ < queries_ * points_; first_ += count_) {
        count_ = std::min(kAttentionPoints, queries_ * points_ - first_);
        const T* weights = Collect(sampler.source);
        const Tile tile{0, 0, 1, count_, count_};
        plan_.Make(sampler, tile);
        if constexpr (kTaps > 1) {
          if (!is_few) plan_.FindCoverage(tile);
        }
        is_few ? AccumulateByChannel(sampler.in, pixels, weights) : Accumulate(sampler.in, pixels, weights);
      }
      start += sampler.in.pixels * sampler.in.pixel_stride;
      first_point_ += points_;
    }
    T* to = static_cast<T*>(job_.output) + (first_query_ * job_.heads + head) * job_.channels + first_channel;
    const int64_t stride = job_.heads * job_.channels;
    if (stride == channels_ && pitch_ == channels_) return ConvertRow(sums_, queries_ * pitch_, to);
    for (int64_t q = 0; q < queries_; ++q) ConvertRow(sums_ + q * pitch_, channels_, to + q * stride);
  }

 private:
  using Real = RealFor<T>;
  using PlanType = PlanFor<T, kRank, kTaps>;
  static_assert(PlanType::kCapacity >= kAttentionPoints);
  static_assert(kAttentionPoints * kLanes <= kAttentionQueries * kAttentionChannels);

  int64_t ValueElements() const {
    return (job_.shared_value ? 1 : job_.batch) * job_.pixels * job_.heads * job_.channels;
  }
  int64_t LocatedQueries() const { return (job_.shared_locations ? 1 : job_.batch) * job_.queries; }

  // Calls body(query, begin, end, its first point's number) for each query's share of the planned points.
  template <class Body>
  HWY_INLINE void ForEachQuery(const Body& body) const {
    const int64_t count = count_;
    const int64_t points = points_;
    for (int64_t query = first_ / points, point = first_ % points, at = 0; at < count; ++query, point = 0) {
      const int64_t end = std::min(count, at + points - point);
      body(query, at, end, point);
      at = end;
    }
  }

  // Brings the locations and weights of one level's points together, unless they are.
  const T* Collect(Source& source) {
    const auto* weights = static_cast<const T*>(job_.weights) + first_point_;
    const auto point_bytes = static_cast<int64_t>(kRank * SizeOf(job_.location_type));
    const char* locations = static_cast<const char*>(job_.locations) + first_point_ * point_bytes;
    const int64_t pitch = job_.heads * job_.points;
    if (pitch == points_) {
      source.data = locations + first_ * point_bytes;
      source.elements = (LocatedQueries() * pitch - first_point_ - first_) * kRank;
      return weights + first_;
    }
    VisitFloating(job_.location_type, [&](auto zero) HWY_ATTR {
      constexpr size_t kBytes = kRank * sizeof(zero);
      ForEachQuery([&](int64_t query, int64_t begin, int64_t end, int64_t point) ORTOPS_INLINE_LAMBDA {
        HWY_UNROLL(1)
        for (int64_t i = begin, from = query * pitch + point; i < end; ++i, ++from) {
          std::memcpy(reinterpret_cast<char*>(locations_) + i * kBytes, locations + from * kBytes, kBytes);
          weights_[i] = weights[from];
        }
      });
    });
    source.data = locations_;
    // Whole blocks are planned where they lie.
    const int64_t padded = DivideUp(count_, kLanes) * kLanes;
    std::memset(reinterpret_cast<char*>(locations_) + count_ * point_bytes, 0, (padded - count_) * point_bytes);
    source.elements = padded * kRank;
    return weights_;
  }

  HWY_NOINLINE void Accumulate(const Layout& level, const T* pixels, const T* weights) {
    const WindowSteps<kRank, kTaps> window(level, level.pixel_stride);
    const T* last = static_cast<const T*>(job_.value) + ValueElements();
    ForEachQuery([&](int64_t query, uint64_t begin, uint64_t end, int64_t /*point*/) ORTOPS_INLINE_LAMBDA {
      for (uint64_t i = begin; i < end; ++i) {
        const auto& block = plan_.blocks[i / kLanes];
        const bool masked = kTaps > 1 && plan_.coverage[i / kLanes] != kInside;
        const T* first = pixels + images_[query] + block.offset[i % kLanes] * level.pixel_stride;
        const AddWeighted<Real> epilogue{hn::Set(Tag<Real>(), Widen(weights[i])), sums_ + query * pitch_};
        BlendChannels(window, block, i % kLanes, masked, first, last, channels_, epilogue);
      }
    });
  }

  HWY_NOINLINE void AccumulateByChannel(const Layout& level, const T* pixels, const T* weights) {
    if constexpr (std::is_same_v<Real, float>) {
      const WindowSteps<kRank, kTaps> window(level, level.pixel_stride);
      const Tag<int32_t> ints;
      const bool is_one_image = images_[0] == images_[queries_ - 1];
      const auto image = hn::Set(ints, static_cast<int32_t>(is_one_image ? images_[0] : 0));
      const auto stride = hn::Set(ints, static_cast<int32_t>(level.pixel_stride));
      for (int64_t b = 0; b * kLanes < count_; ++b) {
        hn::Store(hn::MulAdd(hn::Load(ints, plan_.blocks[b].offset), stride, image), ints, plan_.blocks[b].offset);
      }
      if (!is_one_image) {
        ForEachQuery([&](int64_t query, uint64_t begin, uint64_t end, int64_t /*point*/) ORTOPS_INLINE_LAMBDA {
          for (uint64_t i = begin; i < end; ++i)
            plan_.blocks[i / kLanes].offset[i % kLanes] += static_cast<int32_t>(images_[query]);
        });
      }
      const bool has_rows = level.pixel_stride == 1 && !window.narrow;
      for (int64_t c = 0; c < channels_; ++c) {
        HWY_ALIGN float terms[kAttentionPoints];
        for (int64_t i = 0; i < count_; i += kLanes) {
          const auto& block = plan_.blocks[i / kLanes];
          const Vec<float> values =
              has_rows
                  ? SampleBlock<true>(AcrossPoints<T, kRank, kTaps>{window, pixels, block.offset, 0}, block)
                  : SampleBlock<true>(AcrossPoints<T, kRank, kTaps, true>{window, pixels + c, block.offset, 0}, block);
          hn::Store(hn::Mul(values, LoadWide(weights + i, count_ - i)), Tag<float>(), terms + i);
        }
        ForEachQuery([&](int64_t query, int64_t begin, int64_t end, int64_t /*point*/) ORTOPS_INLINE_LAMBDA {
          float sum = sums_[query * pitch_ + c];
          for (int64_t i = begin; i < end; ++i) sum += terms[i];
          sums_[query * pitch_ + c] = sum;
        });
      }
    }
  }

  PlanType plan_;
  HWY_ALIGN Real sums_[kAttentionQueries * kAttentionChannels];
  double locations_[kAttentionPoints * kRank];  // room for any type
  T weights_[kAttentionPoints];
  const AttentionJob& job_;
  int64_t images_[kAttentionPoints];  // where each query's starts
  int64_t first_query_, queries_;
  int64_t channels_ = 0, pitch_ = 0;      // of `sums_`
  int64_t points_ = 0, first_point_ = 0;  // each query's in this level, and the number of the first query's first
  int64_t first_ = 0, count_ = 0;         // the points that are planned, among all the queries'
};

template <class T, int kRank, int kTaps>
void Attend(const AttentionJob& job, Host& host) {
  const int64_t size = std::max(kAttentionQueries, kAttentionPoints / job.channels);  // of a group
  // A group's locations follow one another.
  const int64_t run = job.shared_locations ? job.queries : job.batch * job.queries;
  const int64_t groups = DivideUp(run, size);
  const int64_t work = std::min(size, run) * job.points * job.channels;
  ParallelEach(host, job.batch * job.queries / run * groups * job.heads, kTaskElements / work,
               [&](int64_t item) HWY_ATTR {
                 const int64_t group = item / job.heads;
                 const int64_t first = group % groups * size;
                 HeadSum<T, kRank, kTaps> sum(job, group / groups * run + first, std::min(size, run - first));
                 for (int64_t c = 0; c < job.channels; c += kAttentionChannels) sum.Compute(item % job.heads, c);
               });
}

}  // namespace

void Run(const AttentionJob& job, Host& host) {
  for (int64_t level = 0; level < job.levels; ++level) {
    if (!FitsVectorKernels(LevelSampler(job, level).in)) return RunScalar(job, host);
  }
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    VisitFloating(job.type,
                  [&](auto zero) { Attend<decltype(zero), decltype(rank)::value, decltype(taps)::value>(job, host); });
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
