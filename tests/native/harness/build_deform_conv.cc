// Finds a convolution that turns the recipe's input size into its output size, and offsets that lead to its pattern.
#include <algorithm>

#include "tests/native/harness/builder.h"
#include "tests/native/harness/points.h"

namespace ortops::testing {
namespace {

constexpr int64_t kMostTaps = 200'000, kMostProducts = 2'000'000;  // unless one tap or feature takes more

class DeformConvBuilder : Builder {
 public:
  DeformConvBuilder(const Recipe& recipe, Node& node) : Builder(recipe), node_(node) {}

  Arrays Build() {
    const int64_t samples = std::max<int64_t>(recipe_.batch, 1) * recipe_.channels * Product(recipe_.out);
    Shape kernel = {choices_.Pick({1, 2, 3, 3, 5}), choices_.Pick({1, 3, 3, 4, 7})};
    if (samples * Product(kernel) > kMostTaps) kernel = {1, samples > kMostTaps ? 1 : 2};
    node_.attributes.emplace("kernel_shape", kernel);
    node_.attributes.emplace("group", DrawDivisor());
    node_.attributes.emplace("offset_group", DrawDivisor());
    kernel = node_.Integers("kernel_shape");
    FitWindows(kernel);

    const int64_t groups = node_.Integer("group");
    const int64_t most = std::clamp<int64_t>(kMostProducts / (samples * Product(kernel)), 1, 40);
    const int64_t features = recipe_.features > 0 ? recipe_.features : groups * choices_.Between(1, most);
    const int64_t moved = node_.Integer("offset_group") * Product(kernel);
    Arrays inputs = {Image(recipe_.in), Noise({features, recipe_.channels / groups, kernel[0], kernel[1]}, false),
                     Offsets(kernel, moved)};
    if (choices_.OneIn(2)) inputs[3] = Noise({features}, false);
    if (choices_.OneIn(2)) {
      inputs[4] = Noise(ImageShapeOf(recipe_.batch, moved, recipe_.out, false), choices_.OneIn(8));
    }
    return inputs;
  }

 private:
  int64_t DrawDivisor() {
    int64_t divisor = choices_.OneIn(2) ? 1 : choices_.Pick({int64_t{2}, int64_t{3}, int64_t{8}, recipe_.channels});
    while (recipe_.channels % divisor != 0) --divisor;
    return divisor;
  }

  void FitWindows(const Shape& kernel) {
    Shape strides(2);
    Shape dilations(2);
    Shape pads(4);
    for (size_t k = 0; k < 2; ++k) {
      dilations[k] = choices_.Pick({1, 1, 2, 3});
      const int64_t slack = recipe_.in[k] - dilations[k] * (kernel[k] - 1) - 1;
      strides[k] = std::max<int64_t>(slack, 0) / recipe_.out[k] + choices_.Pick({1, 1, 2});
      const int64_t padding = std::max<int64_t>((recipe_.out[k] - 1) * strides[k] - slack, 0);
      pads[k] = choices_.Between(0, padding);
      pads[k + 2] = padding - pads[k];
    }
    node_.attributes.insert({{"strides", strides}, {"dilations", dilations}, {"pads", pads}});
  }

  Array Offsets(const Shape& kernel, int64_t moved) {
    Array offsets = Zeros(Type(2), ImageShapeOf(recipe_.batch, 2 * moved, recipe_.out, false));
    const Shape strides = node_.Integers("strides");
    const Shape dilations = node_.Integers("dilations");
    const Shape pads = node_.Integers("pads");
    const int64_t plane = Product(recipe_.out);
    for (int64_t i = 0; i < recipe_.batch * moved; ++i) {
      PointMaker points(recipe_.pattern, recipe_.in, recipe_.out, choices_);
      const int64_t tap[] = {i / kernel[1] % kernel[0], i % kernel[1]};
      for (int64_t point = 0; point < plane; ++point) {
        const Vector place = points.Next(point);
        const int64_t output[] = {point / recipe_.out[1], point % recipe_.out[1]};
        for (int k = 0; k < 2; ++k) {
          const int64_t undeformed = output[k] * strides[k] + tap[k] * dilations[k] - pads[k];
          offsets.Set((2 * i + k) * plane + point, place[1 - k] - static_cast<double>(undeformed));
        }
      }
    }
    Spoil(offsets, recipe_.pattern, choices_);
    return offsets;
  }

  Node& node_;
};

}  // namespace

Arrays BuildDeformConvInputs(const Recipe& recipe, Node& node) { return DeformConvBuilder(recipe, node).Build(); }

}  // namespace ortops::testing
