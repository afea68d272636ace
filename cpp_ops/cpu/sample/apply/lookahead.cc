#include "cpp_ops/cpu/sample/apply/lookahead.h"

#include <algorithm>
#include <cmath>

#include "cpp_ops/core/filters.h"
#include "cpp_ops/cpu/tuning.h"

namespace ortops::cpu {
namespace {

// A smaller tile's plan has too few blocks to follow.
bool CanFollow(const Tile& tile, const Tile& next) { return next.rows >= tile.rows && next.columns >= tile.columns; }

using Density = Lookahead::Density;

// Scattered points meet each of several planes anew in an image's first tile, and may read most of its lines.
bool ReadsMost(const SampleJob& job, const Item& item) {
  const int64_t lines = DivideUp(job.in.pixels * static_cast<int64_t>(SizeOf(job.type)), kCacheLine);
  return item.tile.first == 0 && item.end_channel - item.first_channel > 1 &&
         lines <= kSweptLinesPerPoint * item.tile.rows * item.tile.columns;
}

Density DensityOf(const SampleJob& job, const Item& item) {
  if (InputBytes(job) <= kCachedBytes) return Density::kNone;
  const bool is_sparse = job.in.pixels > kSparsePixelsPerPoint * job.out.pixels;
  if (item.tile.stacked) return is_sparse ? Density::kSparse : Density::kDense;
  if (job.in.pixels > kScatteredPixelsPerPoint * job.out.pixels) return Density::kNone;
  if (item.is_scattered) return ReadsMost(job, item) ? Density::kDense : Density::kNone;
  return is_sparse && InputBytes(job) > kUncachedBytes ? Density::kSparse : Density::kDense;
}

}  // namespace

Lookahead::Lookahead(const SampleJob& job, int64_t lanes, const Item& item, const Item& next)
    : job_(job),
      item_(item),
      next_(CanFollow(item.tile, next.tile) ? next : item),
      element_size_(static_cast<int64_t>(SizeOf(job.type))),
      density_(DensityOf(job, item)) {
  const Tile& tile = item.tile;
  const int64_t width = job.in.size[0];
  const int64_t span = TapCount(job.sampling.mode) - 1;
  const int64_t last = span * (1 + width + (job.rank == 3 ? width * job.in.size[1] : 0));
  // A dense pass has the windows' upper rows from the output rows before. In 2-D it gains from one row more.
  const bool dense = density_ == Density::kDense;
  corners_[0] = dense ? span * width : 0;
  corners_[1] = dense && job.rank == 2 ? last + width : last;

  const int64_t blocks = tile.Blocks(lanes);
  const int64_t lines = DivideUp(job.in.pixels * element_size_, kCacheLine);
  if (!tile.stacked && (item.is_scattered ? dense : lines <= kSweepLines * blocks)) {
    sweep_step_ = DivideUp(job.in.pixels * element_size_, blocks);
  } else if (tile.rows == 1 && !item.is_scattered &&
             job.in.pixels <=
                 kSweptPixelsPerTap * WindowPixels(job.rank, TapCount(job.sampling.mode)) * job.out.pixels) {
    // A warp passes through its input about as it does through its output.
    const double pixels_per_point = static_cast<double>(job.in.pixels) / static_cast<double>(job.out.pixels);
    const int64_t lead_bytes = (job.rank - 1) * kSweepLeadBytes / (item.end_channel - item.first_channel);
    const int64_t lead = std::min(lead_bytes / element_size_, job.batch * job.in.pixels / kInputPerSweepLead);
    const int64_t pixel = static_cast<int64_t>(static_cast<double>(tile.first) * pixels_per_point) + lead;
    sweep_start_ = job_.in.At(tile.n + pixel / job.in.pixels, 0) + pixel % job.in.pixels;
    sweep_step_ = static_cast<int64_t>(std::ceil(pixels_per_point * static_cast<double>(lanes * element_size_)));
  }
}

Hints Lookahead::ForChannel(int64_t channel) const {
  const bool last = channel + 1 == item_.end_channel;
  const Tile& next_tile = last ? next_.tile : item_.tile;
  const int64_t next_channel = last ? next_.first_channel : channel + 1;
  const int64_t next_start = job_.in.At(next_tile.n, next_channel);
  const int64_t to_channel = next_start - job_.in.At(item_.tile.n, channel);
  const int64_t swept = sweep_start_ < 0 ? next_start : sweep_start_ + job_.in.At(0, channel);
  const int64_t next_output = job_.out.At(next_tile.n, next_channel, next_tile.first);
  return {last ? reinterpret_cast<intptr_t>(next_.plan) - reinterpret_cast<intptr_t>(item_.plan) : 0,
          (next_output - job_.out.At(item_.tile.n, channel, item_.tile.first)) * element_size_,
          {(to_channel + corners_[0]) * element_size_, (to_channel + corners_[1]) * element_size_},
          reinterpret_cast<intptr_t>(job_.image) + swept * element_size_,
          sweep_step_,
          item_.tile.stacked && !item_.is_scattered ? kNeighboursPerFetch : 1};
}

}  // namespace ortops::cpu
