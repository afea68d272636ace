#include "cpp_ops/cpu/engine/delivery.h"

#include <cmath>
#include <cstring>

namespace ortops::cpu {
namespace {

constexpr int64_t kScattered = 256;  // elements at a time

void Scatter(const void* values, int64_t count, DataType type, void* output, int64_t stride) {
  VisitBits(type, [&](auto zero) {
    using Bits = decltype(zero);
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(static_cast<Bits*>(output) + i * stride, static_cast<const Bits*>(values) + i, sizeof(Bits));
    }
  });
}

}  // namespace

Delivery::Delivery(const Stage& stage, const Geometry& geometry, void* output, const RowKernels& kernels,
                   Workspace& workspace)
    : stage_(stage), geometry_(geometry), output_(static_cast<std::byte*>(output)), kernels_(kernels) {
  const bool in_depth = geometry.channels == Channels::kDepth || (geometry.depth.kept > 1 && !stage.softmax);
  const StageAxis& axis = in_depth ? geometry.depth : geometry.planes;
  channels_out_ = stage.softmax_picks.empty() ? axis.kept : static_cast<int64_t>(stage.softmax_picks.size());
  const auto fills_pixels = [&](const StageAxis& inner, int64_t count) {
    return (count == 1 || inner.out_stride == 1) && geometry.x.out_stride == count;
  };
  is_run_ = fills_pixels(geometry.depth, geometry.depth.kept);
  interleaves_ = channels_out_ > 1 && fills_pixels(axis, channels_out_) && (in_depth || geometry.depth.kept == 1);
  joins_planes_ = !in_depth && (stage.softmax || interleaves_);

  const Step* steps = stage.after.data();
  const size_t first = stage.softmax ? *stage.softmax + 1 : 0;
  is_by_pixel_ = stage.softmax && in_depth && stage.softmax_picks.empty() && axis.kept >= kFewestScoresByPoint;
  if (stage.softmax) {
    const Interleaving pixel{is_by_pixel_ ? axis.kept : 1};
    ahead_of_softmax_ = Bind(steps, steps + first - 1, DataType::kFloat32, pixel, kernels.lanes, workspace);
  }
  const bool patterned = interleaves_ && (geometry.channels == Channels::kDepth || !in_depth);
  program_ = Bind(steps + first, steps + stage.after.size(), stage.out_type, {patterned ? channels_out_ : 1},
                  kernels.lanes, workspace);
  program_.streams = Streams(stage);
  // A tame cubic keeps the sums far inside the range of int32.
  if (program_.count == 0 && program_.conversion == Conversion::kSaturate && HasFiniteInput(stage) &&
      SizeOf(stage.in_type) <= 2 && stage.out_type != DataType::kInt8 && stage.arithmetic == Arithmetic::kAnyOrder &&
      std::fabs(stage.cubic.a) <= 2 && !stage.cubic.exclude_outside && !stage.softmax) {
    program_.shortcut = Shortcut::kRound;
  }
  picks_ = workspace.Take<int64_t>(stage.softmax || joins_planes_ ? channels_out_ : 0);
  for (int64_t c = 0; (stage.softmax || joins_planes_) && c < channels_out_; ++c) {
    picks_[c] = stage.softmax_picks.empty() ? c : stage.softmax_picks[c];
  }
}

bool Delivery::OnlyCopies() const {
  const bool is_real = stage_.out_type == DataType::kFloat32 || stage_.out_type == DataType::kFloat64;
  return is_real && is_run_ && stage_.after.empty() && !joins_planes_;
}

// Short rows share their blocks of vectors in a buffer.
bool Delivery::TakesTaps(int64_t length, int64_t taps) const {
  const int64_t block = kStepVectors * kernels_.lanes;
  const bool fills_blocks =
      length % block == 0 || length >= (program_.shortcut == Shortcut::kNone ? kFewestRowBlocks : 1) * block;
  return is_run_ && !joins_planes_ && !stage_.softmax && fills_blocks && taps <= kMostFusedTaps;
}

void Delivery::DeliverMixed(const MixCall<float>& rows, int64_t offset, int64_t plane) const {
  void* to = output_ + offset * static_cast<int64_t>(SizeOf(stage_.out_type));
  kernels_.mix_steps(program_, geometry_.channels == Channels::kDepth ? kInterleaved : plane, rows, to);
}

// Joins the rows that follow each other in the output.
void Delivery::Store(const Chunk& chunk, int64_t length, int64_t stride, int64_t channel) const {
  const auto size = static_cast<int64_t>(SizeOf(stage_.out_type));
  for (int64_t row = 0, end = 1; row < chunk.rows; row = end++) {
    if (row == 0 && AreEvenlySpaced(chunk.targets, chunk.rows, length * stride)) end = chunk.rows;
    while (end < chunk.rows && chunk.targets[end] - chunk.targets[end - 1] == length * stride) ++end;
    std::byte* to = output_ + (chunk.offset + chunk.targets[row]) * size;
    const float* from = chunk.values + row * length;
    const int64_t count = (end - row) * length;
    if (stage_.out_type == DataType::kFloat64) {  // so is the buffer
      std::memcpy(to, from + row * length, count * size);
    } else if (stride == 1) {
      kernels_.steps(program_, channel, from, count, to);
    } else {
      for (int64_t done = 0; done < count; done += kScattered) {
        int64_t stored[kScattered];
        Program cached = program_;
        cached.streams = false;
        kernels_.steps(cached, channel, from + done, std::min(kScattered, count - done), stored);
        Scatter(stored, std::min(kScattered, count - done), stage_.out_type, to + done * stride * size, stride);
      }
    }
  }
}

// `channel` is that of all the elements, or kInterleaved.
void Delivery::DeliverPixels(const Chunk& chunk, int64_t channel) const {
  const StageAxis& depth = geometry_.depth;
  if (is_run_) return Store(chunk, chunk.pixels * depth.kept, 1, channel);
  if (depth.kept == 1) return Store(chunk, chunk.pixels, geometry_.x.out_stride, channel);
  const int64_t pitch = PitchOf(chunk.rows * chunk.pixels);
  kernels_.deinterleave(chunk.values, depth.kept, chunk.rows * chunk.pixels, chunk.spare, pitch);
  for (int64_t c = 0; c < depth.kept; ++c) {
    const Chunk plane{
        chunk.spare + c * pitch, chunk.rows, chunk.pixels, chunk.targets, chunk.offset + c * depth.out_stride, nullptr};
    Store(plane, chunk.pixels, geometry_.x.out_stride, channel == kInterleaved ? c : channel);
  }
}

void Delivery::DeliverChannels(const Chunk& planes, int64_t pitch, const StageAxis& axis) const {
  const bool in_depth = &axis == &geometry_.depth;
  const int64_t count = planes.rows * planes.pixels * (in_depth ? 1 : geometry_.depth.kept);
  if (stage_.softmax) {
    for (int64_t c = 0; ahead_of_softmax_.count > 0 && c < axis.kept; ++c) {
      kernels_.steps(ahead_of_softmax_, c, planes.values + c * pitch, count, planes.values + c * pitch);
    }
    kernels_.softmax(planes.values, axis.kept, pitch, count);
  }
  if (interleaves_) {
    kernels_.interleave(planes.values, picks_, pitch, channels_out_, count, planes.spare);
    const Chunk pixels{planes.spare, planes.rows, planes.pixels, planes.targets, planes.offset, nullptr};
    return Store(pixels, planes.pixels * channels_out_, 1, kInterleaved);
  }
  for (int64_t c = 0; c < channels_out_; ++c) {
    Chunk plane = planes;
    plane.values += picks_[c] * pitch;
    plane.offset += c * axis.out_stride;
    in_depth ? Store(plane, plane.pixels, geometry_.x.out_stride, c) : DeliverPixels(plane, c);
  }
}

void Delivery::Deliver(const Chunk& chunk, int64_t plane) const {
  if (!stage_.softmax) return DeliverPixels(chunk, geometry_.channels == Channels::kDepth ? kInterleaved : plane);
  if (const int64_t count = chunk.rows * chunk.pixels; is_by_pixel_) {
    if (ahead_of_softmax_.count > 0)
      kernels_.steps(ahead_of_softmax_, kInterleaved, chunk.values, count * channels_out_, chunk.values);
    kernels_.softmax_of_pixels(chunk.values, channels_out_, count);
    return DeliverPixels(chunk, kInterleaved);
  }
  const int64_t pitch = PitchOf(chunk.rows * chunk.pixels);
  kernels_.deinterleave(chunk.values, geometry_.depth.kept, chunk.rows * chunk.pixels, chunk.spare, pitch);
  Chunk planes = chunk;
  std::swap(planes.values, planes.spare);
  DeliverChannels(planes, pitch, geometry_.depth);
}

void Delivery::DeliverPlanes(const Chunk& chunk) const {
  DeliverChannels(chunk, PitchOf(chunk.rows * chunk.pixels * geometry_.depth.kept), geometry_.planes);
}

}  // namespace ortops::cpu
