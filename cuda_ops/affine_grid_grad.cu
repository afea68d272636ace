// AffineGridGrad, as a tree of sums in a fixed order with one launch per level. Each level holds
// [batch, theta's entries, parts]; the last has one part and is dtheta.
#include <cmath>
#include <type_traits>

#include "cuda_ops/divisor.h"
#include "cuda_ops/kernels.h"
#include "cuda_ops/maps.h"
#include "cuda_ops/memory.h"

namespace ortops::cuda {
namespace {

constexpr int kTermsPerThread = 32;

struct Level {
  void* data;
  DataType type;
  int64_t parts;
};

// Part p sums the points p, p + parts, and so on, which keeps a warp's loads together.
template <class T, int kRank, class IndexType>
struct LeafBody {
  using Index = IndexType;
  using Real = RealFor<T>;
  using Base = RoundedBaseMap<Real>;
  static constexpr int kEntries = kRank * (kRank + 1);

  const T* grid_grad;
  Level to;
  Index points;
  Divisor<Index> parts, width, height;
  Base bases[kMaxRank];

  static void Run(const AffineGridGradJob& job, int64_t points, const Level& to, Host& host) {
    const LeafBody body{static_cast<const T*>(job.grid_grad),
                        to,
                        static_cast<Index>(points),
                        Divisor<Index>(to.parts),
                        Divisor<Index>(job.size[0]),
                        Divisor<Index>(job.size[1]),
                        {Base(job.base[0]), Base(job.base[1]), Base(job.base[2])}};
    Launch(body, job.batch * to.parts, 1, host);
  }

  ORTOPS_DEVICE void operator()(Index n, Index /*group*/) const {
    const Index part = parts.Peel(n);
    Real sums[kEntries] = {};
    for (Index point = part; point < points; point += parts.Value()) {
      Index rest = point;
      Real factors[kRank + 1];
      factors[0] = bases[0].Apply(width.Peel(rest));
      if constexpr (kRank == 3) factors[1] = bases[1].Apply(height.Peel(rest));
      factors[kRank - 1] = bases[kRank - 1].Apply(rest);
      factors[kRank] = 1;
      const T* upstream = grid_grad + (n * points + point) * kRank;
      ORTOPS_UNROLL
      for (int i = 0; i < kEntries; ++i) {
        sums[i] = std::fma(Widen(Load(upstream + i / (kRank + 1))), factors[i % (kRank + 1)], sums[i]);
      }
    }
    ORTOPS_UNROLL
    for (int i = 0; i < kEntries; ++i)
      WriteFloating(to.data, to.type, (int64_t{n} * kEntries + i) * to.parts + part, sums[i]);
  }
};

template <class Real>
struct BranchBody {
  using Index = int64_t;

  Level from, to;
  Divisor<Index> parts;

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    Index entry = item;
    const Index part = parts.Peel(entry);
    const Real* terms = static_cast<const Real*>(from.data) + entry * from.parts;
    Real sum = 0;
    ORTOPS_UNROLL
    for (int i = 0; i < kTermsPerThread; ++i) {
      const Index at = part + i * to.parts;
      sum += at < from.parts ? Load(terms + at) : 0;
    }
    WriteFloating(to.data, to.type, item, sum);
  }
};

template <class T, int kRank>
void SumTree(const AffineGridGradJob& job, Host& host) {
  using Real = RealFor<T>;
  const int64_t entries = job.batch * kRank * (kRank + 1);
  const auto level_above = [&](int64_t terms) {
    const auto parts = DivideUp<int64_t>(terms, kTermsPerThread);
    if (parts == 1) return Level{job.theta_grad, job.type, 1};
    const DataType type = std::is_same_v<Real, double> ? DataType::kFloat64 : DataType::kFloat32;
    return Level{ScratchArray<Real>(entries * parts, host), type, parts};
  };
  const int64_t points = job.size[0] * job.size[1] * job.size[2];
  Level level = level_above(points);
  if (FitNarrow(job.batch * points * kRank)) {
    LeafBody<T, kRank, int32_t>::Run(job, points, level, host);
  } else {
    LeafBody<T, kRank, int64_t>::Run(job, points, level, host);
  }
  while (level.parts > 1) {
    const Level next = level_above(level.parts);
    Launch(BranchBody<Real>{level, next, Divisor<int64_t>(next.parts)}, entries * next.parts, 1, host);
    level = next;
  }
}

}  // namespace

void AffineGridGrad(const AffineGridGradJob& job, Host& host) {
  VisitFloating(job.type, [&](auto element) {
    if (job.rank == 2) return SumTree<decltype(element), 2>(job, host);
    SumTree<decltype(element), 3>(job, host);
  });
}

}  // namespace ortops::cuda
