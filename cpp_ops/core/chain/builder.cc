#include "cpp_ops/core/chain/builder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ortops {
namespace {

double Volume(const Shape& shape) {
  if (IsEmpty(shape)) return 0;
  return std::accumulate(shape.begin(), shape.end(), 1.0,
                         [](double x, int64_t n) { return x * static_cast<double>(n); });
}

int64_t ElementsOf(const Shape& shape) { return Volume(shape) < 0x1p52 ? static_cast<int64_t>(Volume(shape)) : 0; }

bool DependsOnChannel(const Steps& steps) {
  return std::any_of(steps.begin(), steps.end(), [](const Step& step) { return step.constants.size() > 1; });
}

bool Repeats(Shape values) {
  std::sort(values.begin(), values.end());
  return std::adjacent_find(values.begin(), values.end()) != values.end();
}

template <class T>
std::vector<T> Picked(const std::vector<T>& values, const Shape& picks) {
  std::vector<T> picked;
  picked.reserve(picks.size());
  for (const int64_t pick : picks) picked.push_back(values[pick]);
  return picked;
}

// Whether the cast leaves every value as float32 holds it.
bool ChangesNothing(DataType from, DataType to) {
  if (to == DataType::kFloat32 || from == DataType::kBool) return true;
  return !IsFloating(from) &&
         (to == DataType::kInt32 || to == DataType::kInt64 || (SizeOf(from) == 1 && IsFloating(to)));
}

double Growth(const StageAxis& axis) {
  return axis.in > 0 ? static_cast<double>(axis.resized) / static_cast<double>(axis.in) : 1;
}

double Growth(const ResizeTarget& target) {
  double growth = 1;
  for (const StageAxis& axis : target.axes) growth *= Growth(axis);
  return growth;
}

// Returns what `target` does to these axes, and leaves it the rest.
ResizeTarget SplitOff(ResizeTarget& target, const Shape& axes) {
  ResizeTarget part = target;
  for (StageAxis& axis : part.axes) axis = {AxisFilter::kCopy, axis.in, axis.in};
  for (const int64_t k : axes) {
    const int64_t length = target.axes[k].resized;
    part.axes[k] = std::exchange(target.axes[k], {AxisFilter::kCopy, length, length});
  }
  return part;
}

bool IsSummed(const StageAxis& axis) { return Mixes(axis.filter) || axis.halved >= 0; }

Shape MixedAxes(const std::vector<StageAxis>& axes) {
  Shape mixed;
  for (size_t k = 0; k < axes.size(); ++k) {
    if (Mixes(axes[k].filter)) mixed.push_back(static_cast<int64_t>(k));
  }
  return mixed;
}

}  // namespace

Shape NaturalOrder(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape StridesOf(const Shape& shape, const Shape& order) {
  Shape strides(shape.size());
  int64_t stride = ElementsOf(shape) > 0 ? 1 : 0;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return strides;
}

ChainBuilder::ChainBuilder(const ChainAttributes& attributes, const Tensor& image, Shape shape, const Shape& strides)
    : attributes_(attributes), shape_(std::move(shape)), type_(image.type) {
  Open(image.type, strides);
  stage_.input = image.data;
}

void ChainBuilder::Open(DataType type, const Shape& strides) {
  stage_ = {};
  stage_.in_type = type;
  stage_.in_elements = ElementsOf(shape_);
  stage_.transformation = attributes_.transformation;
  stage_.cubic = attributes_.cubic;
  stage_.axes.resize(shape_.size());
  for (size_t k = 0; k < shape_.size(); ++k) {
    StageAxis& axis = stage_.axes[k];
    axis.in = axis.resized = axis.kept = shape_[k];
    axis.in_stride = strides[k];
  }
}

// Behind sums of small integers whose last bits do not matter, a scale and a shift serve for any number of them.
void ChainBuilder::MergeAffineSteps() {
  Steps& steps = stage_.after;
  auto end = std::find_if(steps.begin(), steps.end(), [](const Step& step) { return !IsAffine(step.op); });
  if (outside_ || end - steps.begin() < 2) return;
  if (padding_) end = std::min(end, steps.begin() + static_cast<ptrdiff_t>(padding_->first_step));
  size_t channels = 1;
  for (auto step = steps.begin(); step != end; ++step) channels = std::max(channels, step->constants.size());
  Steps merged = {{Op::kMul, DataType::kFloat32, {}}, {Op::kAdd, DataType::kFloat32, {}}};
  for (size_t c = 0; c < channels; ++c) {
    double scale = 1;
    double shift = 0;
    for (auto step = steps.begin(); step != end; ++step) {
      const double constant = step->constants[step->constants.size() > 1 ? c : 0];
      if (step->op == Op::kAdd || step->op == Op::kSub) shift += step->op == Op::kAdd ? constant : -constant;
      if (step->op == Op::kMul) scale *= constant, shift *= constant;
      if (step->op == Op::kDiv) scale /= constant, shift /= constant;
    }
    if (!(std::fabs(scale) > 0x1p-100 && std::fabs(scale) + std::fabs(shift) < 0x1p100)) return;
    merged[0].constants.push_back(static_cast<float>(scale));
    merged[1].constants.push_back(static_cast<float>(shift));
  }
  if (merged[1].constants == std::vector<float>(channels)) merged.pop_back();
  const ptrdiff_t saved = end - steps.begin() - static_cast<ptrdiff_t>(merged.size());
  if (saved < 0) return;
  steps.insert(steps.erase(steps.begin(), end), merged.begin(), merged.end());
  if (padding_) padding_->first_step -= saved;
  if (stage_.softmax) *stage_.softmax -= saved;
}

void ChainBuilder::Close(const Shape& order, DataType type) {
  if (std::exchange(merges_steps_, false)) MergeAffineSteps();
  const Shape strides = StridesOf(shape_, order);
  for (size_t k = 0; k < shape_.size(); ++k) stage_.axes[k].out_stride = strides[k];
  stage_.out_type = type;
  stage_.out_elements = ElementsOf(shape_);
  if (outside_) Extrapolate(*outside_);
  if (padding_) stage_.borders.push_back(*padding_);
  outside_ = padding_ = std::nullopt;
  chain_.stages.push_back(std::move(stage_));
}

void ChainBuilder::StartNext(const Shape& order) {
  // ONNX Runtime does not round to 16 bits between its nodes either.
  const bool computed = !stage_.after.empty() || !MixedAxes(stage_.axes).empty();
  DataType type = type_ == DataType::kBool ? DataType::kUint8 : type_;
  if (IsFloating(type) && SizeOf(type) == 2 && computed) type = DataType::kFloat32;
  Close(order, type);
  intermediates_.emplace_back(type, shape_);
  Open(type, StridesOf(shape_, order));
}

Chain ChainBuilder::Finish(const Shape& order) {
  // The engine changes the layout in float32, or as it copies.
  if (!FitsFloat32(stage_.in_type) && !MixedAxes(stage_.axes).empty() && !std::is_sorted(order.begin(), order.end())) {
    StartNext();
  }
  Close(order, type_);
  return std::move(chain_);
}

size_t ChainBuilder::ChannelAxis() const {
  return ReadAxes("channel_axis", {attributes_.channel_axis}, shape_.size(), 1)[0];
}

// The engine can halve the channels of a pixel, but not planes.
bool ChainBuilder::CanBeChannels(const StageAxis& axis, size_t place) const {
  return axis.filter < AxisFilter::kNearest && axis.scale == 1 && (axis.halved < 0 || place + 1 == shape_.size());
}

void ChainBuilder::UseChannels() {
  const size_t axis = ChannelAxis();
  const bool is_padded = padding_ && padding_->before[axis] + padding_->after[axis] > 0;
  if (!CanBeChannels(stage_.axes[axis], axis) || is_padded) StartNext();
  stage_.channel_axis = axis;
}

void ChainBuilder::Elementwise(const Step& step) {
  if (const auto count = static_cast<int64_t>(step.constants.size()); count > 1) {
    if (shape_[ChannelAxis()] == 1) Gather(Shape(count, 0));  // as ONNX broadcasts
    Require(shape_[ChannelAxis()] == count, "the step ", step.op, " has ", count, " constants, but the shape is ",
            shape_, " and channel_axis is ", attributes_.channel_axis);
    UseChannels();
  }
  if (step.op != Op::kCast || !ChangesNothing(type_, step.type)) stage_.after.push_back(step);
  type_ = step.type;
}

void ChainBuilder::Softmax() {
  if (stage_.softmax) StartNext();
  UseChannels();
  stage_.softmax = stage_.after.size();
  stage_.after.push_back({Op::kSoftmax, type_, {}});
}

void ChainBuilder::Gather(Shape channels) {
  UseChannels();
  const size_t k = ChannelAxis();
  for (int64_t& channel : channels) {
    Require(channel >= -shape_[k] && channel < shape_[k], "Gather has the index ", channel, ", but there are ",
            shape_[k], " channels");
    if (channel < 0) channel += shape_[k];
  }
  if (!stage_.softmax && DependsOnChannel(stage_.before) && Repeats(channels)) StartNext(), UseChannels();
  shape_[k] = static_cast<int64_t>(channels.size());
  // The choice moves up to the Softmax, or else to the input.
  const auto choose_constants = [&](Steps& steps, size_t first) {
    for (size_t i = first; i < steps.size(); ++i) {
      if (steps[i].constants.size() > 1) steps[i].constants = Picked(steps[i].constants, channels);
    }
  };
  choose_constants(stage_.after, stage_.softmax.value_or(0));
  if (stage_.softmax) {
    stage_.softmax_picks = stage_.softmax_picks.empty() ? channels : Picked(stage_.softmax_picks, channels);
    return;
  }
  choose_constants(stage_.before, 0);
  StageAxis& axis = stage_.axes[k];
  for (int64_t& channel : channels) channel = stage_.picks.empty() ? axis.start + channel : stage_.picks[channel];
  stage_.picks = std::move(channels);
  axis.filter = AxisFilter::kPicked;
  axis.start = 0;
  axis.kept = shape_[k];
}

void ChainBuilder::Crop(size_t axis, int64_t start, int64_t length) {
  if (length == shape_[axis]) return;
  if (padding_ || stage_.channel_axis == axis) StartNext();
  stage_.axes[axis].start += start;
  shape_[axis] = stage_.axes[axis].kept = length;
}

void ChainBuilder::Pad(const Shape& before, const Shape& after, float value) {
  if (Volume(shape_) > 0 && std::all_of(before.begin(), before.end(), [](int64_t n) { return n == 0; }) &&
      before == after) {
    return;
  }
  if (padding_ || (!FitsFloat32(stage_.in_type) && !MixedAxes(stage_.axes).empty())) StartNext();
  padding_ = Border{value, stage_.after.size(), before, after};
  for (size_t k = 0; k < shape_.size(); ++k) shape_[k] += before[k] + after[k];
}

// Whether the open stage can run ahead of this resize, as it reads.
bool ChainBuilder::CanPrecede(const ResizeTarget& target, Arithmetic arithmetic) const {
  if (padding_ || stage_.softmax) return false;
  if (stage_.channel_axis && !CanBeChannels(target.axes[*stage_.channel_axis], *stage_.channel_axis)) return false;
  if (arithmetic == Arithmetic::kFixedPoint && (!stage_.after.empty() || stage_.in_type != type_)) return false;
  if (arithmetic == Arithmetic::kAnyOrder && FitsFloat32(stage_.in_type)) return true;
  // The engine takes the axes in the order in which they lie.
  int64_t stride = INT64_MAX;
  for (size_t k = 0; k < shape_.size(); ++k) {
    if (FitsFloat32(stage_.in_type) && !IsSummed(target.axes[k])) continue;
    if (stage_.axes[k].in_stride > stride) return false;
    stride = stage_.axes[k].in_stride;
  }
  return true;
}

// A scale and a shift commute with weights that sum to 1. On small integers, they can neither overflow nor cancel.
bool ChainBuilder::StepsCanMoveBehind(const ResizeTarget& target) const {
  if (IsFloating(stage_.in_type) || SizeOf(stage_.in_type) > 2) return false;
  double largest = 0x1p16;
  for (const Step& step : stage_.after) {
    if (!IsAffine(step.op)) return false;
    double bound = 0;
    for (const float constant : step.constants) {
      const double size = std::fabs(constant);
      bound += step.op == Op::kMul ? largest * size : step.op == Op::kDiv ? largest / size : largest + size;
    }
    if (!(bound < 0x1p100)) return false;
    largest = bound;
  }
  return Growth(target) <= 1;
}

void ChainBuilder::ResizeAxes(const ResizeTarget& target, Arithmetic arithmetic, bool bits_show) {
  if (!CanPrecede(target, arithmetic)) StartNext();
  const bool moves = !bits_show && IsFloating(type_) && StepsCanMoveBehind(target);
  if (!moves && DependsOnChannel(stage_.after) && Repeats(stage_.picks)) StartNext();
  if (!moves) stage_.before = std::exchange(stage_.after, {});
  stage_.after.insert(stage_.after.begin(), target.finish.begin(), target.finish.end());
  stage_.arithmetic = arithmetic;
  merges_steps_ = moves && !MixedAxes(target.axes).empty();
  for (size_t k = 0; k < shape_.size(); ++k) {
    StageAxis& axis = stage_.axes[k];
    StageAxis resized = target.axes[k];
    if (axis.filter == AxisFilter::kPicked) {
      if (resized.halved >= 0) axis.halved = stage_.picks.back();
      continue;
    }
    stage_.in_offset += axis.start * axis.in_stride;
    resized.in_stride = axis.in_stride;
    shape_[k] = resized.kept = resized.resized;
    axis = resized;
  }
  if (attributes_.transformation == Transformation::kCropAndResize && attributes_.mode != Interpolation::kArea) {
    // Where it is cast like a result, the value is truncated and wraps around.
    float value = attributes_.extrapolation_value;
    if (!IsFloating(type_)) value = std::fabs(value) < 0x1p31F ? std::trunc(value) : 0;
    if (!IsFloating(type_) && SizeOf(type_) <= 2) {
      const auto [least, greatest] = RangeOf(type_);
      const double count = greatest - least + 1;
      value = static_cast<float>(value - count * std::floor((double{value} - least) / count));
    }
    outside_ = Border{value, stage_.after.size(), {}, {}};
  }
}

void ChainBuilder::TurnBeforeGrowing(const ResizeTarget& target, const Shape& order) {
  constexpr int64_t kMostChannelsTurnedInRows = 4;
  if (order.empty() || Growth(target) < 2 || stage_.axes[order.back()].in_stride <= 1 || shape_[order.back()] == 1)
    return;
  for (size_t k = 0; k < shape_.size(); ++k) {
    const bool is_turned = static_cast<int64_t>(k) == order.back() || stage_.axes[k].in_stride == 1;
    if (is_turned && target.axes[k].filter == AxisFilter::kCopy && shape_[k] > kMostChannelsTurnedInRows)
      return StartNext(order);
  }
}

bool ChainBuilder::HasNarrowRows(const ResizeTarget& target, size_t axis) const {
  constexpr int64_t kWidestNarrowRow = 3;
  constexpr double kFewestElements = 2048;  // pay for a stage
  // The engine joins short antialiased rows, but only in a stage of their own. So wider ones gain, if they are many.
  constexpr int64_t kWidestJoinedRow = 12;
  constexpr double kFewestRows = 512;
  const StageAxis& x = target.axes[axis];
  // That stage would resize every row, even those that four taps of the next axis skip.
  if (x.filter == AxisFilter::kCubic && 4 * Growth(target) < Growth(x)) return false;
  const bool joins = (x.filter == AxisFilter::kAntialiasedLinear || x.filter == AxisFilter::kAntialiasedCubic) &&
                     Volume(shape_) * Growth(target) >= kFewestRows * static_cast<double>(x.resized);
  return x.filter >= AxisFilter::kCubic && x.resized <= (joins ? kWidestJoinedRow : kWidestNarrowRow) &&
         stage_.axes[axis].in_stride == 1 && Volume(shape_) * std::max(Growth(target), 1.0) >= kFewestElements;
}

void ChainBuilder::Resize(ResizeTarget target, bool rounded, bool compared) {
  const auto stays = [](const StageAxis& axis) { return axis.filter == AxisFilter::kCopy; };
  if (std::all_of(target.axes.begin(), target.axes.end(), stays)) return;
  Shape mixed = MixedAxes(target.axes);
  const auto summed = std::count_if(target.axes.begin(), target.axes.end(), IsSummed);
  const bool saturates = !target.finish.empty() && target.finish.back().op == Op::kSaturate;
  const bool exact = IsFloating(type_) ? rounded : !saturates;
  const Arithmetic arithmetic =
      exact && (target.exact != Arithmetic::kCorners || summed <= kMaxRank) ? target.exact : Arithmetic::kAnyOrder;
  for (StageAxis& axis : target.axes) axis.halved = arithmetic == Arithmetic::kCorners ? axis.halved : -1;
  // The engine rounds between two axes only in fixed point, and only if the inner one runs along its rows.
  const bool rounds_between =
      !IsFloating(type_) && (arithmetic == Arithmetic::kFixedPoint || arithmetic == Arithmetic::kInOrder);
  // Rows of a few outputs would leave the vectors of the other axes empty, so they get a stage of their own.
  const bool keeps_bits = rounds_between || (IsFloating(type_) && arithmetic != Arithmetic::kCorners);
  while (keeps_bits && mixed.size() > 1 && HasNarrowRows(target, mixed.back())) {
    ResizeTarget part = SplitOff(target, {mixed.back()});
    if (!rounds_between) part.finish.clear();
    ResizeAxes(part, arithmetic, true);
    StartNext();
    mixed.pop_back();
  }
  while (rounds_between && !mixed.empty()) {
    if (!CanPrecede(target, arithmetic)) StartNext();
    const int64_t stride = stage_.axes[mixed.back()].in_stride;
    const auto inner = std::count_if(stage_.axes.begin(), stage_.axes.end(), [&](const StageAxis& axis) {
      return axis.in_stride < stride && (axis.kept > 1 || axis.filter == AxisFilter::kPicked);
    });
    const size_t together = arithmetic == Arithmetic::kFixedPoint && inner <= 1 ? 2 : 1;
    if (mixed.size() <= together) break;
    ResizeAxes(SplitOff(target, {mixed.end() - static_cast<ptrdiff_t>(together), mixed.end()}), arithmetic,
               rounded || compared);
    StartNext();
    mixed.resize(mixed.size() - together);
  }
  // One sum over the taps of many axes would take as long as their product. Those that shrink most go first.
  const auto rank = [&](int64_t k) { return std::pair(-Growth(target.axes[k]), k); };
  std::sort(mixed.begin(), mixed.end(), [&](int64_t a, int64_t b) { return rank(a) < rank(b); });
  const DataType type = type_;
  for (; mixed.size() > kMaxRank; mixed.resize(mixed.size() - kMaxRank)) {
    ResizeTarget part = SplitOff(target, {mixed.end() - kMaxRank, mixed.end()});
    part.finish.clear();
    ResizeAxes(part, Arithmetic::kAnyOrder, true);
    if (!IsFloating(type)) type_ = DataType::kFloat32;
    StartNext();
  }
  type_ = type;
  ResizeAxes(target, arithmetic, rounded || compared);
}

void ChainBuilder::Extrapolate(Border outside) {
  for (StageAxis& axis : stage_.axes) {
    const auto [first, end] = axis.scale == 1 ? std::pair<int64_t, int64_t>(0, axis.kept) : FindInside(axis);
    outside.before.push_back(first);
    outside.after.push_back(axis.kept - end);
    axis.start += first;
    axis.kept = end - first;
  }
  stage_.borders.push_back(std::move(outside));
}

}  // namespace ortops
