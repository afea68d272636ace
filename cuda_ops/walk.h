// For outputs shaped [volumes, steps, slice]. A thread keeps one pack's place in the slice and walks through a run of
// steps, so that it works out once whatever depends on that place. A warp's stores are contiguous.
#pragma once

#include <algorithm>

#include "cpp_ops/core/jobs.h"
#include "cuda_ops/divisor.h"

namespace ortops::cuda {

struct WalkShape {
  int64_t volumes, steps, slice;

  // Offsets between slices are always 64-bit, so even most tensors past 2^31 elements pass.
  bool IsNarrow(int pack, int64_t team = 1) const { return FitNarrow(steps, slice, Threads(pack) * team); }
  int64_t Threads(int pack) const { return volumes * DivideUp(steps, RunLength(pack)) * (slice / pack); }

  int64_t RunLength(int pack) const {
    const int64_t affordable = volumes * steps * (slice / pack) / CurrentTuning().busy_threads;
    return DivideUp(steps, DivideUp(steps, std::clamp<int64_t>(affordable, 1, CurrentTuning().longest_walk)));
  }
};

// An image is walked along z. Channels are volumes when planar, and part of the slice otherwise.
inline WalkShape WalkAlongDepth(const ImagePair& pair, const Layout& layout) {
  return {pair.channels_last ? pair.batch : pair.batch * pair.channels, layout.size[2],
          layout.size[1] * layout.size[0] * (pair.channels_last ? pair.channels : 1)};
}

template <int kPack, class Index>
class Walk {
 public:
  struct Run {
    Index volume, begin, end;
    Index place;     // of the pack in its slice
    int64_t offset;  // of the pack at step `begin`, in the tensor
  };

  explicit Walk(const WalkShape& shape)
      : steps_(static_cast<Index>(shape.steps)),
        slice_(static_cast<Index>(shape.slice)),
        length_(static_cast<Index>(shape.RunLength(kPack))),
        packs_(shape.slice / kPack),
        runs_(DivideUp<int64_t>(steps_, length_)),
        threads_(shape.Threads(kPack)) {}

  // With a team, that many neighbouring threads share a run.
  template <class Body>
  void Launch(const Body& body, Host& host, int64_t team = 1) const {
    cuda::Launch(body, threads_ * team, 1, host);
  }

  ORTOPS_DEVICE Index Slice() const { return slice_; }

  ORTOPS_DEVICE Run FindRun(Index item) const {
    const Index place = packs_.Peel(item) * kPack;
    const Index begin = runs_.Peel(item) * length_;
    const Index end = begin + length_ < steps_ ? begin + length_ : steps_;
    return {item, begin, end, place, (int64_t{item} * steps_ + begin) * slice_ + place};
  }

 private:
  Index steps_, slice_, length_;
  Divisor<Index> packs_, runs_;
  int64_t threads_;
};

}  // namespace ortops::cuda
