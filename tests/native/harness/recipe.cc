#include "tests/native/harness/recipe.h"

#include <algorithm>
#include <string>

namespace ortops::testing {
namespace {

void DrawAttributes(Node& node, Choices& choices) {
  const auto flag = [&](const char* name) { node.attributes[name] = choices.Below(2); };
  const auto text = [&](const char* name, std::initializer_list<const char*> options) {
    node.attributes[name] = std::string(choices.Pick(options));
  };
  if (node.IsResize()) {
    text("coordinate_transformation_mode",
         {"half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"});
    if (node.Is("ResizeNearest")) text("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    if (node.Is("Resize2D")) {
      text("mode", {"linear", "cubic"});
      node.attributes["cubic_coeff_a"] = choices.Pick({-0.75F, -0.5F, -1.3F});
      flag("exclude_outside");
    }
    if (!node.Reduces()) return flag("channels_last");
    node.attributes["axis"] = choices.Pick<int64_t>({1, 1, 2});
    node.attributes["channels_last"] = int64_t{node.Integer("axis") == 1 && choices.OneIn(3)};
    flag("keepdims");
    if (!node.Is("ResizeArgMax")) return;
    flag("select_last_index");
    return flag("behind_softmax");
  }
  if (node.Is("RoiAlign")) {
    node.attributes["sampling_ratio"] = choices.Pick<int64_t>({0, 0, 0, 1, 2, 2, 3, 7});
    node.attributes["spatial_scale"] = choices.Pick({1.0F, 1.0F, 0.25F, 0.3F, -2.0F});
    return text("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  }
  if (node.Is("DeformConv")) return;  // its builder fits them to the sizes
  flag("align_corners");
  if (!node.op->samples) return;
  text("mode", {"linear", "linear", "nearest", "cubic"});
  if (IsLabelType(node.overload->inputs[0])) text("mode", {"nearest"});
  text("padding_mode", {"zeros", "border", "reflection"});
  const bool given_grid = node.Is("GridSample") || node.Is("GridSampleGrad");
  if (!given_grid) text("units", {"normalized", "pixels", "fraction"});
  if (!node.Is("DeformableAttention") && !node.Is("LocalCorrelation")) flag("channels_last");
  if (given_grid || node.Is("FieldWarp")) flag("planar_grid");
  if (node.Is("MatrixWarp")) node.attributes["divisor_guard"] = choices.Pick({0.0F, 1e-8F, 0.75F});
  if (node.Is("FieldWarp")) {
    flag("displacement");
    flag("reverse_components");
  }
  if (node.Is("LocalCorrelation")) {
    for (const char* name : {"planar_image", "planar_features", "multiply_padding"}) flag(name);
  }
  if (node.Is("GridSampleGrad")) {
    flag("deterministic");
    if (choices.OneIn(2)) node.wanted[choices.Below(2)] = false;
  }
}

int64_t DrawRank(const Node& node, Choices& choices) {
  if (node.Is("Resize2D") || node.Is("RoiAlign") || node.Is("DeformConv")) return 2;
  if (node.Is("Resize")) return choices.Pick({2, 2, 3});
  const bool volume = node.Reduces() ? node.Integer("axis") == 2 : node.IsResize();
  return volume ? 3 : choices.Between(2, 3);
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
      if (recipe.IsResize() || too_large(*spatial)) halve((*spatial)[turn % spatial->size()]);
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
  const int64_t rank = DrawRank(recipe, choices);
  if (recipe.Is("AffineGrid") || recipe.Is("AffineGridGrad")) recipe.channels = rank;
  if (op.samples && !recipe.Is("GridSampleGrad")) {
    recipe.shared = choices.Pick({Shared::kNeither, Shared::kNeither, Shared::kImage, Shared::kCoordinates});
  }
  const bool same_size = choices.OneIn(6);
  for (int64_t k = 0; k < rank; ++k) {
    recipe.in.push_back(DrawLength(choices));
    recipe.out.push_back(same_size ? recipe.in[k] : DrawRelatedLength(recipe.in[k], choices));
  }
  if (recipe.Is("WindowSample") || recipe.Is("LocalCorrelation")) {
    recipe.out = {recipe.out[0], choices.Pick<int64_t>({recipe.out[1], 9, 25, 49, 81})};
  }
  if (recipe.Is("RoiAlign") && !choices.OneIn(4))
    recipe.out = {choices.Pick({1, 2, 7, 14}), choices.Pick({1, 3, 7, 14})};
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
