#include "cpp_ops/cpu/engine/engine.h"

#include "cpp_ops/cpu/engine/borders.h"
#include "cpp_ops/cpu/engine/picker.h"
#include "cpp_ops/cpu/engine/walker.h"

namespace ortops::cpu {
namespace {

// A cubic overshoots. Where an axis shrinks, the sums are not made in ONNX Runtime's order, and could overflow where
// its do not. So they stay at a fraction of their size until the end.
std::optional<Stage> WithHeadroom(const Stage& stage) {
#ifdef __aarch64__
  constexpr bool kStockFuses = true;  // its multiply-adds, so its sums overflow in other places than ours
#else
  constexpr bool kStockFuses = false;
#endif
  const auto may_overflow = [](const StageAxis& x) {
    return x.filter == AxisFilter::kCubic || x.filter == AxisFilter::kAntialiasedCubic ||
           (kStockFuses && x.filter == AxisFilter::kAntialiasedLinear);
  };
  const auto differs = [&](const StageAxis& x) { return may_overflow(x) && (kStockFuses || x.resized <= x.in); };
  if (stage.arithmetic != Arithmetic::kAnyOrder || HasFiniteInput(stage) || !FitsFloat32(stage.in_type) ||
      std::none_of(stage.axes.begin(), stage.axes.end(), differs)) {
    return std::nullopt;
  }
  Stage scaled = stage;
  float factor = 1;
  for (StageAxis& axis : scaled.axes) {
    if (may_overflow(axis)) axis.gain = 0.5F, factor *= 2;
  }
  scaled.after.insert(scaled.after.begin(), {Op::kMul, DataType::kFloat32, {factor}});
  if (scaled.softmax) ++*scaled.softmax;
  return scaled;
}

void RunBox(const Stage& stage, Box box, const void* input, void* output, const RowKernels& kernels,
            ScratchPool& pool) {
  const auto is_long = [](const StageAxis& axis) {
    return axis.filter >= AxisFilter::kNearest && axis.kept > kStripOutputs;
  };
  if (const auto axis = std::find_if(box.axes.begin(), box.axes.end(), is_long); axis != box.axes.end()) {
    return ForEachStrip(*axis, kStripOutputs, box.in_offset, box.out_offset,
                        [&] { RunBox(stage, box, input, output, kernels, pool); });
  }
  const bool mixes = std::any_of(box.axes.begin(), box.axes.end(), [](const StageAxis& x) { return Mixes(x.filter); });
  const bool copies = !mixes && stage.before.empty() && stage.after.empty() && stage.in_type == stage.out_type;
  // Vectors change a layout faster than a table of single elements does.
  const auto moves_inside = [&](const StageAxis& x) {
    return x.kept > 1 && x.filter == AxisFilter::kCopy && x.out_stride == 1 &&
           std::any_of(box.axes.begin(), box.axes.end(),
                       [&](const StageAxis& other) { return other.kept > 1 && other.in_stride < x.in_stride; });
  };
  const bool turns = FitsFloat32(stage.in_type) && std::any_of(box.axes.begin(), box.axes.end(), moves_inside);
  (copies && !turns ? Pick : Interpolate)(stage, std::move(box), input, output, kernels, pool);
}

// The axes are the batch, the channels, z, y and x.
template <class AnyJob>
Chain ChainOfImages(const AnyJob& job) {
  Chain chain{std::vector<Stage>(1)};
  Stage& stage = chain.stages[0];
  stage.in_type = stage.out_type = job.type;
  stage.input = job.image;
  stage.output = job.output;
  stage.in_elements = InputElements(job);
  stage.out_elements = job.batch * job.out.batch_stride;
  stage.transformation = job.axes[0].transformation;
  const auto add = [&](int64_t in, int64_t out, int64_t in_stride, int64_t out_stride) {
    stage.axes.push_back({AxisFilter::kCopy, in, out, 0, out, in_stride, out_stride});
  };
  stage.axes.reserve(2 + kMaxRank);
  add(job.batch, job.batch, job.in.batch_stride, job.out.batch_stride);
  add(job.channels, job.channels, job.in.channel_stride, job.out.channel_stride);
  for (int k = kMaxRank - 1; k >= 0; --k) {
    const auto stride = [k](const Layout& layout) {
      return layout.pixel_stride * (k > 0 ? layout.size[0] : 1) * (k > 1 ? layout.size[1] : 1);
    };
    add(job.in.size[k], job.out.size[k], stride(job.in), stride(job.out));
  }
  return chain;
}

StageAxis& SpatialAxis(Chain& chain, int k) { return chain.stages[0].axes.end()[-1 - k]; }

Chain ChainOfInterpolation(const ResizeJob& job, AxisFilter filter) {
  Chain chain = ChainOfImages(job);
  for (int k = 0; k < kMaxRank; ++k) {
    if (job.axes[k].copied) continue;
    StageAxis& axis = SpatialAxis(chain, k);
    axis.filter = filter;
    axis.scale = job.axes[k].runtime_scale;
    if (axis.scale == 0) axis.line = &job.axes[k];
    if (job.type == DataType::kUint8) chain.stages[0].after = {{Op::kSaturate, job.type, {}}};
  }
  return chain;
}

}  // namespace

void RunChain(const Chain& chain, const RowKernels& kernels, Host& host) {
  ScratchPool pool(host);
  void* output = nullptr;
  for (const Stage& stage : chain.stages) {
    const void* input = stage.input != nullptr ? stage.input : output;
    if (stage.out_elements == 0) continue;
    output = stage.output != nullptr ? stage.output : host.Scratch(stage.out_elements * SizeOf(stage.out_type));
    const int64_t offset = FillBorders(stage, output, kernels, pool);
    if (std::any_of(stage.axes.begin(), stage.axes.end(), [](const StageAxis& axis) { return axis.kept == 0; }))
      continue;
    const std::optional<Stage> scaled = WithHeadroom(stage);
    const Stage& safe = scaled ? *scaled : stage;
    RunBox(safe, {safe.axes, stage.in_offset, offset}, input, output, kernels, pool);
  }
}

Chain ChainOf(const ResizeJob& job) { return ChainOfInterpolation(job, AxisFilter::kLinear); }

Chain ChainOf(const ResizeCubicJob& job) {
  Chain chain = ChainOfInterpolation(job, AxisFilter::kCubic);
  chain.stages[0].cubic = job.cubic;
  return chain;
}

Chain ChainOf(const ResizeNearestJob& job) {
  Chain chain = ChainOfImages(job);
  for (int k = 0; k < kMaxRank; ++k) {
    StageAxis& axis = SpatialAxis(chain, k);
    if (job.axes[k].scale != 1 || axis.in != axis.resized) axis.filter = AxisFilter::kNearest;
    axis.scale = job.axes[k].scale;
    axis.rounding = job.axes[k].rounding;
  }
  return chain;
}

}  // namespace ortops::cpu
