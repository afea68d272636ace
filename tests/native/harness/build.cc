// Fills in the inputs that a recipe asks for.
#include <algorithm>
#include <limits>

#include "tests/native/harness/builder.h"
#include "tests/native/harness/points.h"

namespace ortops::testing {
namespace {

class OtherBuilder : Builder {
 public:
  using Builder::Builder;

  Arrays AffineGrid() {
    return {Noise({recipe_.batch, rank_, rank_ + 1}, false),
            Int64Vector(ImageShapeOf(recipe_.batch, recipe_.channels, recipe_.out, false))};
  }
  Arrays AffineGridGrad() { return {Noise(ImageShapeOf(recipe_.batch, rank_, recipe_.out, true), false)}; }

  Arrays Resize() { return {Image(recipe_.in), Target(1)}; }
  Arrays ResizeTrilinear() { return {Image(recipe_.in), Target(1), CoordinateScales(1)}; }
  Arrays ResizeTrilinearGrad() { return {Image(recipe_.out), Int64Vector(recipe_.in), Target(2), CoordinateScales(2)}; }

  Arrays ResizeArgMax() { return {Image(recipe_.in), Target(1), Factors()}; }

  Arrays ResizeSoftmaxSum() {
    Array logits = Image(recipe_.in);
    const double gain = choices_.Pick({1.0, 4.0, 60.0});  // the last overflows a plain exponential
    for (int64_t i = 0; i < logits.Count(); ++i) logits.Set(i, gain * logits.Get(i));
    return {logits, Target(1), Noise({recipe_.Integer("axis") == 1 ? recipe_.channels : recipe_.out[0]}, false),
            Factors()};
  }

  // Two points of the pattern are a region's corners. Some regions are small, and some are inside out.
  Arrays RoiAlign() {
    const int64_t count = recipe_.batch * choices_.Between(1, 3);
    Array rois = Zeros(Type(1), {count, 4});
    Array batch_indices = Zeros(DataType::kInt64, {count});
    PointMaker points(recipe_.pattern, recipe_.in, {2 * count, 2}, choices_);
    for (int64_t i = 0; i < count; ++i) {
      const Vector first = points.Next(2 * i);
      Vector second = points.Next(4 * count - 1 - 2 * i);
      const bool sorted = !choices_.OneIn(6);
      const double whole_bins = choices_.Pick({0, 0, 0, 1, 2});
      for (int k = 0; k < 2; ++k) {
        if (whole_bins > 0) second[k] = first[k] + whole_bins * static_cast<double>(Length(recipe_.out, k));
        const bool swap = sorted && second[k] < first[k];
        rois.Set(4 * i + k + (swap ? 2 : 0), first[k] / recipe_.Number("spatial_scale"));
        rois.Set(4 * i + k + (swap ? 0 : 2), second[k] / recipe_.Number("spatial_scale"));
      }
      batch_indices.SetBits(i, choices_.Below(recipe_.batch));
    }
    Spoil(rois, recipe_.pattern, choices_);
    return {Image(recipe_.in), rois, batch_indices};
  }

 private:
  double Ratio(int k, double extra) const {
    return (static_cast<double>(recipe_.out[k]) + extra) / static_cast<double>(recipe_.in[k]);
  }

  Array Target(size_t input) {
    if (Type(input) == DataType::kInt64) return Int64Vector(recipe_.out);
    Array scales = Zeros(Type(input), {rank_});
    for (int k = 0; k < rank_; ++k) {
      // Only a ratio that the type holds exactly is sure to give the length back.
      const bool exact = 64 * recipe_.out[k] % recipe_.in[k] == 0 && !choices_.OneIn(4);
      scales.Set(k, Ratio(k, exact ? 0 : choices_.Uniform(0.3, 0.7)));
    }
    return scales;
  }

  Array Factors() {
    if (choices_.OneIn(2)) return {};
    Array factors = Zeros(Type(0), {choices_.Pick<int64_t>({0, 1, 1, 2, 3}), 2});
    for (int64_t i = 0; i < factors.Count(); ++i) factors.Set(i, choices_.Pick({1.0, 1.0, -1.0, 0.7, -2.0, 3.0}));
    return factors;
  }

  Array CoordinateScales(size_t target) {
    if (Type(target) != DataType::kInt64 || choices_.OneIn(2)) return {};
    Array scales = Zeros(DataType::kFloat64, {kMaxRank});
    for (int k = 0; k < kMaxRank; ++k) scales.Set(k, Ratio(k, 0.4) * choices_.Pick({0.0, 1.0, 1.0, 0.1, 9.0}));
    return scales;
  }
};

Arrays BuildOtherInputs(const Recipe& recipe) {
  static const std::map<std::string, Arrays (OtherBuilder::*)()> kBuilders = {
      {"AffineGrid", &OtherBuilder::AffineGrid},
      {"AffineGridGrad", &OtherBuilder::AffineGridGrad},
      {"ResizeTrilinear", &OtherBuilder::ResizeTrilinear},
      {"ResizeTrilinearGrad", &OtherBuilder::ResizeTrilinearGrad},
      {"ResizeNearest", &OtherBuilder::Resize},
      {"Resize2D", &OtherBuilder::Resize},
      {"ResizeArgMax", &OtherBuilder::ResizeArgMax},
      {"ResizeSoftmaxSum", &OtherBuilder::ResizeSoftmaxSum},
      {"RoiAlign", &OtherBuilder::RoiAlign},
  };
  OtherBuilder builder(recipe);
  return (builder.*kBuilders.at(recipe.op->name))();
}

}  // namespace

Array Builder::Noise(const Shape& shape, bool non_finite) {
  Array array = Zeros(Type(0), shape);
  const int64_t count = array.Count();
  const bool integer = !IsFloating(array.type);
  for (int64_t i = 0; i < count; ++i) {
    integer ? array.SetBits(i, choices_.Bits()) : array.Set(i, choices_.Uniform(-2, 2));
  }
  if (integer || !non_finite || count == 0) return array;
  using Limits = std::numeric_limits<double>;
  for (int64_t left = 1 + count / choices_.Pick({30, 300}); left > 0; --left) {
    const int64_t at = choices_.Below(count);
    array.Set(at, choices_.Pick({Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}));
  }
  // Masked lanes tend to read the first pixel.
  if (choices_.OneIn(2)) array.Set(0, Limits::quiet_NaN());
  return array;
}

Array Builder::Image(const Shape& spatial) {
  return Noise(ImageShapeOf(ImageBatch(), recipe_.channels, spatial, recipe_.Flag("channels_last")),
               recipe_.non_finite_pixels);
}

Case Build(const Recipe& recipe) {
  const std::string origin = "seed " + std::to_string(recipe.seed) + ", pattern " +
                             std::to_string(static_cast<int>(recipe.pattern)) +
                             (recipe.non_finite_pixels ? ", non-finite pixels" : "");
  Case call{recipe, {}, origin};
  call.inputs = call.Is("DeformConv") ? BuildDeformConvInputs(recipe, call)
                : call.Is("Resize")   ? BuildChainInputs(recipe, call)
                : recipe.op->samples  ? BuildSamplerInputs(recipe)
                                      : BuildOtherInputs(recipe);
  if (call.Is("RoiAlign")) {
    call.attributes["output_height"] = recipe.out[0];
    call.attributes["output_width"] = recipe.out[1];
  }
  return call;
}

}  // namespace ortops::testing
