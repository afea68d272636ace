// The operator Resize: reads its inputs, and hands its steps to the builder.
#include "cpp_ops/core/prepare.h"

#include <algorithm>

#include "cpp_ops/core/chain/builder.h"
#include "cpp_ops/core/image_shape.h"

namespace ortops {
namespace {

constexpr int64_t kNewAxis = -1;

// The shape that a list of axes makes. Those that it leaves out must have length 1.
Shape Rearranged(const char* name, const Shape& axes, const Shape& shape) {
  if (axes.empty()) return shape;
  Shape result;
  Shape rest = shape;
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    const bool exists = *axis >= 0 && *axis < static_cast<int64_t>(shape.size());
    Require(*axis == kNewAxis || (exists && std::find(axes.begin(), axis, *axis) == axis), name, " is ", axes,
            ", but must list axes of ", shape, " once each, or -1");
    result.push_back(exists ? std::exchange(rest[*axis], 1) : 1);
  }
  Require(std::all_of(rest.begin(), rest.end(), [](int64_t length) { return length == 1; }), name, " is ", axes,
          ", but may leave out only axes of length 1 of ", shape);
  return result;
}

ChainBuilder Start(const ChainAttributes& chain, const Tensor& image) {
  Shape shape = Rearranged("input_axes", chain.input_axes, image.shape);
  const Shape stored = StridesOf(image.shape, NaturalOrder(image.shape.size()));
  Shape strides = stored;
  strides.resize(shape.size());
  for (size_t k = chain.input_axes.size(); k-- > 0;) {
    // A new axis lies just outside the next, so that it changes no order.
    const int64_t outside_next = k + 1 < shape.size() ? strides[k + 1] * shape[k + 1] : 1;
    strides[k] = chain.input_axes[k] == kNewAxis ? outside_next : stored[chain.input_axes[k]];
  }
  return {chain, image, std::move(shape), strides};
}

size_t LengthOf(const Tensor& vector) { return vector.shape.empty() ? 1 : vector.shape[0]; }

void Slice(const ChainAttributes& chain, const Inputs& inputs, ChainBuilder& builder) {
  const Shape axes = ReadAxes("crop_axes", chain.crop_axes, builder.CurrentShape().size(), LengthOf(inputs[kStarts]));
  const Shape starts = ReadIntegers("starts", inputs[kStarts], axes.size());
  const Shape ends = ReadIntegers("ends", inputs[kEnds], axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t length = builder.CurrentShape()[axes[i]];
    const auto place = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + length : at, 0, length); };
    builder.Crop(axes[i], place(starts[i]), std::max<int64_t>(place(ends[i]) - place(starts[i]), 0));
  }
}

// A negative amount crops.
void Pad(const Shape& axes, const Shape& pads, float value, ChainBuilder& builder) {
  constexpr int64_t kMostPadding = int64_t{1} << 60;
  Shape before(builder.CurrentShape().size());
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t length = builder.CurrentShape()[axes[i]];
    const int64_t first = pads[i];
    const int64_t last = pads[axes.size() + i];
    Require(std::min(first, last) > -kMostPadding && std::max({first, last, length}) < kMostPadding &&
                length + first + last >= 0,
            "the padding ", pads, " does not fit the shape ", builder.CurrentShape());
    const int64_t kept = std::max<int64_t>(length + std::min<int64_t>(first, 0) + std::min<int64_t>(last, 0), 0);
    builder.Crop(axes[i], kept > 0 ? std::max<int64_t>(-first, 0) : 0, kept);
    before[axes[i]] = std::clamp<int64_t>(first, 0, length + first + last);
    after[axes[i]] = length + first + last - kept - before[axes[i]];
  }
  builder.Pad(before, after, value);
}

void CenterCropPad(const ChainAttributes& chain, const Inputs& inputs, ChainBuilder& builder) {
  const Shape& shape = builder.CurrentShape();
  const Shape axes = ReadAxes("crop_axes", chain.crop_axes, shape.size(), shape.size());
  const Shape lengths = ReadIntegers("crop_shape", inputs[kCropShape], axes.size());
  Shape pads(2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    Require(lengths[i] >= 0, "crop_shape is ", lengths, ", but must not be negative");
    const int64_t missing = lengths[i] - shape[axes[i]];
    pads[i] = missing / 2;
    pads[axes.size() + i] = missing - missing / 2;
  }
  Pad(axes, pads, 0, builder);
}

// All of the result's axes, as they lie in the output.
Shape OutputOrder(const Shape& output_axes, size_t rank) {
  Shape order = NaturalOrder(rank);
  for (const int64_t axis : output_axes) {
    const auto place = std::find(order.begin(), order.end(), axis);
    if (place != order.end()) std::rotate(place, place + 1, order.end());
  }
  return order;
}

void Resize(const ChainAttributes& chain, const Inputs& inputs, Steps::const_iterator step, ChainBuilder& builder) {
  const Shape& shape = builder.CurrentShape();
  ResizeTarget target = step->op == Op::kResize ? ReadResizeTarget(chain, inputs, shape, builder.CurrentType())
                                                : ReadPoolTarget(chain, shape);
  if (!chain.output_axes.empty() || !chain.input_axes.empty())
    builder.TurnBeforeGrowing(target, OutputOrder(chain.output_axes, shape.size()));
  // The first step at which the last bit of a sum can show, or after which it is lost anyway.
  const auto telling = std::find_if(step + 1, chain.steps.end(), [](const Step& later) {
    return later.op == Op::kCast ? !IsFloating(later.type) : later.op >= Op::kGreater && later.op <= Op::kSoftmax;
  });
  const Op op = telling == chain.steps.end() ? Op::kResize : telling->op;
  const bool compared = Compares(op) || (op == Op::kCast && telling->type == DataType::kBool);
  builder.Resize(std::move(target), op >= Op::kRound && op <= Op::kSaturate && !compared, compared);
}

void Follow(const ChainAttributes& chain, const Inputs& inputs, ChainBuilder& builder) {
  for (auto step = chain.steps.begin(); step != chain.steps.end(); ++step) {
    if (Resizes(step->op)) {
      Resize(chain, inputs, step, builder);
    } else if (step->op == Op::kSlice) {
      Slice(chain, inputs, builder);
    } else if (step->op == Op::kCenterCropPad) {
      CenterCropPad(chain, inputs, builder);
    } else if (step->op == Op::kPad) {
      const size_t rank = builder.CurrentShape().size();
      const Shape axes = ReadAxes("pad_axes", chain.pad_axes, rank, rank);
      Pad(axes, ReadIntegers("pads", inputs[kPads], 2 * axes.size()), step->constants[0], builder);
    } else if (step->op == Op::kGather) {
      Shape channels;
      for (const float channel : step->constants) channels.push_back(static_cast<int64_t>(channel));
      builder.Gather(std::move(channels));
    } else if (step->op == Op::kSoftmax) {
      builder.Softmax();
    } else {
      builder.Elementwise(*step);
    }
  }
}

}  // namespace

Job PrepareResizeChain(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const ChainAttributes& chain = *attributes.chain;
  ChainBuilder builder = Start(chain, inputs[kImage]);
  Follow(chain, inputs, builder);
  const Shape shape = Rearranged("output_axes", chain.output_axes, builder.CurrentShape());
  if (chain.shape_only) {
    void* lengths = outputs.Make(0, DataType::kInt64, {static_cast<int64_t>(shape.size())}).data;
    if (lengths != nullptr) std::copy(shape.begin(), shape.end(), static_cast<int64_t*>(lengths));
    return Zero();
  }
  auto built = std::make_shared<Chain>(builder.Finish(OutputOrder(chain.output_axes, builder.CurrentShape().size())));
  for (const auto& [type, between] : builder.Intermediates()) {
    outputs.RequireStorable("a tensor between the steps", type, between);
  }
  void* output = outputs.Make(0, chain.output_type, shape).data;
  if (output == nullptr) return Zero();
  built->stages.back().output = output;
  return ChainJob{std::move(built)};
}

}  // namespace ortops
