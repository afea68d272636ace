#include "tests/native/harness/recipe.h"

#include <algorithm>
#include <string>

namespace ortops::testing {
namespace {

bool IsResize(const Node& node) { return std::string(node.op->name).rfind("Resize", 0) == 0; }

void DrawAttributes(Node& node, Choices& choices) {
  const auto flag = [&](const char* name) { node.attributes[name] = choices.Below(2); };
  const auto text = [&](const char* name, std::initializer_list<const char*> options) {
    node.attributes[name] = std::string(choices.Pick(options));
  };
  if (IsResize(node)) {
    text("coordinate_transformation_mode",
         {"half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"});
    if (node.Is("ResizeNearest")) text("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    return flag("channels_last");
  }
  flag("align_corners");
  if (!node.op->samples) return;
  text("mode", {"linear", "linear", "nearest", "cubic"});
  if (IsLabelType(node.overload->inputs[0])) text("mode", {"nearest"});
  text("padding_mode", {"zeros", "border", "reflection"});
  const bool given_grid = node.Is("GridSample") || node.Is("GridSampleGrad");
  if (!given_grid) text("units", {"normalized", "pixels", "fraction"});
  if (!node.Is("DeformableAttention")) flag("channels_last");
  if (given_grid || node.Is("FieldWarp")) flag("planar_grid");
  if (node.Is("MatrixWarp")) node.attributes["divisor_guard"] = choices.Pick({0.0F, 1e-8F, 0.75F});
  if (node.Is("FieldWarp")) {
    flag("displacement");
    flag("reverse_components");
  }
  if (node.Is("GridSampleGrad")) {
    flag("deterministic");
    if (choices.OneIn(2)) node.wanted[choices.Below(2)] = false;
  }
}

int64_t DrawLength(Choices& choices) {
  const int64_t kind = choices.Below(8);
  if (kind == 0) return 1;
  if (kind == 1) return choices.Between(2, 5);
  if (kind == 2) return choices.Pick({4, 8, 16, 32, 64, 128});
  if (kind == 3) return choices.Pick<int64_t>({7, 9, 15, 17, 31, 33, 63, 65, 127, 129, 257});
  return choices.Between(6, kind == 7 ? 700 : 80);
}

// Resizes have paths of their own for axes that stay, double or halve.
int64_t DrawRelatedLength(int64_t length, Choices& choices) {
  const int64_t unrelated = DrawLength(choices);
  return choices.Pick({unrelated, unrelated, length, 2 * length, DivideUp<int64_t>(length, 2), 4 * length});
}

// Halves lengths in turn, the same axis of both images at once so that their relation mostly survives.
void Shrink(Recipe& recipe, int64_t max_elements, size_t turn) {
  const auto halve = [](int64_t& length) { length = DivideUp<int64_t>(length, 2); };
  const auto too_large = [&](const Shape& spatial) {
    return recipe.batch * recipe.channels * Product(spatial) > max_elements;
  };
  for (; too_large(recipe.in) || too_large(recipe.out); ++turn) {
    if (std::max(Product(recipe.in), Product(recipe.out)) == 1) {
      halve(recipe.channels);
      halve(recipe.batch);
    }
    for (Shape* spatial : {&recipe.in, &recipe.out}) {
      if (IsResize(recipe) || too_large(*spatial)) halve((*spatial)[turn % spatial->size()]);
    }
  }
}

}  // namespace

Recipe DrawRecipe(const Operator& op, const Overload& overload, Choices& choices, int64_t max_elements) {
  Recipe recipe;
  recipe.op = &op;
  recipe.overload = &overload;
  DrawAttributes(recipe, choices);
  recipe.batch = choices.Pick({1, 1, 2, 3});
  recipe.channels = choices.OneIn(2) ? choices.Pick({1, 1, 2, 3, 4}) : choices.Between(1, 70);
  if (choices.OneIn(8)) recipe.channels = choices.Pick({8, 16, 32, 64});
  const int64_t rank = IsResize(recipe) ? 3 : choices.Between(2, 3);
  if (!op.samples && !IsResize(recipe)) recipe.channels = rank;
  const bool same_size = choices.OneIn(6);
  for (int64_t k = 0; k < rank; ++k) {
    recipe.in.push_back(DrawLength(choices));
    recipe.out.push_back(same_size ? recipe.in[k] : DrawRelatedLength(recipe.in[k], choices));
  }
  if (recipe.Is("WindowSample")) recipe.out = {recipe.out[0], choices.Pick<int64_t>({recipe.out[1], 9, 25, 49, 81})};
  if (recipe.Is("DeformableAttention")) recipe.out = {recipe.out[0], choices.Pick({1, 2, 3, 4, 4, 8, 19})};
  Shrink(recipe, max_elements, choices.Below(6));
  recipe.pattern = static_cast<Pattern>(choices.Below(kPatternCount));
  recipe.non_finite_pixels = choices.OneIn(4);
  recipe.seed = choices.Bits(4);
  return recipe;
}

Recipe SeededRecipe(const Operator& op, uint64_t seed, int64_t max_elements) {
  Choices choices(seed * Operators().size() + (&op - Operators().data()));
  Recipe recipe = DrawRecipe(op, op.overloads[seed % op.overloads.size()], choices, max_elements);
  recipe.seed = seed;
  return recipe;
}

}  // namespace ortops::testing
