// Every threshold of the CPU kernels, with its reason. They change the speed, and not the result unless they say so.
#pragma once

#include <cstdint>

namespace ortops::cpu {

// Caches.
inline constexpr int64_t kCacheLine = 64;
inline constexpr int64_t kCachedBytes = 256 << 10;     // such an input soon lies in a core's own cache: no prefetching
inline constexpr int64_t kSharedCacheBytes = 4 << 20;  // what a core can count on in the last-level cache
inline constexpr int64_t kStreamingBytes = 12 << 20;   // such outputs leave it before they are read, so they skip it
inline constexpr int64_t kUncachedBytes = 16 << 20;    // such an input comes from memory even when it was just written
inline constexpr int64_t kStreamedLines = 16;          // leave their buffer together, to share the cost of a flush
inline constexpr int64_t kStackTableBytes = 2048;      // asking the host for scratch costs more than a tiny call does

// Tasks.
inline constexpr int64_t kTaskElements = 32768;  // output elements that hide the cost of handing a task to a thread
inline constexpr int64_t kSampleTaskElements = 2 * kTaskElements;  // a task's first item is not prefetched
inline constexpr double kTaskSamples = 2048;                       // of RoiAlign, each for a vector of channels
inline constexpr int64_t kCopyTaskBytes = 4 << 20;                 // memcpy is fastest on long runs
inline constexpr int64_t kEnoughTiles = 32;      // with fewer, tasks split a tile's channels, and each plans it again
inline constexpr int64_t kChannelsPerPlan = 32;  // the fewest that pay for that plan
inline constexpr int64_t kMostRowTasks = 256;    // a resize's task starts with its rows out of the cache

// Tiles. Their shape can change a result's last bits, such as through the order in which dX is summed.
inline constexpr int64_t kPlanPoints = 2048, kPlanBytes = 48 << 10;  // a plan stays in the inner caches
inline constexpr int64_t kRunPoints = 256;        // coordinates that wait for the planner in the first-level cache
inline constexpr int64_t kOnePassPoints = 512;    // small images and channels-last pixels gain nothing from more
inline constexpr int64_t kGradientPoints = 1024;  // the plan has slopes and sums beside it
inline constexpr int64_t kPatchColumns = 64, kPatchRows = 32;  // fill a plan, and are compact at any angle
inline constexpr int64_t kFewestPatchRows = 4;                 // fewer share too few lines of the input
inline constexpr double kPatchSlope = 0.35;  // input rows per output step, past which runs lose their cache lines
inline constexpr double kPatchRowGap = 8;    // pixels between output rows, past which they share no lines
inline constexpr int64_t kProbedSteps = 7;   // from point to point, of which most tell whether they are scattered
inline constexpr double kFarShare = 0.2;     // of the axes together, which nine in ten random steps pass

// A block whose last point lies within so many pixels of where its first two lead starts a smooth run. There, a branch
// on whether a block needs padding is predicted.
inline constexpr float kStraightPixels = 4;

// Strategies.
inline constexpr int64_t kPackedPixelsPerPoint = 4;  // packing a pixel costs what it saves on a quarter of four taps
inline constexpr int64_t kPackedPixelsPerCopy = 2;   // or on half a nearest one
inline constexpr double kPackedPixelsPerRow = 3.5;   // of a scattered window, which misses the cache in each plane
inline constexpr int64_t kFewestPackedBlocks = 4;    // of an image, to pay for starting its pack
// Fewer points do too, if there is little to pack and gathering would start again for each of many channels.
constexpr bool PacksSmall(int64_t points, int64_t pixels, int64_t channels) {
  return points >= 16 && pixels <= points && channels >= 16;
}
// A packed tap costs the same however few lanes hold a channel, so most must.
constexpr int64_t FewestPackedChannels(int64_t lanes) { return lanes < 8 ? 4 : lanes / 2 + 1; }
inline constexpr int64_t kInterleavingCost = 2;                    // of a pixel, in what one channel saves on a point
inline constexpr int64_t kVolumeSaving = 3, kScatteredSaving = 3;  // times that: more rows, and a cache miss in each
inline constexpr int64_t kGatherStartBlocks = 3;                   // what gathering pays for each image that it starts
inline constexpr int64_t kFewestInterleavedPoints = 256;           // to pay for scratch space
inline constexpr int64_t kFewestPackedGradients = 3;  // channels: a packed tap costs what one and a half scalar ones do
inline constexpr double kPackedPixelsPerSample = 8;   // what RoiAlign packs in the time that gathering a sample takes
inline constexpr int64_t kFewestPackedRegionChannels = 3;  // two are read as fast where they lie
inline constexpr int64_t kMostUnlistedChannels = 64;       // a correlation multiplies so many while it lists a tap
inline constexpr double kWidestStretchedStep = 8;          // past it, copying a row takes longer than picking from it
// Fixed point changes results. From such an axis on, its error takes a third of the tolerance, which grows with the
// axis.
constexpr int64_t ShortestFixedPointAxis(int taps) { return taps == 2 ? 256 : 512; }

// Whether an image has so few points that a vector is better filled with the channels of one. With many channels, that
// also reads them in the order of memory.
constexpr bool SuitsPlanes(int64_t points, int64_t channels, int64_t lanes) {
  return points < lanes && (channels >= 4 * lanes || points * ((channels + lanes - 1) / lanes) < channels);
}

// LocalCorrelation. Its costs count in what gathering takes for one row of a window, in one channel.
// That row from a pack takes so much for each vector of channels, and once more. Gathering into four lanes is slow.
constexpr int64_t PackedRowCost(int64_t lanes) { return lanes < 8 ? 1 : 3; }
inline constexpr double kColdRowCost = 2;               // gathering it from an image that is not in a core's cache
inline constexpr double kMissedRowCost = 3;             // and where no query reads near the one before
inline constexpr double kTurningCost = 0.75;            // packing an element
inline constexpr int64_t kLanesPerCorrelatedPoint = 2;  // with more, a plain loop is faster than a lane for each point
inline constexpr int64_t kFewestCorrelatedPoints = 64;  // of a pass over a plane, to keep the memory busy
inline constexpr int64_t kRereadPixelsPerPoint = 32;    // with more, few points share a cache line
inline constexpr int64_t kGatheredTaskElements = kTaskElements / 4;  // each may miss the cache
inline constexpr int64_t kStreamedPlanes = 8;                        // that neighbouring points can read side by side
inline constexpr int64_t kTurnedPixels = 256;             // stay in the cache while their channels are put side by side
inline constexpr int64_t kTurnedFeatureBytes = 32 << 10;  // the same for planar features

// Stencils.
inline constexpr int32_t kLongestStencil = 16;                                 // pixels along an axis
inline constexpr int64_t kFewestStencilPoints = 16, kMostStencilPoints = 256;  // fewer do not pay for their box
inline constexpr int64_t kStencilLead = 4;                                     // are prefetched at one time
inline constexpr int64_t kStencilChannelLead = 8;  // the same for the planes of one, whose stores stall if they miss
// A point may miss its place by so many epsilons times the longest axis. That changes results, by at most half their
// tolerance, and is more than rounding moves the points of a normalized grid.
inline constexpr float kStencilEpsilons = 2;

// Stepped rows.
inline constexpr int64_t kSteppedColumns = 256, kSteppedRows = 32;  // the lines that a row reads stay for the next
inline constexpr int64_t kFewestSteppedColumns = 64;                // to pay for finding a row's span
inline constexpr int64_t kSteppedLeadRows = 4;                      // how far down a row prefetches
inline constexpr double kSteppedSlope =
    0.75;  // steeper rows can fall into a few sets of the cache, and lose their lines

// Rolling.
inline constexpr int64_t kRollingBlocks = 8;           // between planning and gathering, cover the planner's latency
inline constexpr int64_t kFewestRollingPoints = 1024;  // of an image: smaller ones share a tile
inline constexpr int64_t kRollingLeadRows = 8, kRollingLeadSlices = 2;  // how far pixels are prefetched
inline constexpr int64_t kRollingLeadPoints = 512;                      // and the grid
inline constexpr int64_t kRollingSweepBytes = 16 << 10;  // short, because the lines before it are not prefetched

// Permuted runs.
inline constexpr int64_t kPermutedChannels = 4;   // share the search for a block's runs; more compete for cache sets
inline constexpr double kMostJumpsPerStep = 0.2;  // with more, a pack is as fast
inline constexpr int64_t kFewestPermutedColumns = 64;  // the ends of shorter rows break too many runs
inline constexpr int64_t kPermutedLeadRows = 3;        // how far down a block prefetches

// Shuffled bytes.
inline constexpr int64_t kFewestShuffledColumns = 32;  // to pay for finding a strip's tables
inline constexpr int64_t kShuffledLeadRows = 24;       // a cell prefetches one line, so each needs several chances

// Squares.
inline constexpr int64_t kStreamedImageBytes = 1 << 20;  // such an image stays in a core's cache once it is interleaved
inline constexpr double kBandCrossedRows =
    64;  // by an output row, past which strips run down bands to keep their lines
inline constexpr int64_t kBandStrips = 8;
inline constexpr float kStripLead = 4;              // times three output rows: how far down they prefetch
inline constexpr int64_t kStripColumns = 128;       // two plans stay in the first-level cache
inline constexpr int64_t kFewestStripColumns = 48;  // to pay for starting a pass
inline constexpr int32_t kMostTableSlices = 4;      // looking into more costs what gathering does
inline constexpr double kSquareDepth = 1;  // slices that a square may cross, for most to read no more than that
// Whether enough lanes hold a point, where strips pass the output's edges.
constexpr bool FillsSquares(int64_t points, int64_t lanes) { return 4 * points >= 3 * lanes; }

// Packs.
inline constexpr int64_t kPackAllowance = 768 << 10;  // for small inputs: what a thread's MiB leaves beside its stack
// ONNX Runtime's kernels take little but their output. These keep a run under 1.3 times that, plus 10 MB.
inline constexpr int64_t kUnnoticedPackBytes = 8 << 20, kOutputPerPackByte = 4;
inline constexpr int64_t kMovingPacks = 2;       // share the budget, for a second thread to have one
inline constexpr int64_t kLeastReach = 4;        // rows or slices, that even a gentle warp reads from one tile
inline constexpr int64_t kMostPacks = 64;        // threads past this many gather
inline constexpr int64_t kPackRoomPerReach = 3;  // a pack that moves needs most of its room to lie ahead
inline constexpr int64_t kPackRoomPerTrail = 8;  // and keeps a little behind, for warps that waver
// With more room than it needs, it still moves once it has so many bytes and reaches, and so stays in the cache.
inline constexpr int64_t kWarmPackBytes = 2 << 20, kWarmPackReaches = 8;
// Whether a pack has served enough points to drop its pixels. It bounds what is packed twice.
constexpr bool PackPaidOff(int64_t points, int64_t pixels) { return 3 * points >= 2 * pixels; }

// Prefetching.
inline constexpr int64_t kStreamLeadBytes = 16 * kCacheLine;  // covers the memory's latency in a straight loop
inline constexpr int64_t kPackLeadPixels = 128;               // the same, where a vector of planes is read side by side
inline constexpr int64_t kOutputLeadPoints = 192, kOutputLeadRows = 3;  // or written, in runs or patches
inline constexpr int64_t kCoordinateLead = 2;  // tiles past the last planned one, whose planner asked for the next
inline constexpr int64_t kCachedCoordinateBytes = 1 << 20;  // for fewer, the planner's own prefetching is enough
inline constexpr int64_t kCorrelationLead = 16;        // scattered points, whose lines fill the queue of cache misses
inline constexpr int64_t kPatchLeadRows = 4;           // how far down its own plan a channels-last patch looks
inline constexpr int64_t kSweepLeadBytes = 256 << 10;  // covers a warp's displacements; twice that in 3-D
inline constexpr int64_t kInputPerSweepLead = 16;      // a sweep never covers its own lead, so that stays small
inline constexpr int64_t kPlaneLeadBytes = 8 << 10;    // where an image's small planes are read one after another
inline constexpr int64_t kSweptPlaneGroups = 2;        // ahead, where a lane is a channel of a small plane
inline constexpr int64_t kSweepLines = 4;              // per block: more delay the gathers of a smooth warp
inline constexpr int64_t kSweptLinesPerPoint = 2;      // scattered points would ask for as many one by one
inline constexpr int64_t kSweptPixelsPerTap = 2;       // with more, a sweep fetches lines that no point reads
inline constexpr int64_t kSparsePixelsPerPoint = 8;    // with more, most points have cache lines of their own
inline constexpr int64_t kNeighboursPerFetch = 4;      // in a small image: fewer fetches miss lines of a window's rows
inline constexpr int64_t kScatteredPixelsPerPoint = 256;  // with more, the points keep the memory busy alone

// Buffers that stay in the inner caches. Where a sum or a row is cut can change its last bits.
inline constexpr int64_t kAttentionQueries = 64, kAttentionChannels = 64;  // summed at one time
inline constexpr int64_t kAttentionPoints = 256;                           // planned at one time
inline constexpr int64_t kLanesPerAttentionChannel = 8;  // with that many idle, gathering each channel is faster
inline constexpr int64_t kCorrelationTaps = 1024;        // of one query, among which repeated pixels are found
inline constexpr int64_t kRegionTaps = 256;              // along an axis of a region, kept for all its bins
inline constexpr int64_t kRegionBins = 64;               // are turned into planes together
inline constexpr int64_t kReducedRows = 16, kReducedColumns = 128;  // a tile's running maxima and sums
inline constexpr int64_t kGridPiece = 512;                          // points of an affine grid's row
inline constexpr int64_t kRowElements = 4096;                       // a resize's longer rows are done in pieces

// DeformConv. Where its sums are cut can change their last bits.
inline constexpr int64_t kPlannedTaps = 9;          // of a panel, at one time
inline constexpr int64_t kMostSingleSamples = 4;    // cost less one by one than a vector does
inline constexpr int64_t kSweepLeadRows = 6;        // below the kernel, cover its offsets
inline constexpr int64_t kMostSweptPixels = 4;      // for each tap: larger strides skip most of them
inline constexpr int64_t kChunkBytes = 96 << 10;    // hold a panel's taps of one pack, under kernels of up to 8×8
inline constexpr int64_t kProductBytes = 27 << 10;  // of taps, that stay in the first-level cache for all features
inline constexpr int64_t kDeepestProduct = 1024;    // longer runs of weights gain nothing
inline constexpr int64_t kTapsPerFeature = 2;       // deeper products save little, and read more planes at one time
inline constexpr int64_t kLanesPerFewPoints = 4, kTapsPerFewPoints = 24;  // pay for adding up each point's lanes
inline constexpr int64_t kTileSumBytes = 192 << 10;  // the panels that fit share the weights and pixels that they fetch
inline constexpr int64_t kTileFeatures = 512;        // make the cost of sampling their taps small
inline constexpr int64_t kFeaturesPerTap = 8;        // or small beside that of storing the outputs
inline constexpr int64_t kFewestTileFeatures = 32;   // to pay for starting a tile
inline constexpr int64_t kEnoughConvolutionTiles = 16;  // with fewer, tiles shrink
inline constexpr int64_t kProductsPerTap = 32;          // multiply-adds that take as long as a sample or an output
inline constexpr int64_t kTaskProducts = 1 << 20;       // hide the cost of handing a task to a thread

// Resizes outside the engine, whose own are in engine/tuning.h.
inline constexpr int64_t kMostTinyPixels = 1024;  // of an input volume, for a pack on the stack
inline constexpr int64_t kWidestTinyRow = 16;     // longer ones pay for the work on each row
inline constexpr int64_t kTinyRunPixels = 128;    // are turned into planes together
inline constexpr int64_t kMostColumnTaps = 32;    // of a gradient's input pixel, for vectors to gather them
inline constexpr int64_t kSummedRows = 16;        // of a gradient, that meet in a register

}  // namespace ortops::cpu
