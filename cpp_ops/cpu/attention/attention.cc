// DeformableAttention. For one head and a range of queries, it brings each level's points together, plans them as a
// grid, and blends them as channels-last pixels. The epilogue adds each, by its weight, to its query's sum.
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

// Sums some channels of one head for a range of queries.
template <class T, int kRank, int kTaps>
class HeadSum {
 public:
  HeadSum(const AttentionJob& job, int64_t n, int64_t first_query)
      : job_(job), n_(n), first_query_(first_query), queries_(std::min(kAttentionQueries, job.queries - first_query)) {}

  void Compute(int64_t head, int64_t first_channel) {
    channels_ = std::min(kAttentionChannels, job_.channels - first_channel);
    const auto row_in = [&](int64_t n) { return (n * job_.queries + first_query_) * job_.heads + head; };
    first_point_ = row_in(job_.shared_locations ? 0 : n_) * job_.points;
    for (int64_t q = 0; q < queries_; ++q) std::fill_n(sums_[q], DivideUp(channels_, kLanes) * kLanes, Real{0});
    int64_t start = ((job_.shared_value ? 0 : n_) * job_.pixels * job_.heads + head) * job_.channels + first_channel;
    for (int64_t level = 0; level < job_.levels; ++level) {
      Sampler sampler = LevelSampler(job_, level);
      sampler.source.data = locations_;
      const int64_t points = job_.PointsOf(level);
      for (int64_t first = 0; first < queries_ * points; first += kAttentionPoints) {
        const int64_t count = std::min(kAttentionPoints, queries_ * points - first);
        Collect(points, first, count);
        sampler.source.elements = count * kRank;
        const Tile tile{0, 0, 1, count, count};
        plan_.Make(sampler, tile);
        const T* pixels = static_cast<const T*>(job_.value) + start;
        if constexpr (kTaps == 2 && std::is_same_v<T, float> && kLanes >= kLanesPerAttentionChannel) {
          if (channels_ * kLanesPerAttentionChannel <= kLanes &&
              sampler.in.pixels <= INT32_MAX / sampler.in.pixel_stride) {
            AccumulateByChannel(sampler.in, pixels, count);
            continue;
          }
        }
        if constexpr (kTaps > 1) plan_.FindCoverage(tile);
        Accumulate(sampler.in, pixels, count);
      }
      start += sampler.in.pixels * sampler.in.pixel_stride;
      first_point_ += points;
    }
    for (int64_t q = 0; q < queries_; ++q) {
      T* to = static_cast<T*>(job_.output) + (row_in(n_) + q * job_.heads) * job_.channels + first_channel;
      ConvertRow(sums_[q], channels_, to);
    }
  }

 private:
  using Real = RealFor<T>;
  using PlanType = PlanFor<T, kRank, kTaps>;
  static_assert(PlanType::kCapacity >= kAttentionPoints);

  // Brings the scattered locations and weights of one level's points together.
  void Collect(int64_t points, int64_t first, int64_t count) {
    const size_t point_bytes = kRank * SizeOf(job_.location_type);
    int64_t query = first / points;
    for (int64_t at = 0, point = first % points; at < count; ++query, point = 0) {
      const int64_t length = std::min(count - at, points - point);
      const int64_t from = first_point_ + query * job_.heads * job_.points + point;
      std::memcpy(reinterpret_cast<char*>(locations_) + at * point_bytes,
                  static_cast<const char*>(job_.locations) + from * point_bytes, length * point_bytes);
      for (int64_t i = 0; i < length; ++i, ++at) {
        weights_[at] = Widen(static_cast<const T*>(job_.weights)[from + i]);
        sum_of_[at] = sums_[query];
      }
    }
  }

  HWY_NOINLINE void Accumulate(const Layout& level, const T* pixels, int64_t count) {
    const WindowSteps<kRank, kTaps> window(level, level.pixel_stride);
    const T* end =
        static_cast<const T*>(job_.value) + (job_.shared_value ? 1 : job_.batch) * job_.pixels * level.pixel_stride;
    for (int64_t point = 0; point < count; ++point) {
      const auto& block = plan_.blocks[point / kLanes];
      const bool masked = kTaps > 1 && plan_.coverage[point / kLanes] != kInside;
      const T* first = pixels + block.offset[point % kLanes] * level.pixel_stride;
      const AddWeighted<Real> epilogue{hn::Set(Tag<Real>(), weights_[point]), sum_of_[point]};
      BlendChannels(window, block, point % kLanes, masked, first, end, channels_, epilogue);
    }
  }

  // For so few channels that a lane is better a point.
  HWY_NOINLINE void AccumulateByChannel(const Layout& level, const T* pixels, int64_t count) {
    const WindowSteps<kRank, kTaps> window(level, level.pixel_stride);
    const Tag<int32_t> ints;
    for (int64_t first = 0; first < count; first += kLanes) {
      auto& block = plan_.blocks[first / kLanes];
      const auto stride = hn::Set(ints, static_cast<int32_t>(level.pixel_stride));
      hn::Store(hn::Mul(hn::Load(ints, block.offset), stride), ints, block.offset);
      const int64_t points = std::min(kLanes, count - first);
      for (int64_t c = 0; c < channels_; ++c) {
        const auto values =
            Blend<true>(AcrossPoints<T, kRank, kTaps, true>{window, pixels + c, block.offset, 0}, block);
        HWY_ALIGN Real terms[kLanes];
        hn::Store(hn::Mul(values, LoadWide(weights_ + first, points)), Tag<Real>(), terms);
        for (int64_t i = 0; i < points; ++i) sum_of_[first + i][c] += terms[i];
      }
    }
  }

  PlanType plan_;
  HWY_ALIGN Real sums_[kAttentionQueries][kAttentionChannels];
  double locations_[kAttentionPoints * kRank];  // room for any type
  Real weights_[kAttentionPoints];
  Real* sum_of_[kAttentionPoints];
  const AttentionJob& job_;
  int64_t n_, first_query_, queries_;
  int64_t channels_ = 0, first_point_ = 0;  // the first query's, in this level
};

template <class T, int kRank, int kTaps>
void Attend(const AttentionJob& job, Host& host) {
  const int64_t groups = DivideUp(job.queries, kAttentionQueries);
  const int64_t work = std::min(kAttentionQueries, job.queries) * job.points * job.channels;
  ParallelEach(host, job.batch * groups * job.heads, kTaskElements / work, [&](int64_t item) HWY_ATTR {
    const int64_t group = item / job.heads;
    HeadSum<T, kRank, kTaps> sum(job, group / groups, group % groups * kAttentionQueries);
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
