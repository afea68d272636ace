// ResizeNearest. T is any type of the elements' size.
#include "cuda_ops/kernels.h"
#include "cuda_ops/resize_plan.h"

namespace ortops::cuda {
namespace {

template <class T, int kPack, int kRun, class IndexType>
struct NearestBody {
  using Index = IndexType;
  static constexpr int kPixels = kPack / kRun;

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
    Index offsets[kPixels];
    ORTOPS_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      const auto pixel = plan.Locate(run.place + i * kRun);
      offsets[i] = plan.RowOffset(Tap(1, pixel.y)) + plan.ColumnOffset(Tap(0, pixel.x), pixel.channel);
    }
    T* to = output + run.offset;
    ORTOPS_ROLLED
    for (Index z = run.begin; z < run.end; ++z, to += plan.walk.Slice()) {
      const T* slice = image + plan.SliceOffset(run.volume, Tap(2, z));
      Pack<T, kPack> pack;
      ORTOPS_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        const Pack<T, kRun> pixel = LoadPack<kRun>(Advance(slice, offsets[i]));
        ORTOPS_UNROLL
        for (int c = 0; c < kRun; ++c) pack.at[i * kRun + c] = pixel.at[c];
      }
      StorePack(pack, to);
    }
  }
};

}  // namespace

void ResizeNearest(const ResizeNearestJob& job, Host& host) {
  VisitBits(job.type, [&](auto bits) {
    using T = decltype(bits);
    VisitPacking<T>(job, [&](auto pack, auto run) {
      if (!IsNarrow(job, job.out, job.in, pack)) return NearestBody<T, 1, 1, int64_t>::Run(job, host);
      NearestBody<T, decltype(pack)::value, decltype(run)::value, int32_t>::Run(job, host);
    });
  });
}

}  // namespace ortops::cuda
