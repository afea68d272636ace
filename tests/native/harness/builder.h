// What the builders of all operators' inputs share.
#pragma once

#include <array>

#include "tests/native/harness/recipe.h"

namespace ortops::testing {

using Arrays = std::array<Array, kMaxInputs>;

class Builder {
 public:
  explicit Builder(const Recipe& recipe)
      : recipe_(recipe), choices_(recipe.seed), rank_(static_cast<int>(recipe.in.size())) {}

 protected:
  DataType Type(size_t input) const { return recipe_.overload->inputs[input]; }
  static int64_t Length(const Shape& size, int k) { return size[size.size() - 1 - k]; }
  int64_t ImageBatch() const { return recipe_.shared == Shared::kImage ? 1 : recipe_.batch; }

  // Both have the first input's type.
  Array Noise(const Shape& shape, bool non_finite);
  Array Image(const Shape& spatial);

  const Recipe& recipe_;
  Choices choices_;
  int rank_;
};

// For the operators that have a padding mode.
Arrays BuildSamplerInputs(const Recipe& recipe);

// These also complete the node's attributes.
Arrays BuildChainInputs(const Recipe& recipe, Node& node);
Arrays BuildDeformConvInputs(const Recipe& recipe, Node& node);

}  // namespace ortops::testing
