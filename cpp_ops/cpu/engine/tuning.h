// The thresholds of the resize engine, with their reasons.
#pragma once

#include <algorithm>

#include "cpp_ops/cpu/tuning.h"

namespace ortops::cpu {

inline constexpr int64_t kTableBytes = 24 << 10, kWorkspaceBytes = 224 << 10;  // on the stack; more is allocated
inline constexpr int64_t kLeastScratchBytes = 64 << 10;  // from the host, which refuses what the process cannot hold
inline constexpr int64_t kStripOutputs = 16384;        // a longer axis is done in parts, so that its tables stay small
inline constexpr int64_t kCoordinateBlock = 128;       // of outputs fill a loop of vectors, and stay on the stack
inline constexpr int64_t kMostVectorTaps = 128;        // of a window; vectors of more would fill the cache
inline constexpr int64_t kLineElements = 2048;         // of a piece of a row, so that a few fit the first-level cache
inline constexpr int64_t kUnbufferedElements = 16384;  // the same, where no buffer holds one: memory likes long runs
inline constexpr int64_t kRingBytes = 128 << 10;       // rows that wait for the pass along y
inline constexpr int64_t kChunkElements = 4096;        // go from one pass to the next in the first-level cache
inline constexpr int64_t kTurnedColumns = 384;         // the same, where each is a vector
inline constexpr int64_t kTurnedSpan = 1024;           // of the rows that wait to be turned, a vector's lanes of them
inline constexpr int64_t kFewestRowBlocks = 2;         // of the steps, to pay for a last one that overlaps
inline constexpr int64_t kListedRows = 256;            // share the calls of a step
inline constexpr int64_t kFewestLoadedRows = 6;        // share the work on the tables of a row
inline constexpr int64_t kFewestTableUses = 4;         // pay for a table with an entry for each element of a plane
inline constexpr int64_t kWidestPixel = 1024;          // more channels pay for a row of their own
inline constexpr int64_t kMostInterleavedPlanes = 4;   // have shuffles of their own
inline constexpr int64_t kMostLookedUpTaps = 4;        // more are cheaper with a row in each lane
inline constexpr int64_t kRowCost = 64;                // in elements
inline constexpr int64_t kResizeTaskElements = 8 * kTaskElements;  // a task starts with an empty ring
inline constexpr int64_t kMostResizeTasks = 32;                    // so more would cost more than they balance
inline constexpr int64_t kBandTaps = 12;  // a band loads its first taps again, so it has that many times as many rows
inline constexpr int64_t kShortestStreamedRun = 4096;  // bytes, unless it fills its vectors: its ends stall the stream
inline constexpr int64_t kWordRows = 16;               // keep their lines in the first-level cache
inline constexpr double kShrinkingStep = 1.25;  // from which taps come straight from the input, and not from whole rows
inline constexpr double kSharedRowStep = 0.8;   // of the taps: closer outputs share rows that those two passes made
inline constexpr int64_t kOneLoopElements = 1 << 20;  // a smaller input comes from a cache, faster than it is shuffled
inline constexpr int64_t kOneLoopLeadBytes = 3072;    // are prefetched ahead in each row, to keep memory busy
inline constexpr int64_t kCornerRows = 16;            // share the work on the tables of a vector
inline constexpr int64_t kTurnedPixelElements = 32768;  // wide pixels go to planes in runs, as far as the cache allows
inline constexpr int64_t kWordLanes = 16;               // only AVX-512 shuffles words from two vectors at once
inline constexpr int64_t kOutputLeadBytes = 4096;       // a line is written in far less time than it takes to come
inline constexpr int64_t kLeadBytes = 1024;             // rows ahead that are prefetched cover so many
// Rows are mixed and looked up in one loop if the memory hides its work. It does not where more outputs than this share
// each input, where taps lie further apart, or where a row is mostly its last, partial vector.
constexpr bool FitsOneLoop(double step, int64_t outputs) { return step >= 0.75 && step <= 3 && outputs >= 16; }
// The rows of a chunk share the work on their tables. Where it holds few, that pays for leaving the first-level cache.
constexpr int64_t LookedUpRows(int64_t span) {
  return std::max(kChunkElements / span, std::clamp<int64_t>(2 * kChunkElements / span, 1, 8));
}
// Narrower pixels and rows would leave most of a vector empty, so several share one.
constexpr int64_t NarrowestPixel(int64_t lanes) { return lanes < 8 ? 4 : lanes < 16 ? 5 : 6; }
// Pixels of one or two channels are gathered once a few permutes no longer reach their taps.
constexpr double GatheredStep(int64_t lanes) { return lanes < 16 ? 2.5 : 5; }
// Past so many elements for each tap, reading whole rows costs more than fetching the taps one by one.
constexpr int64_t SparsestRow(int64_t lanes) { return lanes < 16 ? lanes / 2 : 6; }

// Short rows, and few.
inline constexpr int64_t kNarrowRowEntries = 4;        // of a table are listed in the time that a row of its own costs
inline constexpr int64_t kSparseStep = 6;              // taps so far apart are fetched one by one in any arrangement
inline constexpr int64_t kNarrowestSparseRow = 16;     // of such taps, that hides what a row costs
inline constexpr int64_t kJoinedOutputs = 128;         // of a row hide what it costs by itself
inline constexpr int64_t kJoinedInputs = 512;          // do so too, and more would only lengthen its table
inline constexpr int64_t kFewestJoinedRows = 256;      // pay for a second plan, for those that are left over
inline constexpr int64_t kFewestPlaneRows = 12;        // pay for the calls of a plane of their own
inline constexpr int64_t kFewestListUses = 8;          // pay for the lists of short rows
inline constexpr int64_t kMostFetchedTaps = 8;         // of a whole row, that cost less one by one than a vector does
inline constexpr int64_t kMostFetchedCorners = 8;      // outputs of a row; for more, fetching vectors pays for the ring
inline constexpr int64_t kFewestRunOutputs = 32;       // of one channel pay for a call of the runs for each row
inline constexpr int64_t kPixelTapCost = 2;            // a tap of a pixel costs as much as so many of a turned column
inline constexpr int64_t kFewestHalvedElements = 512;  // of a plane pay for the patterns of its shuffles

// Stages that only copy.
inline constexpr int64_t kFewestBlockUses = 8;           // pay for the patterns of a line that is picked
inline constexpr int64_t kStreamedCopyBytes = 32 << 20;  // a smaller copy may fit a large cache, and is then faster
inline constexpr int64_t kCopiedRunBytes = 64;           // fill any vector, and are copied as one unit
inline constexpr int64_t kRepeatedLineBytes = 512;  // a shorter line is picked again sooner than its stores can be read
inline constexpr int64_t kShortLinePieces = 4;      // blocks or units whose table fits the registers
inline constexpr int64_t kPickedLineBytes = 128, kLongestPickedLine = 256 << 10;  // shorter lines are joined
inline constexpr int64_t kNarrowBlockStep = 4;  // picks so far apart would leave a whole vector almost unused
// The most blocks that cost less than copying a line's units one by one. A block of 16 bytes, or of a short line, costs
// as much as two units. One with room for `wide_units` crosses cache lines, and competes with a loop that is faster
// where each pixel is one unit.
constexpr int64_t MostBlocks(int64_t units, int64_t wide_units, bool splits_pixels) {
  const int64_t cost = wide_units == 0 ? 2 : splits_pixels ? 3 : std::max<int64_t>(wide_units * 2 / 5, 4);
  return std::max(units / cost, std::min(units / 2, kShortLinePieces));
}

// The heads.
inline constexpr int64_t kStoredElements = 65536;    // of a head's part: they stay in the cache, and pay for its tables
inline constexpr int64_t kTurnedHeadGrowth = 3;      // pays for a copy of channels-last scores with the channels first
inline constexpr int64_t kFewestTurnedScores = 8;    // of a channels-last point: fewer are gathered as fast
inline constexpr int64_t kFewestScoresByPoint = 48;  // pay for adding up the lanes of each point's softmax
inline constexpr int64_t kNarrowestStretchedRow = 16;  // of a head: narrower rows share their vectors

}  // namespace ortops::cpu
