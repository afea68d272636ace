#include "cpp_ops/core/chain/target.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ortops {
namespace {

using Axes = std::vector<StageAxis>;

// On a longer axis, one index that is rounded otherwise is too small a share to pay for.
constexpr int64_t kLongestHalvedAxis = 16;

size_t CountOf(const Tensor& tensor) {
  if (!tensor.given || IsEmpty(tensor.shape)) return 0;
  return static_cast<size_t>(
      std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies<>()));
}

float FloatAt(const Tensor& tensor, size_t index) {
  const double value = static_cast<const double*>(tensor.data)[index];
  return std::fabs(value) >= 0x1p128 ? std::copysign(INFINITY, value < 0 ? -1.0F : 1.0F) : static_cast<float>(value);
}

Axes Unchanged(const Shape& shape) {
  Axes axes(shape.size());
  for (size_t k = 0; k < shape.size(); ++k) axes[k].in = axes[k].resized = shape[k];
  return axes;
}

void Scale(StageAxis& axis, float scale, bool to_nearest) {
  const float length = scale * static_cast<float>(axis.in);
  Require(length < 0x1p62F, "the scale ", scale, " on an axis of length ", axis.in,
          " makes the output too large: it must stay under 2^48 bytes");
  axis.scale = scale;
  axis.resized = static_cast<int64_t>(to_nearest ? std::round(length) : length);
}

void ReadScales(const Tensor& scales, const Shape& listed, Axes& axes) {
  Require(CountOf(scales) == listed.size(), "scales has shape ", scales.shape, ", but must have ", listed.size(),
          " elements");
  for (size_t i = 0; i < listed.size(); ++i) {
    const float scale = FloatAt(scales, i);
    Require(std::isfinite(scale) && scale > 0, "scales holds ", scale, ", but a scale must be positive and finite");
    Scale(axes[listed[i]], scale, false);
  }
}

void ReadSizes(const ChainAttributes& chain, const Tensor& tensor, const Shape& listed, Axes& axes) {
  const Shape sizes = ReadIntegers("sizes", tensor, listed.size());
  const bool smallest = chain.policy == Policy::kNotLarger;
  std::optional<float> common;
  // ONNX Runtime's policies pass over an axis that is counted from the back, and leave it as it is.
  const auto obeys_policy = [&](size_t i) { return chain.axes.empty() || chain.axes[i] >= 0; };
  for (size_t i = 0; i < listed.size(); ++i) {
    StageAxis& axis = axes[listed[i]];
    Require(axis.in == 0 ? sizes[i] == 0 : sizes[i] >= 0, "sizes is ", sizes,
            ", but a length must not be negative, and must be 0 on an axis that is empty");
    const float scale = axis.in == 0 ? 1 : static_cast<float>(sizes[i]) / static_cast<float>(axis.in);
    if (chain.policy == Policy::kStretch) axis.scale = scale, axis.resized = sizes[i];
    if (obeys_policy(i) && (!common || (scale < *common) == smallest)) common = scale;
  }
  for (size_t i = 0; chain.policy != Policy::kStretch && common && i < listed.size(); ++i) {
    if (obeys_policy(i)) Scale(axes[listed[i]], *common, true);
  }
}

void ReadRoi(const Tensor& roi, const Shape& listed, Axes& axes) {
  const size_t count = CountOf(roi);
  Require(count == 0 || count == 2 * listed.size() || count == 2 * axes.size(), "roi has shape ", roi.shape,
          ", but must have ", 2 * listed.size(), " elements");
  for (size_t i = 0; i < count / 2; ++i) {
    StageAxis& axis = axes[count == 2 * listed.size() ? listed[i] : i];
    axis.roi[0] = FloatAt(roi, i);
    axis.roi[1] = FloatAt(roi, count / 2 + i);
  }
}

// Chooses as ONNX Runtime chooses among its kernels.
void ChooseFilters(const ChainAttributes& chain, DataType type, ResizeTarget& target) {
  Axes& axes = target.axes;
  const size_t rank = axes.size();
  const bool channels_last = rank == 4 && axes[0].scale == 1 && axes[1].scale != 1 && axes[3].scale == 1;
  const bool grows = std::any_of(axes.begin(), axes.end(), [](const StageAxis& x) { return x.resized > x.in; });
  const bool shrinks = std::any_of(axes.begin(), axes.end(), [](const StageAxis& x) { return x.scale < 1; });
  const bool cubic = chain.mode == Interpolation::kCubic;
  const bool bytes = SizeOf(type) == 1;
  const auto finish = [&](Op op) {
    if (!IsFloating(type)) target.finish.push_back({op, type, {}});
  };
  const Op round = type == DataType::kInt32 ? Op::kRoundAway : Op::kSaturate;

  AxisFilter filter = AxisFilter::kNearest;
  bool copies_equal_lengths = false;
  if (chain.mode == Interpolation::kArea) {
    filter = grows ? AxisFilter::kAreaOfTwoTaps : AxisFilter::kArea;
    copies_equal_lengths = true;
    finish(round);
  } else if (chain.mode == Interpolation::kNearest) {
    for (StageAxis& axis : axes)
      axis.rounding = chain.rounding.value_or(axis.scale < 1 ? Rounding::kCeil : Rounding::kFloor);
  } else if (chain.antialias || (cubic && channels_last && !shrinks)) {
    filter = cubic ? AxisFilter::kAntialiasedCubic : AxisFilter::kAntialiasedLinear;
    copies_equal_lengths = true;
    target.exact = bytes ? Arithmetic::kFixedPoint : Arithmetic::kInOrder;
    if (!bytes) finish(round);
  } else if (cubic) {
    filter = AxisFilter::kCubic;
    target.exact = Arithmetic::kInOrder;
    finish(round);
  } else if (bytes && channels_last) {
    filter = AxisFilter::kLinearIn10Bits;
    // ONNX Runtime's sum is exact, so one that is whole must not be rounded to just below.
    target.finish.push_back({Op::kMul, DataType::kFloat32, {1 + 0x1p-21F}});
    finish(Op::kTruncate);
  } else {
    filter = AxisFilter::kLinear;
    target.exact = Arithmetic::kCorners;
    finish(SizeOf(type) == 2 ? round : Op::kTruncate);
  }

  const size_t first = rank <= 3 ? 0 : channels_last ? 1 : 2;
  for (size_t k = 0; k < rank; ++k) {
    StageAxis& axis = axes[k];
    if (axis.resized != axis.in || (axis.scale != 1 && !copies_equal_lengths)) {
      axis.filter = filter;
    } else if (filter == AxisFilter::kLinear && rank <= 5 && k >= first && !(channels_last && k == 3) &&
               axis.in <= kLongestHalvedAxis) {
      axis.halved = axis.in - 1;
    }
  }
}

}  // namespace

Shape ReadAxes(const char* name, Shape axes, size_t rank, size_t count) {
  if (axes.empty()) {
    Require(count <= rank, "there are ", count, " lengths for ", rank, " axes, and no ", name);
    axes.resize(count);
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
  }
  const auto limit = static_cast<int64_t>(rank);
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    Require(*axis >= -limit && *axis < limit, name, " has the axis ", *axis, ", but the rank is ", rank);
    if (*axis < 0) *axis += limit;
    Require(std::find(axes.begin(), axis, *axis) == axis, name, " has the axis ", *axis, " twice");
  }
  return axes;
}

Shape ReadIntegers(const char* name, const Tensor& tensor, size_t count) {
  Require(tensor.given, "the input ", name, " is missing");
  Require(CountOf(tensor) == count, name, " has shape ", tensor.shape, ", but must have ", count, " elements");
  const auto* first = static_cast<const int64_t*>(tensor.data);
  return {first, first + count};
}

ResizeTarget ReadResizeTarget(const ChainAttributes& chain, const Inputs& inputs, const Shape& shape, DataType type) {
  ResizeTarget target{Unchanged(shape), Arithmetic::kAnyOrder, {}};
  const Shape listed = ReadAxes("axes", chain.axes, shape.size(), shape.size());
  const bool has_scales = CountOf(inputs[kScales]) > 0;
  Require(has_scales != (CountOf(inputs[kSizes]) > 0), "one of scales and sizes must be given, and not both");
  has_scales ? ReadScales(inputs[kScales], listed, target.axes) : ReadSizes(chain, inputs[kSizes], listed, target.axes);
  // Where no length changes, ONNX Runtime copies, whatever the scales are.
  if (std::all_of(target.axes.begin(), target.axes.end(), [](const StageAxis& x) { return x.resized == x.in; })) {
    return {Unchanged(shape), Arithmetic::kAnyOrder, {}};
  }
  if (chain.transformation == Transformation::kCropAndResize) ReadRoi(inputs[kRoi], listed, target.axes);
  ChooseFilters(chain, type, target);
  return target;
}

ResizeTarget ReadPoolTarget(const ChainAttributes& chain, const Shape& shape) {
  const Shape& kernel = chain.kernel_shape;
  Require(shape.size() == kernel.size() + 2, "kernel_shape is ", kernel, ", which does not fit the shape ", shape);
  ResizeTarget target{Unchanged(shape), Arithmetic::kAnyOrder, {}};
  float count = 1;
  for (size_t k = 0; k < kernel.size(); ++k) {
    StageAxis& axis = target.axes[k + 2];
    axis.pool = std::min(kernel[k], axis.in);  // as in ONNX Runtime, a shorter axis gives one average
    if (axis.pool <= 1) continue;
    axis.filter = AxisFilter::kPool;
    axis.resized = axis.in / axis.pool;
    count *= static_cast<float>(axis.pool);
  }
  target.finish.push_back({Op::kDiv, DataType::kFloat32, {count}});
  return target;
}

std::pair<int64_t, int64_t> FindInside(const StageAxis& axis) {
  const bool antialiased =
      axis.filter == AxisFilter::kAntialiasedLinear || axis.filter == AxisFilter::kAntialiasedCubic;
  const int direction = axis.roi[1] < axis.roi[0] ? -1 : 1;
  // Coordinates only rise or only fall, so the outputs outside lie at both ends.
  const auto first_beyond = [&](int side) {
    int64_t begin = 0;
    for (int64_t end = axis.kept; begin < end;) {
      const int64_t middle = begin + (end - begin) / 2;
      float at = CoordinateOf(axis, Transformation::kCropAndResize, static_cast<float>(axis.start + middle));
      if (antialiased) at = (at + 0.5F) - 0.5F;
      const int place = at < 0 ? -direction : at > static_cast<float>(axis.in - 1) ? direction : 0;
      place > side ? end = middle : begin = middle + 1;
    }
    return begin;
  };
  const int64_t first = first_beyond(-1);
  return {first, std::max(first, first_beyond(0))};
}

}  // namespace ortops
