// DeformableAttention.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/attention.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/blend-inl.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/pointwise.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kQueries = 64;   // summed at one time
constexpr int64_t kChannels = 64;  // of each of them
constexpr int64_t kPoints = 64;    // planned at one time; every plan holds at least this many

// Sums some channels of one head for a range of queries.
template <class T, int kRank, int kTaps>
class HeadSum {
 public:
  HeadSum(const AttentionJob& job, int64_t n, int64_t first_query, int64_t queries)
      : job_(job), n_(n), first_query_(first_query), queries_(queries) {}

  void Compute(int64_t head, int64_t first_channel) {
    channels_ = std::min(kChannels, job_.channels - first_channel);
    first_row_ = (n_ * job_.queries + first_query_) * job_.heads + head;
    for (int64_t q = 0; q < queries_; ++q) std::fill_n(sums_[q], DivideUp(channels_, kLanes) * kLanes, Real{0});
    int64_t start = (n_ * job_.pixels * job_.heads + head) * job_.channels + first_channel;
    for (int64_t level = 0; level < job_.levels; ++level) {
      Sampler sampler = LevelSampler(job_, level);
      sampler.source.data = locations_;
      for (int64_t first = 0; first < queries_ * job_.points; first += kPoints) {
        const int64_t count = std::min(kPoints, queries_ * job_.points - first);
        Collect(level, first, count);
        sampler.source.elements = count * kRank;
        const Tile tile{0, 0, 1, count, count};
        plan_.Make(sampler, tile);
        if constexpr (kTaps > 1) plan_.FindCoverage(tile);
        Accumulate(sampler.in, static_cast<const T*>(job_.value) + start, count);
      }
      start += sampler.in.pixels * sampler.in.pixel_stride;
    }
    for (int64_t q = 0; q < queries_; ++q) {
      T* to = static_cast<T*>(job_.output) + (first_row_ + q * job_.heads) * job_.channels + first_channel;
      ConvertRow(sums_[q], channels_, to);
    }
  }

 private:
  using Real = RealFor<T>;
  using PlanType = PlanFor<T, kRank, kTaps>;
  static_assert(PlanType::kCapacity >= kPoints);

  // Brings the scattered locations and weights of one level's points together.
  void Collect(int64_t level, int64_t first, int64_t count) {
    const size_t point_bytes = kRank * SizeOf(job_.location_type);
    int64_t query = first / job_.points;
    for (int64_t at = 0, point = first % job_.points; at < count; ++query, point = 0) {
      const int64_t length = std::min(count - at, job_.points - point);
      const int64_t from = ((first_row_ + query * job_.heads) * job_.levels + level) * job_.points + point;
      std::memcpy(reinterpret_cast<char*>(locations_) + at * point_bytes,
                  static_cast<const char*>(job_.locations) + from * point_bytes, length * point_bytes);
      for (int64_t i = 0; i < length; ++i, ++at) {
        weights_[at] = Widen(static_cast<const T*>(job_.weights)[from + i]);
        sum_of_[at] = sums_[query];
      }
    }
  }

  HWY_NOINLINE void Accumulate(const Layout& level, const T* pixels, int64_t count) {
    const Tag<Real> d;
    const WindowSteps<kRank, kTaps> window(level);
    const T* end = static_cast<const T*>(job_.value) + job_.batch * job_.pixels * level.pixel_stride;
    for (int64_t point = 0; point < count; ++point) {
      const auto& block = plan_.blocks[point / kLanes];
      const int32_t offset = block.offset[point % kLanes];
      const Vec<Real> weight = hn::Set(d, weights_[point]);
      Real* HWY_RESTRICT sum = sum_of_[point];
      const auto add = [&](int64_t c, Vec<Real> value) ORTOPS_INLINE_LAMBDA {
        hn::Store(hn::MulAdd(weight, value, hn::Load(d, sum + c)), d, sum + c);
      };
      if constexpr (kTaps == 1) {
        for (int64_t c = 0; c < channels_; c += kLanesOf<Real>) {
          add(c, block.is_tap[point % kLanes] == 0 ? hn::Zero(d)
                                                   : LoadWide(pixels + offset * level.pixel_stride + c, channels_ - c));
        }
      } else {
        BlendChannels(window, block, point % kLanes, plan_.coverage[point / kLanes] != kInside,
                      pixels + offset * level.pixel_stride, end, channels_, add);
      }
    }
  }

  PlanType plan_;
  HWY_ALIGN Real sums_[kQueries][kChannels];
  double locations_[kPoints * kRank];  // room for any type
  Real weights_[kPoints];
  Real* sum_of_[kPoints];
  const AttentionJob& job_;
  int64_t n_, first_query_, queries_;
  int64_t channels_ = 0, first_row_ = 0;
};

template <class T, int kRank, int kTaps>
void Attend(const AttentionJob& job, Host& host) {
  const int64_t groups = DivideUp(job.queries, kQueries);
  const int64_t work = std::min(kQueries, job.queries) * job.levels * job.points * job.channels;
  ParallelRanges(host, job.batch * groups * job.heads, kTaskElements / work, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t group = item / job.heads;
      const int64_t first_query = group % groups * kQueries;
      HeadSum<T, kRank, kTaps> sum(job, group / groups, first_query, std::min(kQueries, job.queries - first_query));
      for (int64_t c = 0; c < job.channels; c += kChannels) sum.Compute(item % job.heads, c);
    }
  });
}

}  // namespace

void Run(const AttentionJob& job, Host& host) {
  for (int64_t level = 0; level < job.levels; ++level) {
    if (!FitsVectorKernels(LevelSampler(job, level).in)) return RunPointwise(job, host);
  }
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    VisitFloating(job.type,
                  [&](auto zero) { Attend<decltype(zero), decltype(rank)::value, decltype(taps)::value>(job, host); });
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
