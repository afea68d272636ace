// The engine's loops over rows. They are compiled for each instruction set, and the rest of the engine only once.
#pragma once

#include <tuple>

#include "cpp_ops/core/chain/steps.h"
#include "cpp_ops/cpu/engine/taps.h"

namespace ortops::cpu {

// Rows that are each a weighted sum of rows elsewhere. A row's last tap lies furthest on.
template <class Real>
struct RowTaps {
  int64_t rows = 0, most = 1;
  bool mixes = false;         // or else each row copies its one tap
  int64_t* counts = nullptr;  // null where all have `most`
  int64_t* offsets = nullptr;
  Real* weights = nullptr;
  Real* outer_weights = nullptr;  // for corners, whose factors must meet in their order
  int64_t* targets = nullptr;
  int64_t following = 0;  // rows after these in a longer list

  int64_t Count(int64_t row) const { return counts != nullptr ? counts[row] : most; }
  RowTaps Part(int64_t first, int64_t count) const {
    const auto from = [&](auto* array, int64_t each) { return array != nullptr ? array + first * each : nullptr; };
    return {std::min(count, rows - first),
            most,
            mixes,
            from(counts, 1),
            from(offsets, most),
            from(weights, most),
            from(outer_weights, most),
            from(targets, 1),
            std::max<int64_t>(rows - first - count, 0)};
  }
};

// It has no branch, so that the compiler makes vectors of it.
inline bool AreEvenlySpaced(const int64_t* places, int64_t count, int64_t pitch) {
  uint64_t differences = 0;
  for (int64_t i = 1; i < count; ++i) differences |= static_cast<uint64_t>(places[i] - places[i - 1] - pitch);
  return differences == 0;
}

// Makes `length` elements for each row of one list and each of another, as a sum over the taps of both. Runs that are
// shorter than a vector spill, so they must go to a buffer, in rising order.
template <class Real>
struct MixCall {
  const void *from, *end;  // `end` bounds what may be read
  DataType type;
  const RowTaps<Real>*outer, *inner;
  int64_t length;
  Real* to;
  int64_t outer_pitch, inner_pitch;  // there, or 0 for the lists' targets
  int64_t lead;                      // how many inner rows ahead to prefetch, if any
  int64_t ahead;                     // or how many elements, where the list is shorter than that
  bool streams;
  bool is_signed, to_float;  // in fixed point
};

// For each element of a row, the indices and the weights of its taps: `stride` of them for each tap, in whole vectors.
template <class Real>
struct ElementTaps {
  int64_t length, stride, taps;
  int32_t* indices;
  Real* weights;     // null where it copies
  int32_t* bases;    // for each vector and tap, the least index. For words, the byte that each lane's load starts at
  uint8_t* reaches;  // for each vector, the way to fetch its taps
};

// For each pixel of a piece, the run of a row that holds its taps.
template <class Real>
struct PixelRuns {
  AxisTaps<Real> x;
  int64_t first_output, pixels, first_input;
  int64_t stride, taps;  // of the input's pixels, up to 4; 2 or 4
  int64_t depth;
  const int64_t* channels;  // the offset of each of the `depth` elements in its pixel
  int64_t pitch;            // of the planes that it makes
  int64_t prefetched;       // bytes for each vector
  const int32_t* starts;
  const Real* weights;   // for each vector and tap
  const int64_t* edges;  // the pixels whose run would leave the row. They are made one by one
  int64_t edge_count;
};

// What is loaded for a run: whole blocks of 16 bytes, and 4, 8 or 16 for the rest.
constexpr int64_t RunBytes(int64_t bytes) {
  const int64_t rest = (bytes - 1) % 16 + 1;
  return bytes - rest + (rest <= 4 ? 4 : rest <= 8 ? 8 : 16);
}

// The pass along x, with the taps of each row in the same sum. It goes to a buffer, whose rows it spills into.
template <class Real>
struct TappedCall {
  const void* from;
  DataType type;
  const RowTaps<Real>* rows;
  Real* to;
};

// Resizes rows along x, and stores whole vectors at their targets. Without offsets the rows lie `pitch`
// apart and with four vectors to spare.
template <class Real>
struct AlongCall {
  const void* from;
  DataType type;
  const int64_t* offsets;
  int64_t pitch, rows;
  Real* to;
  const int64_t* targets;
  int64_t lead = 0;  // how many elements on the next call's rows lie
};

// Some pixels of one group, and what the window must take in before they are made.
struct TurnedRun {
  int64_t first, end;     // of the pixels
  int64_t begin;          // the column that the window then starts with
  int64_t dropped, kept;  // columns at its start, and those after them that move there
  int64_t added;
};

// Pixels are turned back in groups.
constexpr int64_t TurnedGroup(bool is_fixed_point, int64_t lanes) { return is_fixed_point ? 16 : lanes; }

// A piece of a row, for the pass that gives each row a lane. In fixed point, it makes rows of bytes.
template <class Real>
struct TurnedTaps {
  AxisTaps<Real> x;
  int64_t first_output, outputs, first_input;
  int64_t span, pixel_stride;  // in elements
  int64_t depth;
  const int64_t* channels;  // the offset of each of the `depth` elements in its pixel
  int64_t pitch;            // of the planes that it makes, or 0 for pixels
  int64_t columns;          // that the window holds, each a vector
  const TurnedRun *runs, *runs_end;
};

inline constexpr int64_t kStepVectors = 8;  // pass through the steps together

struct BoundStep {
  Op op;
  DataType type;
  const float* constants;
  const float* pattern;  // null for one constant. Else those of interleaved channels, with kStepVectors to spare
  float truth;           // what a comparison that holds gives
};

// How the values become integers: by the rules of Cast, of Saturate, or not at all since they are the bits already.
enum class Conversion : uint8_t { kCast, kSaturate, kNone };

// Programs with a loop of their own, for a value times `gain`: it is compared with `threshold`, or cast to a byte, or
// known to lie far inside the range of int32 and rounded.
enum class Shortcut : uint8_t { kNone, kAbove, kFrom, kTruncate, kRound };

struct Program {
  const BoundStep* steps = nullptr;
  int64_t count = 0, period = 1;  // of the patterns
  DataType type = DataType::kFloat32;
  Conversion conversion = Conversion::kCast;
  std::pair<float, float> range;
  bool streams = false;
  Shortcut shortcut = Shortcut::kNone;
  float gain = 1, threshold = 0;
};
inline constexpr int64_t kInterleaved = -1;  // in place of a channel
inline constexpr int64_t kMostFusedTaps = 16;

// Copies lines by shuffling blocks, each from its own place. A block's store spills into the next.
struct PickCall {
  const std::byte *from, *end;
  std::byte* to;
  const int64_t *sources, *targets;  // of each line, in bytes
  int64_t lines, spilling_lines;
  int64_t unit, units;     // the bytes that are copied together, and how many make a line
  const int64_t* offsets;  // of each unit
  bool doubles;            // whether a line is a run of the input, with each unit twice
  int64_t twin;            // where it does: how far on the same line is written again, or 0
  bool streams;            // where it does: past the cache
  int64_t blocks, reach;
  int64_t block_bytes;                           // bytes are shuffled in 16, and words in more
  const int64_t *block_sources, *block_targets;  // the second has the line's end too
  const std::byte* patterns;
};

// Makes rows of `length` elements from twice as many rows, twice as long. Pixels have up to four channels.
struct HalveCall {
  const void* from;
  void* to;
  DataType type;
  int64_t rows, length, depth, in_pitch, out_pitch;
};

// Makes the antialiased windows around some coordinates, from -1 to `inputs`, each with `room` for its weights. One
// that lies outside the axis gets a count of 0, and is left to the caller.
struct WindowsCall {
  const float* coordinates;
  int64_t outputs, inputs;
  float support, narrowing, a;
  bool cubic, folds;
  bool guards;  // keeps the sum of the weights from rounding to above 1
  int64_t room;
  int64_t *first, *counts;
  float* weights;
};

template <class Real>
struct TypedKernels {
  void (*mix)(const MixCall<Real>&);
  void (*classify)(ElementTaps<Real>&);  // fills in `bases` and `reaches`
  void (*look_up)(const AlongCall<Real>&, const ElementTaps<Real>&);
  void (*fetch)(const AlongCall<Real>&, const ElementTaps<Real>&);
  void (*turn)(const AlongCall<Real>&, const TurnedTaps<Real>&, Real* window);
  // Makes a plane of each channel of the input, or with room for those in `spare`, pixels.
  void (*gather)(const TappedCall<Real>&, const PixelRuns<Real>&, Real* spare);
};

struct RowKernels {
  int64_t lanes;
  bool shuffles;  // whether a shuffle by a table is one instruction
  std::tuple<TypedKernels<float>, TypedKernels<double>, TypedKernels<int32_t>> typed;
  // The taps of each vector lie within 2 vectors from its base, or for 1 those of each four lanes within 16 bytes.
  void (*words)(const TappedCall<float>&, const ElementTaps<float>&, int64_t vectors);
  // For two taps along x, and one outer row that copies. The inner rows have one, two or four taps.
  void (*mix_and_look_up)(const MixCall<float>&, const ElementTaps<float>&);
  void (*look_up_corners)(const TappedCall<float>&, const ElementTaps<float>&);
  void (*fetch_corners)(const TappedCall<float>&, const ElementTaps<float>&);
  // These read and write whole vectors in their buffers.
  void (*steps)(const Program&, int64_t channel, const float* from, int64_t count, void* to);
  // Mixes rows of floats on their way into the steps. They go to their targets in `to`, and not to the call's.
  void (*mix_steps)(const Program&, int64_t channel, const MixCall<float>&, void* to);
  void (*softmax)(float* planes, int64_t channels, int64_t pitch, int64_t count);
  void (*softmax_of_pixels)(float* pixels, int64_t channels, int64_t count);
  void (*interleave)(const float* planes, const int64_t* picks, int64_t pitch, int64_t channels, int64_t count,
                     float* pixels);
  void (*deinterleave)(const float* pixels, int64_t channels, int64_t count, float* planes, int64_t pitch);
  void (*pick)(const PickCall&);
  void (*stream)(const std::byte* from, int64_t bytes, std::byte* to);  // copies past the cache
  void (*halve)(const HalveCall&);
  void (*windows)(const WindowsCall&);
  void (*finish_streaming)();

  template <class Real>
  const TypedKernels<Real>& Of() const {
    return std::get<TypedKernels<Real>>(typed);
  }
};

}  // namespace ortops::cpu
