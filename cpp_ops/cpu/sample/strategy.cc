#include "cpp_ops/cpu/sample/strategy.h"

#include "cpp_ops/core/filters.h"
#include "cpp_ops/core/regions.h"
#include "cpp_ops/cpu/sample/apply/cells.h"
#include "cpp_ops/cpu/sample/squares/strips.h"
#include "cpp_ops/cpu/sample/stencils/stencil.h"
#include "cpp_ops/cpu/scalar/scalar.h"

namespace ortops::cpu {
namespace {

// A narrow image's windows reach past their row. A pack of the whole image has room for one such pixel.
bool CanPack(const SampleJob& job, int64_t lanes) {
  const int taps = TapCount(job.sampling.mode);
  return HasPacked(SizeOf(job.type), taps) && job.in.pixels <= INT32_MAX / lanes &&
         (job.in.size[0] >= taps || (taps == 2 && SizeOfPack(job, lanes).pixels == job.in.pixels));
}

// The points that read each image.
int64_t PointsPerImage(const Sampler& job) { return job.out.pixels * (SharesImage(job) ? job.batch : 1); }

int64_t ImageBytes(const Sampler& job) { return job.in.pixels * job.channels * static_cast<int64_t>(SizeOf(job.type)); }

bool HasPointsForPack(const SampleJob& job) {
  const int taps = TapCount(job.sampling.mode);
  const int64_t per_point =
      taps == 1 ? kPackedPixelsPerCopy : kPackedPixelsPerPoint * WindowPixels(job.rank, taps) / WindowPixels(2, 2);
  if (job.in.pixels <= per_point * PointsPerImage(job)) return true;
  const auto rows = static_cast<double>(PointsPerImage(job)) * taps * (job.rank == 3 ? taps : 1);
  return static_cast<double>(job.in.pixels) <= kPackedPixelsPerRow * rows && IsScattered(job);
}

bool PackingPays(const SampleJob& job, int64_t lanes) {
  const int64_t width = PackedWidth(job.channels, TapCount(job.sampling.mode), lanes);
  const int64_t points = PointsPerImage(job);
  const bool pays_for_start = points >= kFewestPackedBlocks * lanes || PacksSmall(points, job.in.pixels, job.channels);
  return job.channels >= FewestPackedChannels(width) && HasPointsForPack(job) && pays_for_start &&
         SizeOfPack(job, lanes).pixels > 0;
}

// A window that is wider than the image reads past the pack, which BlendColumns makes harmless for a single column.
bool CanInterleave(const SampleJob& job, int64_t lanes) {
  const int taps = TapCount(job.sampling.mode);
  return HasInterleaved(SizeOf(job.type), taps, job.rank, lanes) && job.channels >= 2 && job.channels <= 4 &&
         (job.in.size[0] >= taps || job.in.size[0] == 1);
}

bool InterleavingPays(const SampleJob& job, int64_t lanes) {
  if (job.batch * job.out.pixels < kFewestInterleavedPoints) return false;
  const int64_t saving = job.channels * (PointsPerImage(job) + kGatherStartBlocks * lanes) *
                         (job.rank == 3 && job.sampling.mode != Mode::kNearest ? kVolumeSaving : 1);
  const int64_t cost = kInterleavingCost * job.in.pixels;
  if (cost > saving && (cost > saving * kScatteredSaving || !IsScattered(job))) return false;
  if (job.sampling.mode == Mode::kNearest) return ImageBytes(job) <= kSharedCacheBytes;  // or memory bounds both
  // The pack must stay in the cache. It can follow runs of points through a larger image, but not patches. For those,
  // windows of four rows save enough to bear a larger pack.
  const int64_t most = job.rank == 2 && TapCount(job.sampling.mode) == 2 ? kSharedCacheBytes : kStreamingBytes;
  return ImageBytes(job) <= std::min(most, PackBudget(job)) || !SuitsPatches(job);
}

// Squares hold a pixel's column, row and slice in 16 bits each.
bool CanSquare(const SampleJob& job, int64_t lanes) {
  const int64_t* size = job.in.size;
  const int taps = TapCount(job.sampling.mode);
  return lanes == kSquareSide * kSquareSide && taps > 1 && SizeOf(job.type) <= 4 &&
         job.source.type != DataType::kFloat64 && size[0] >= TableColumns(taps) && size[1] >= TableRows(taps) &&
         std::max({size[0], size[1], size[2]}) <= INT16_MAX &&
         (job.rank == 2 || (taps == 2 && size[2] >= 2 && job.source.kind != SourceKind::kWindow));
}

// Interleaving reads a batch of small images in the order of memory, and is as fast for cubic while its pack stays in
// the cache. In a volume each slice has its table, which pays
// only where gathering is slow to plan or loses its cache lines.
bool SquaresPay(const SampleJob& job, bool can_interleave) {
  const bool is_streamed = ImageBytes(job) <= kStreamedImageBytes && InputBytes(job) > kSharedCacheBytes;
  const bool fills_loads = job.channels == 4 && !SuitsPatches(job);
  const bool suits_cubic = job.sampling.mode == Mode::kCubic && (ImageBytes(job) <= kSharedCacheBytes || fills_loads);
  if ((can_interleave && (job.rank == 3 || is_streamed || suits_cubic)) || !SuitsSquares(job)) return false;
  return job.rank == 2 || job.source.kind == SourceKind::kAffine || SuitsPatches(job);
}

bool IsAffineInZeros(const SampleJob& job, int64_t lanes) {
  const int64_t* size = job.in.size;
  return lanes > 4 && job.source.kind == SourceKind::kAffine && TapCount(job.sampling.mode) <= 2 &&
         job.sampling.padding == Padding::kZeros && std::min(size[0], size[1]) >= 2 &&
         !NeedsDoubleCoordinates(job.type, job.source.type, job.sampling.mode);
}

bool CanStep(const SampleJob& job, int64_t lanes) {
  return IsAffineInZeros(job, lanes) && HasStepped(job.type == DataType::kFloat64, TapCount(job.sampling.mode), lanes);
}

// Several channels are better interleaved, unless their pack would leave the cache.
bool SteppingPays(const SampleJob& job) {
  if (job.out.size[0] < kFewestSteppedColumns || job.out.size[1] < kFewestPatchRows) return false;
  if (job.channels == 1) return RowsPerStep(job) <= (job.rank == 2 ? kSteppedSlope : kPatchSlope);
  return job.channels <= 4 && job.rank == 2 && job.sampling.mode == Mode::kLinear &&
         ImageBytes(job) > kSharedCacheBytes && RowsPerStep(job) <= kPatchSlope;
}

bool CanRoll(const SampleJob& job, int64_t lanes) {
  return lanes > 4 && job.sampling.mode == Mode::kNearest && job.channels == 1 && IsPlainGrid(job.source, job.rank);
}

bool RollingPays(const SampleJob& job) {
  return job.out.pixels >= kFewestRollingPoints &&
         (job.out.size[1] < kFewestPatchRows || RowsPerStep(job) <= kSteppedSlope);
}

bool CanPermute(const SampleJob& job, int64_t lanes) {
  return lanes > 4 && job.sampling.mode == Mode::kNearest && job.rank == 2 && SizeOf(job.type) == 4 &&
         job.in.pixels >= lanes;
}

// A single channel is gathered in the time that finding the runs takes.
bool PermutingPays(const SampleJob& job) {
  return job.channels > 1 && job.out.size[0] >= kFewestPermutedColumns && JumpsPerStep(job) <= kMostJumpsPerStep;
}

// A table's corner is held in 16 bits.
bool CanShuffle(const SampleJob& job, int64_t lanes) {
  const auto [shorter, longer] = std::minmax(job.in.size[0], job.in.size[1]);
  return IsAffineInZeros(job, lanes) && job.type == DataType::kUint8 && job.channels == 1 && job.rank == 2 &&
         shorter >= kByteTableSide && longer <= INT16_MAX;
}

// Going by the first image's matrix.
bool ShufflingPays(const SampleJob& job) {
  if (job.out.size[0] < kFewestShuffledColumns || job.out.size[1] < kCellRows) return false;
  double corners[3][2];
  for (int i = 0; i < 3; ++i)
    PixelCoordinates<2>(job.source, 0, 0, {i == 1 ? 1 : 0, i == 2 ? kCellRows - 1 : 0, 0}, corners[i]);
  const auto side = [&](int k) {
    return CellSide(corners[2][k] - corners[0][k], corners[1][k] - corners[0][k], TapCount(job.sampling.mode));
  };
  return std::max(side(0), side(1)) <= kByteTableSide;
}

bool CanUseFixedPoint(const SampleJob& job, int64_t lanes) {
  const int taps = TapCount(job.sampling.mode);
  const auto [shorter, longer] = std::minmax(job.in.size[0], job.in.size[1]);
  return lanes > 4 && job.type == DataType::kUint8 && job.rank == 2 && taps > 1 &&
         (job.channels == 3 || job.channels == 4) && shorter >= taps && longer >= ShortestFixedPointAxis(taps);
}

bool CanUseStencils(const SampleJob& job) {
  return job.rank == 2 && job.sampling.mode == Mode::kLinear && job.sampling.padding == Padding::kZeros &&
         job.type != DataType::kFloat64 && job.type != DataType::kUint8 && FindStencil(job).has_value();
}

}  // namespace

PackSize SizeOfPack(const SampleJob& job, int64_t lanes) {
  const int taps = TapCount(job.sampling.mode);
  const int64_t budget = PackBudget(job);
  const int64_t wide = PackedWidth(job.channels, taps, lanes) * int64_t{sizeof(float)};
  const int64_t narrow = PackedWidth(1, taps, lanes) * int64_t{sizeof(float)};
  for (const int64_t pixel_bytes : {wide, narrow}) {
    if (job.in.pixels * pixel_bytes <= budget) return {job.in.pixels, pixel_bytes};
  }
  const int64_t room = budget / kMovingPacks / narrow;
  const int64_t reach = kLeastReach * job.in.pixels / job.in.size[job.rank - 1];
  return {kPackRoomPerReach * reach <= room && !IsScattered(job) && !SuitsPatches(job) ? room : 0, narrow};
}

int64_t RowsPerBand(const RoiAlignJob& job, int64_t lanes) {
  const int64_t channel_bytes = job.channels * static_cast<int64_t>(SizeOf(job.type));
  const int64_t budget = PackBudget(job.batch * job.in.pixels * channel_bytes, 0);
  return std::min(budget, kSharedCacheBytes) / (job.in.size[0] * lanes * int64_t{sizeof(float)});
}

// The pack is no larger than the samples that the standard nodes store, or else too small to notice.
int64_t PackedChannels(const CorrelationJob& job, int64_t lanes) {
  if (job.in.pixels <= PointsPerImage(job)) return job.channels;
  const int64_t unnoticed = kUnnoticedPackBytes / static_cast<int64_t>(SizeOf(job.type));
  const int64_t fitting = std::max<int64_t>(std::max(unnoticed, PointsPerImage(job) * job.channels) / job.in.pixels, 1);
  return job.channels <= fitting ? job.channels : fitting < lanes ? fitting : fitting / lanes * lanes;
}

double CountSamples(const RoiAlignJob& job) {
  double count = 0;
  for (int64_t first = 0; first < 4 * job.regions; first += 4) {
    const auto samples = [&](int axis) {
      const auto edge = [&](int k) { return ReadFloating<double>(job.rois, job.type, first + axis + k); };
      const RegionAxis<double> along(edge(0), edge(2), job.in.size[axis], job.out.size[axis], job.sampling);
      return static_cast<double>(along.Samples()) * static_cast<double>(job.out.size[axis]);
    };
    count += samples(0) * samples(1);
  }
  return count;
}

bool CanRun(Strategy strategy, const SampleJob& job, int64_t lanes) {
  if (strategy == Strategy::kScalar) return true;
  if (!FitsVectorKernels(job) || job.channels_last != (strategy < Strategy::kStencils)) return false;
  if (strategy == Strategy::kFixedPoint) return CanUseFixedPoint(job, lanes);
  if (strategy == Strategy::kStencils) return CanUseStencils(job);
  if (strategy == Strategy::kSquares) return CanSquare(job, lanes);
  if (strategy == Strategy::kStepped) return CanStep(job, lanes);
  if (strategy == Strategy::kRolling) return CanRoll(job, lanes);
  if (strategy == Strategy::kPermuted) return CanPermute(job, lanes);
  if (strategy == Strategy::kShuffled) return CanShuffle(job, lanes);
  if (strategy == Strategy::kPacked) return CanPack(job, lanes) && SizeOfPack(job, lanes).pixels > 0;
  return strategy != Strategy::kInterleaved || CanInterleave(job, lanes);
}

Strategy ChooseStrategy(const SampleJob& job, int64_t lanes) {
  if (!FitsVectorKernels(job)) return Strategy::kScalar;
  if (job.channels_last) return CanUseFixedPoint(job, lanes) ? Strategy::kFixedPoint : Strategy::kChannelsLast;
  if (CanPermute(job, lanes) && PermutingPays(job)) return Strategy::kPermuted;
  if (CanPack(job, lanes) && PackingPays(job, lanes)) return Strategy::kPacked;
  if (CanUseStencils(job)) return Strategy::kStencils;
  if (CanShuffle(job, lanes) && ShufflingPays(job)) return Strategy::kShuffled;
  if (CanRoll(job, lanes) && RollingPays(job)) return Strategy::kRolling;
  const bool interleaves = CanInterleave(job, lanes) && InterleavingPays(job, lanes);
  if (CanSquare(job, lanes) && SquaresPay(job, interleaves)) return Strategy::kSquares;
  if (CanStep(job, lanes) && SteppingPays(job)) return Strategy::kStepped;
  return interleaves ? Strategy::kInterleaved : Strategy::kGathered;
}

bool CanRun(Strategy strategy, const SampleGradJob& job, int64_t /*lanes*/) {
  if (strategy == Strategy::kScalar) return true;
  if (!FitsVectorKernels(job)) return false;
  if (strategy != Strategy::kPacked) return strategy == Strategy::kGathered;
  return job.type != DataType::kFloat64 && job.sampling.mode != Mode::kNearest && !job.channels_last &&
         job.image_grad != nullptr;
}

Strategy ChooseStrategy(const SampleGradJob& job, int64_t lanes) {
  if (!FitsVectorKernels(job)) return Strategy::kScalar;
  const bool pays = job.channels >= kFewestPackedGradients && job.in.pixels <= kPackedPixelsPerPoint * job.out.pixels &&
                    job.out.pixels >= kFewestPackedBlocks * lanes;
  return pays && CanRun(Strategy::kPacked, job, lanes) ? Strategy::kPacked : Strategy::kGathered;
}

bool CanRun(Strategy strategy, const RoiAlignJob& job, int64_t lanes) {
  const bool can_pack = job.type != DataType::kFloat64 && RowsPerBand(job, lanes) > 0;
  return strategy == Strategy::kGathered || (strategy == Strategy::kPacked && can_pack);
}

Strategy ChooseStrategy(const RoiAlignJob& job, int64_t lanes) {
  const bool pays =
      job.channels >= kFewestPackedRegionChannels &&
      static_cast<double>(job.batch * (job.in.pixels + lanes)) <= kPackedPixelsPerSample * CountSamples(job);
  return pays && CanRun(Strategy::kPacked, job, lanes) ? Strategy::kPacked : Strategy::kGathered;
}

bool CanRun(Strategy strategy, const DeformConvJob& job, int64_t /*lanes*/) {
  const bool can_pack = job.type == DataType::kFloat32 && job.in.channel_stride != 0;
  return strategy == Strategy::kGathered || (strategy == Strategy::kPacked && can_pack);
}

Strategy ChooseStrategy(const DeformConvJob& job, int64_t lanes) {
  // A pack serves only if its channels share their offsets.
  const int64_t width = PackedWidth(1, 2, lanes);
  const int64_t channels = job.channels / job.offset_groups;
  const bool pays = (channels % width == 0 || channels >= 2 * width) && job.in.pixels <= job.Taps() * job.out.pixels &&
                    job.Taps() * job.out.pixels > kMostSingleSamples;
  return pays && CanRun(Strategy::kPacked, job, lanes) ? Strategy::kPacked : Strategy::kGathered;
}

bool CanRun(Strategy strategy, const ResizeJob& job, int64_t /*lanes*/) {
  if (strategy != Strategy::kPacked) return strategy == Strategy::kGathered;
  const bool copies = job.axes[0].copied && job.axes[1].copied && job.axes[2].copied;
  return !copies && !job.channels_last && job.type != DataType::kFloat64 && job.in.pixels <= kMostTinyPixels &&
         HasShortAxes(job.out);
}

Strategy ChooseStrategy(const ResizeJob& job, int64_t lanes) {
  const bool pays = job.batch * job.channels >= FewestPackedChannels(lanes) &&
                    std::max(job.in.size[0], job.out.size[0]) <= kWidestTinyRow;
  return pays && CanRun(Strategy::kPacked, job, lanes) ? Strategy::kPacked : Strategy::kGathered;
}

bool CanRun(Strategy strategy, const CorrelationJob& job, int64_t /*lanes*/) {
  if (strategy == Strategy::kScalar) return true;
  return FitsVectorKernels(job) &&
         (strategy == Strategy::kGathered || (strategy == Strategy::kPacked && !job.channels_last));
}

Strategy ChooseStrategy(const CorrelationJob& job, int64_t lanes) {
  if (!FitsVectorKernels(job)) return Strategy::kScalar;
  const int64_t channels = PackedChannels(job, lanes);
  const int64_t vectors = DivideUp(channels, lanes);
  const int taps = TapCount(job.sampling.mode);
  const double rows = static_cast<double>(PointsPerImage(job)) * taps * (job.rank == 3 ? taps : 1);
  const double penalty = ImageBytes(job) <= kWarmPackBytes ? 1
                         : HasScatteredQueries(job)        ? kMissedRowCost
                                                           : kColdRowCost;
  const double saving = rows * penalty * static_cast<double>(channels - PackedRowCost(lanes) * (vectors + 1));
  const bool pays = channels >= FewestPackedChannels(lanes) &&
                    kTurningCost * static_cast<double>(job.in.pixels) * static_cast<double>(vectors * lanes) < saving;
  return pays && CanRun(Strategy::kPacked, job, lanes) ? Strategy::kPacked : Strategy::kGathered;
}

}  // namespace ortops::cpu
