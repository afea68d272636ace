// Takes resized rows from a buffer through the steps to the output, in its layout.
#pragma once

#include "cpp_ops/cpu/engine/geometry.h"
#include "cpp_ops/cpu/engine/program.h"

namespace ortops::cpu {

// Dense rows of `pixels` pixels, and the element of the output at which each starts.
struct Chunk {
  float* values;
  int64_t rows, pixels;
  const int64_t* targets;
  int64_t offset;
  float* spare;  // as large as the buffer of `values`
};

inline bool Streams(const Stage& stage) {
  return stage.out_elements * static_cast<int64_t>(SizeOf(stage.out_type)) >= kStreamingBytes;
}

class Delivery {
 public:
  Delivery(const Stage& stage, const Geometry& geometry, void* output, const RowKernels& kernels, Workspace& workspace);

  // Whether a row is a run of the output, and no step changes it.
  bool OnlyCopies() const;
  // Whether rows of so many elements and taps can be mixed on their way into the steps, by DeliverMixed.
  bool TakesTaps(int64_t length, int64_t taps) const;
  // Whether it needs the rows of all planes at once.
  bool JoinsPlanes() const { return joins_planes_; }
  bool Deinterleaves() const { return geometry_.depth.kept > 1 && !is_run_; }
  bool SoftmaxTakesPlanes() const { return stage_.softmax && !is_by_pixel_; }
  // The room for each plane or channel of `count` elements.
  int64_t PitchOf(int64_t count) const { return (DivideUp(count, kernels_.lanes) + 1) * kernels_.lanes; }
  int64_t ChannelsOut() const { return channels_out_; }

  void Deliver(const Chunk& chunk, int64_t plane) const;
  void DeliverMixed(const MixCall<float>& rows, int64_t offset, int64_t plane) const;
  // The planes lie PitchOf apart.
  void DeliverPlanes(const Chunk& chunk) const;

 private:
  void DeliverChannels(const Chunk& planes, int64_t pitch, const StageAxis& axis) const;
  void DeliverPixels(const Chunk& chunk, int64_t channel) const;
  void Store(const Chunk& chunk, int64_t length, int64_t stride, int64_t channel) const;

  const Stage& stage_;
  const Geometry& geometry_;
  std::byte* output_;
  const RowKernels& kernels_;
  int64_t channels_out_;  // of the axis that a Softmax or a change of layout takes whole
  bool is_run_, interleaves_, joins_planes_;
  bool is_by_pixel_;  // the Softmax has a lane for each channel
  Program ahead_of_softmax_, program_;
  int64_t* picks_;
};

}  // namespace ortops::cpu
