// AffineGrid. A thread walks down the rows, where each element costs one multiply-add.
#include <cmath>

#include "cuda_ops/kernels.h"
#include "cuda_ops/maps.h"
#include "cuda_ops/memory.h"
#include "cuda_ops/walk.h"

namespace ortops::cuda {
namespace {

WalkShape WalkDownRows(const AffineGridShape& shape) {
  return {shape.batch * shape.size[2], shape.size[1], shape.size[0] * shape.rank};
}

template <class T, int kPack, class IndexType>
struct AffineGridBody {
  using Index = IndexType;
  using Real = RealFor<T>;
  using Base = RoundedBaseMap<Real>;

  Walk<kPack, Index> walk;
  Divisor<Index> rank, depth;
  Base x_base, y_base, z_base;
  const T* theta;
  T* grid;

  static void Run(const AffineGridJob& job, Host& host) {
    const AffineGridBody body{Walk<kPack, Index>(WalkDownRows(job)),
                              Divisor<Index>(job.rank),
                              Divisor<Index>(job.size[2]),
                              Base(job.base[0]),
                              Base(job.base[1]),
                              Base(job.base[2]),
                              static_cast<const T*>(job.theta),
                              static_cast<T*>(job.grid)};
    body.walk.Launch(body, host);
  }

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    const auto run = walk.FindRun(item);
    Index n = run.volume;
    const Real z = z_base.Apply(depth.Peel(n));
    const Index columns = rank.Value() + 1;
    const T* matrix = theta + int64_t{n} * rank.Value() * columns;
    Real starts[kPack];
    Real slopes[kPack];
    ORTOPS_UNROLL
    for (int i = 0; i < kPack; ++i) {
      Index x = run.place + i;
      const T* row = matrix + rank.Peel(x) * columns;
      const Real third = Widen(Load(row + 2));
      const Real rest = rank.Value() == 3 ? std::fma(third, z, Widen(Load(row + 3))) : third;
      starts[i] = std::fma(Widen(Load(row)), x_base.Apply(x), rest);
      slopes[i] = Widen(Load(row + 1));
    }
    T* to = grid + run.offset;
    for (Index y = run.begin; y < run.end; ++y, to += walk.Slice()) {
      Real values[kPack];
      ORTOPS_UNROLL
      for (int i = 0; i < kPack; ++i) values[i] = std::fma(slopes[i], y_base.Apply(y), starts[i]);
      StoreRounded(values, to);
    }
  }
};

}  // namespace

void AffineGrid(const AffineGridJob& job, Host& host) {
  VisitFloating(job.type, [&](auto element) {
    using T = decltype(element);
    const WalkShape shape = WalkDownRows(job);
    const int pack = FitPacks<kFullPack<T>>(shape.slice, static_cast<T*>(job.grid)) ? kFullPack<T> : 1;
    if (!shape.IsNarrow(pack)) return AffineGridBody<T, 1, int64_t>::Run(job, host);
    if (pack > 1) return AffineGridBody<T, kFullPack<T>, int32_t>::Run(job, host);
    AffineGridBody<T, 1, int32_t>::Run(job, host);
  });
}

}  // namespace ortops::cuda
