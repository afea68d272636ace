// Draws the filter of the operator Resize, the steps around it, and the layouts on both sides.
#include <algorithm>
#include <numeric>

#include "cpp_ops/core/chain/target.h"
#include "tests/native/harness/builder.h"

namespace ortops::testing {
namespace {

// The steps see [N, C, ...spatial], or that with the channels last. The batch always stays first.
class ChainDrawer : Builder {
 public:
  ChainDrawer(const Recipe& recipe, Node& node)
      : Builder(recipe),
        node_(node),
        type_(Type(kImage)),
        is_last_(recipe.Flag("channels_last")),
        channel_axis_(is_last_ ? rank_ + 1 : 1),
        shape_(ImageShapeOf(recipe.batch, recipe.channels, recipe.in, is_last_)),
        spatial_axes_(rank_) {
    std::iota(spatial_axes_.begin(), spatial_axes_.end(), is_last_ ? 1 : 2);
  }

  Arrays Build() {
    const DataType result = Type(kLike);
    const bool is_bare = choices_.OneIn(3);
    node_.attributes["channel_axis"] = channel_axis_;
    const Shape stored = DrawInputAxes();
    if (!is_bare && choices_.OneIn(4)) Gather();
    if (!is_bare && choices_.OneIn(3)) Affine();
    Resize();
    if (!is_bare) StepsAfter();
    if (result != type_ && FitsFloat32(Type(kImage))) Convert(result);
    if (result != Type(kImage)) inputs_[kLike] = Zeros(result, {});
    if (result != Type(kImage) && !FitsFloat32(Type(kImage))) node_.attributes["shape_only"] = int64_t{1};
    if (choices_.OneIn(3)) node_.attributes["output_axes"] = DrawOrder();
    node_.attributes["steps"] = steps_;
    node_.attributes["constants"] = constants_;
    Array& image = inputs_[kImage] = Noise(stored, recipe_.non_finite_pixels);
    // float32 holds no larger ones.
    const bool is_summed = image.type == DataType::kInt32 && node_.Text("mode") != "nearest";
    for (int64_t i = 0; is_summed && i < image.Count(); ++i) image.Set(i, image.Get(i) / 65536);
    return std::move(inputs_);
  }

 private:
  void Add(const std::string& word, const std::vector<float>& constants = {}) {
    steps_ += word + (constants.size() > 1 ? ":" + std::to_string(constants.size()) : "") + " ";
    constants_.insert(constants_.end(), constants.begin(), constants.end());
  }

  // Mostly it moves the channels to the other end.
  Shape DrawOrder() {
    Shape order(rank_ + 2);
    std::iota(order.begin(), order.end(), 0);
    if (choices_.OneIn(4)) std::swap(order[choices_.Between(1, rank_)], order.back());
    std::rotate(order.begin() + 1, is_last_ ? order.end() - 1 : order.begin() + 2, order.end());
    return order;
  }

  // Returns the input's shape.
  Shape DrawInputAxes() {
    if (!choices_.OneIn(3)) return shape_;
    const Shape order = DrawOrder();
    Shape axes(order.size());
    Shape stored;
    for (const int64_t axis : order) {
      axes[axis] = static_cast<int64_t>(stored.size());
      stored.push_back(shape_[axis]);
    }
    node_.attributes["input_axes"] = axes;
    return stored;
  }

  void Gather() {
    const int64_t channels = shape_[channel_axis_];
    std::vector<float> picks(choices_.OneIn(2) ? channels : choices_.Between(1, std::min<int64_t>(channels + 1, 4)));
    for (float& pick : picks) pick = static_cast<float>(choices_.Between(-channels, channels - 1));
    shape_[channel_axis_] = static_cast<int64_t>(picks.size());
    Add("Gather", picks);
  }

  // Returns whether the values are now floats of a moderate size.
  bool Affine() {
    if (!FitsFloat32(type_)) return false;
    if (!IsFloating(type_)) {
      Add("Cast:float32");
      Add("Div", {SizeOf(type_) == 1 ? 100.0F : 30000.0F});
      type_ = DataType::kFloat32;
    }
    for (const char* op : {"Mul", "Sub", "Div", "Add"}) {
      std::vector<float> constants(choices_.OneIn(2) ? 1 : shape_[channel_axis_]);
      for (float& constant : constants) constant = static_cast<float>(choices_.Uniform(0.5, 1.5));
      if (choices_.OneIn(3)) Add(op, constants);
    }
    return true;
  }

  void Resize() {
    const auto text = [&](const char* name, std::initializer_list<const char*> options) {
      node_.attributes[name] = std::string(choices_.Pick(options));
    };
    text("mode", {"nearest", "nearest", "linear", "linear", "linear", "linear", "cubic", "area"});
    if (type_ == DataType::kInt64) text("mode", {"nearest"});
    if (!is_last_ && IsFloating(type_) && FitsFloat32(type_) && choices_.OneIn(8)) return Pool();
    text("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    node_.attributes["antialias"] = int64_t{choices_.OneIn(3)};
    node_.attributes["exclude_outside"] = choices_.Below(2);
    node_.attributes["cubic_coeff_a"] = choices_.Pick({-0.75F, -0.5F});
    node_.attributes["axes"] = spatial_axes_;
    if (choices_.OneIn(8)) text("coordinate_transformation_mode", {"tf_half_pixel_for_nn"});
    if (choices_.OneIn(8)) {
      text("coordinate_transformation_mode", {"tf_crop_and_resize"});
      node_.attributes["extrapolation_value"] = 3.0F;
      Array& roi = inputs_[kRoi] = Zeros(DataType::kFloat64, {int64_t{2} * rank_});
      for (int64_t i = 0; i < roi.Count(); ++i) roi.Set(i, static_cast<float>(choices_.Uniform(-0.2, 1.2)));
    }
    const bool by_scales = choices_.OneIn(4);
    by_scales ? inputs_[kScales] = Zeros(DataType::kFloat64, {rank_}) : inputs_[kSizes] = Int64Vector(recipe_.out);
    for (int k = 0; k < rank_; ++k) {
      const auto length = static_cast<double>(shape_[spatial_axes_[k]] = recipe_.out[k]);
      const double extra = recipe_.out[k] == recipe_.in[k] ? 0 : 0.4;
      if (by_scales) inputs_[kScales].Set(k, static_cast<float>((length + extra) / static_cast<double>(recipe_.in[k])));
    }
    Add("Resize");
  }

  void Pool() {
    Shape kernel;
    for (int k = 0; k < rank_; ++k) {
      kernel.push_back(DivideUp(recipe_.in[k], recipe_.out[k]));
      shape_[spatial_axes_[k]] /= kernel.back();
    }
    node_.attributes["kernel_shape"] = kernel;
    Add("AveragePool");
  }

  void Crop() {
    const bool is_centred = choices_.OneIn(3);
    Shape starts;
    Shape ends;
    for (const int64_t axis : spatial_axes_) {
      starts.push_back(is_centred ? 0 : choices_.Below(shape_[axis] / 2 + 1));
      ends.push_back(choices_.Between(starts.back() + 1, shape_[axis] + (is_centred ? 1 : 0)));
      shape_[axis] = ends.back() - starts.back();
    }
    node_.attributes["crop_axes"] = spatial_axes_;
    inputs_[is_centred ? kCropShape : kEnds] = Int64Vector(ends);
    if (!is_centred) inputs_[kStarts] = Int64Vector(starts);
    Add(is_centred ? "CenterCropPad" : "Slice");
  }

  void Pad() {
    Shape pads(2 * spatial_axes_.size());
    for (size_t i = 0; i < pads.size(); ++i) {
      int64_t& length = shape_[spatial_axes_[i % rank_]];
      length += pads[i] = choices_.Pick({0, 0, 1, 2, length > 1 ? -1 : 0});
    }
    node_.attributes["pad_axes"] = spatial_axes_;
    inputs_[kPads] = Int64Vector(pads);
    Add("Pad", {1});
  }

  void StepsAfter() {
    if (choices_.OneIn(3)) Crop();
    if (choices_.OneIn(4)) Pad();
    if (choices_.OneIn(2) || !Affine()) return;
    if (choices_.OneIn(2)) Add(choices_.Pick({"Sigmoid", "Softmax"}));
    if (choices_.OneIn(4)) Gather();
  }

  void Convert(DataType result) {
    if (IsFloating(result)) return;
    Affine();
    if (result == DataType::kBool) return Add(choices_.Pick({"Greater", "LessOrEqual"}), {0.4F});
    Add("Mul", {50});
    if (SizeOf(result) <= 2 && choices_.OneIn(2)) return Add(std::string("Saturate:") + ToText(result));
    Add("Max", {0});
    Add("Min", {120});
    if (choices_.OneIn(2)) Add(choices_.Pick({"Round", "Floor", "Ceil"}));
  }

  Node& node_;
  DataType type_;
  bool is_last_;
  int64_t channel_axis_;
  Shape shape_, spatial_axes_;
  Arrays inputs_;
  std::string steps_;
  std::vector<float> constants_;
};

}  // namespace

Arrays BuildChainInputs(const Recipe& recipe, Node& node) { return ChainDrawer(recipe, node).Build(); }

}  // namespace ortops::testing
