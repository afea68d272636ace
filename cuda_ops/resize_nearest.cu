// ResizeNearest. T is any type of the elements' size.
#include "cuda_ops/kernels.h"
#include "cuda_ops/resize_plan.h"

namespace ortops::cuda {
namespace {

template <class T, int kPack, class IndexType>
struct NearestBody {
  using Index = IndexType;

  ResizePlan<kPack, Index> plan;
  NearestAxis axes[kMaxRank];
  const T* image;
  T* output;

  static void Run(const ResizeNearestJob& job, Host& host) {
    const NearestBody body{{job, job.out, job.in},
                           {job.axes[0], job.axes[1], job.axes[2]},
                           static_cast<const T*>(job.image),
                           static_cast<T*>(job.output)};
    body.plan.walk.Launch(body, host);
  }

  ORTOPS_DEVICE Index Tap(int axis, Index index) const { return static_cast<Index>(FindNearestTap(axes[axis], index)); }

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    const auto run = plan.walk.FindRun(item);
    Index offsets[kPack];
    ORTOPS_UNROLL
    for (int i = 0; i < kPack; ++i) {
      const auto pixel = plan.Locate(run.place + i);
      offsets[i] = plan.RowOffset(Tap(1, pixel.y)) + plan.ColumnOffset(Tap(0, pixel.x), pixel.channel);
    }
    T* to = output + run.offset;
    ORTOPS_ROLLED
    for (Index z = run.begin; z < run.end; ++z, to += plan.walk.Slice()) {
      const T* slice = image + plan.SliceOffset(run.volume, Tap(2, z));
      Pack<T, kPack> pack;
      ORTOPS_UNROLL
      for (int i = 0; i < kPack; ++i) pack.at[i] = Load(Advance(slice, offsets[i]));
      StorePack(pack, to);
    }
  }
};

}  // namespace

void ResizeNearest(const ResizeNearestJob& job, Host& host) {
  VisitBits(job.type, [&](auto bits) {
    using T = decltype(bits);
    const int pack = PacksPay(job, static_cast<T*>(job.output)) ? kResizePack<T> : 1;
    if (!IsNarrow(job, job.out, job.in, pack)) return NearestBody<T, 1, int64_t>::Run(job, host);
    if (pack > 1) return NearestBody<T, kResizePack<T>, int32_t>::Run(job, host);
    NearestBody<T, 1, int32_t>::Run(job, host);
  });
}

}  // namespace ortops::cuda
