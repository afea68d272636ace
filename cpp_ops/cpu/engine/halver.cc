#include "cpp_ops/cpu/engine/halver.h"

#include "cpp_ops/cpu/parallel.h"

namespace ortops::cpu {
namespace {

bool Halves(const Stage& stage, const StageAxis& axis, const RowKernels& kernels, ScratchPool& pool) {
  if (axis.in / 2 != axis.resized || !Mixes(axis.filter)) return false;
  // Coordinates lie on a line, so three outputs tell.
  for (const int64_t output : {axis.start, axis.start + axis.kept / 2, axis.start + axis.kept - 1}) {
    StackWorkspace<kTableBytes> workspace(pool);
    StageAxis one = axis;
    one.start = output, one.kept = 1;
    const AxisTaps<float> taps = MakeTaps<float>(stage, one, kernels, workspace);
    if (taps.most != 2 || taps.first[0] != 2 * output || taps.Weight(0, 0) != 0.5F || taps.Weight(0, 1) != 0.5F)
      return false;
  }
  return true;
}

bool OnlyAverages(const Stage& stage) {
  const DataType type = stage.in_type;
  if (stage.out_type != type || stage.arithmetic != Arithmetic::kAnyOrder || !stage.before.empty()) return false;
  if (type == DataType::kFloat32) return stage.after.empty();
  const bool rounds = stage.after.size() == 1 && stage.after[0].op == Op::kSaturate && stage.after[0].type == type;
  return rounds && (type == DataType::kUint8 || type == DataType::kUint16 || type == DataType::kInt16);
}

}  // namespace

bool TryToHalve(const Stage& stage, const Geometry& geometry, const void* input, void* output,
                const RowKernels& kernels, ScratchPool& pool) {
  const StageAxis& x = geometry.x;
  const StageAxis& y = geometry.outer[0];
  const StageAxis& depth = geometry.depth;
  const StageAxis batch = geometry.outer.size() > 1 ? geometry.outer[1] : StageAxis{};
  const auto size = static_cast<int64_t>(SizeOf(stage.in_type));
  const bool has_dense_rows = IsPlain(depth) && depth.kept <= 4 && depth.in_stride == 1 && depth.out_stride == 1 &&
                              x.in_stride == depth.kept && x.out_stride == depth.kept;
  const bool fills_vectors = kernels.shuffles && x.kept * depth.kept * size >= 8 * kernels.lanes &&
                             y.kept * x.kept * depth.kept >= kFewestHalvedElements;
  if (!has_dense_rows || !fills_vectors || geometry.outer.size() > 2 || !IsPlain(batch) || !IsPlain(geometry.planes) ||
      !OnlyAverages(stage) || !Halves(stage, x, kernels, pool) || !Halves(stage, y, kernels, pool)) {
    return false;
  }
  const int64_t length = x.kept * depth.kept;
  const int64_t rows = batch.kept * geometry.planes.kept * y.kept;
  const int64_t grain = std::max(kResizeTaskElements / length, rows / kMostResizeTasks);
  ParallelRanges(pool.host, rows, grain, [&](int64_t begin, int64_t end) {
    for (int64_t count = 0; begin < end; begin += count) {
      const int64_t row = begin % y.kept;
      const int64_t plane = begin / y.kept % geometry.planes.kept;
      const int64_t image = begin / y.kept / geometry.planes.kept;
      const int64_t from = geometry.in_offset + image * batch.in_stride + plane * geometry.planes.in_stride +
                           2 * ((y.start + row) * y.in_stride + x.start * x.in_stride);
      const int64_t to =
          geometry.out_offset + image * batch.out_stride + plane * geometry.planes.out_stride + row * y.out_stride;
      count = std::min(end - begin, y.kept - row);
      kernels.halve({static_cast<const std::byte*>(input) + from * size, static_cast<std::byte*>(output) + to * size,
                     stage.in_type, count, length, depth.kept, y.in_stride, y.out_stride});
    }
  });
  return true;
}

}  // namespace ortops::cpu
