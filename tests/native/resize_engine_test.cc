// The operator Resize on the shapes of photos and masks, whose kernels the seeded cases seldom reach.
#include <cmath>
#include <numeric>

#include "cpp_ops/core/chain/target.h"
#include "cpp_ops/cpu/engine/tuning.h"
#include "tests/native/check.h"

namespace ortops::testing {
namespace {

using T = DataType;

Recipe PhotoRecipe(const char* name, DataType type, Choices& choices, uint64_t seed) {
  Recipe recipe = RecipeFor(name, {type}, seed);
  recipe.attributes["channels_last"] = int64_t{!choices.OneIn(3)};
  recipe.batch = choices.Pick({1, 1, 2});
  recipe.channels = choices.Pick({1, 2, 3, 3, 4});
  recipe.seed = seed;
  return recipe;
}

// A Resize of noise, whose `sizes` are for the axes from 1 on. Floats have a few that are not finite.
Case PlainResize(DataType type, DataType result, const Shape& shape, const Shape& sizes, const char* mode,
                 Choices& choices) {
  Case call;
  call.op = &FindOperator("Resize");
  for (const Overload& overload : call.op->overloads) {
    if (overload.inputs[kImage] == type && overload.outputs[0] == result) call.overload = &overload;
  }
  Shape axes(sizes.size());
  std::iota(axes.begin(), axes.end(), 1);
  call.attributes = {{"mode", std::string(mode)},
                     {"coordinate_transformation_mode", std::string("half_pixel")},
                     {"cubic_coeff_a", -0.75F},
                     {"steps", std::string("Resize")},
                     {"axes", axes}};
  call.inputs = {Zeros(type, shape), {}, {}, Int64Vector(sizes)};
  if (result != type) call.inputs[kLike] = Zeros(result, {});
  Array& image = call.inputs[kImage];
  for (int64_t i = 0; i < image.Count(); ++i) {
    if (!IsFloating(type)) image.SetBits(i, choices.Bits());
    if (IsFloating(type)) image.Set(i, choices.OneIn(500) ? choices.Pick({NAN, INFINITY}) : choices.Uniform(-2, 2));
  }
  return call;
}

// The pass along x has a kernel for each of these.
ORTOPS_TEST(EachTypeAndPixelThatShrinks) {
  Choices choices(0);
  for (const DataType type : {T::kUint8, T::kInt8, T::kUint16, T::kInt16, T::kFloat32, T::kFloat64}) {
    for (const int64_t channels : {1, 2, 3, 4}) {
      for (const char* mode : {"linear", "cubic", "area"}) {
        for (const int64_t width : {50, 83, 230, 400}) {
          Case call = PlainResize(type, type == T::kFloat64 ? type : T::kFloat32, {2, 7, width, channels}, {3, 37},
                                  mode, choices);
          if (!IsFloating(type)) call.attributes["steps"] = std::string("Cast:float32 Resize");
          if (choices.OneIn(2)) call.attributes["output_axes"] = Shape{0, 3, 1, 2};
          if (call.Text("mode") != "area" && choices.OneIn(3))
            call.attributes["coordinate_transformation_mode"] = std::string("align_corners");
          CheckEverywhere(call);
        }
      }
    }
  }
}

ORTOPS_TEST(AntialiasedBytesInEachLayout) {
  for (uint64_t seed = 0; seed < Scaled(60); ++seed) {
    Choices choices(seed);
    const DataType type = choices.Pick({T::kUint8, T::kUint8, T::kInt8});
    const Shape shape{1, choices.Between(1, 40), choices.Between(20, 900), choices.Between(1, 7)};
    Case call = PlainResize(type, type, shape, {choices.Between(1, 20), choices.Between(1, 150)},
                            choices.Pick({"linear", "cubic"}), choices);
    call.attributes["antialias"] = int64_t{1};
    if (choices.OneIn(2)) call.attributes["output_axes"] = Shape{0, 3, 1, 2};
    if (choices.OneIn(3)) {
      call.attributes["coordinate_transformation_mode"] = std::string("tf_crop_and_resize");
      Array& roi = call.inputs[kRoi] = Zeros(T::kFloat64, {4});
      for (int64_t i = 0; i < 4; ++i) roi.Set(i, i < 2 ? 0.875 : 0.125);  // it mirrors
    }
    CheckEverywhere(call);
  }
}

ORTOPS_TEST(MasksByEachComparison) {
  Choices choices(0);
  for (const char* comparison : {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}) {
    for (const char* mode : {"nearest", "linear", "cubic"}) {
      Case call = PlainResize(T::kFloat32, T::kBool, {2, 5, 60}, {11, choices.Pick({128, 205})}, mode, choices);
      // Nearest keeps the values that equal the threshold.
      for (int64_t i = 0; i < call.inputs[kImage].Count(); i += 7) call.inputs[kImage].Set(i, 0.25);
      call.attributes["nearest_mode"] = std::string("floor");
      call.attributes["steps"] = std::string("Resize ") + comparison;
      call.attributes["constants"] = std::vector<float>{0.25F};
      CheckEverywhere(call);
    }
  }
}

// From some number of channels on, the Softmax has a lane for each.
ORTOPS_TEST(SoftmaxOfDeepPixels) {
  Choices choices(0);
  for (const int64_t more : {-1, 0, 1, 21}) {
    for (const Shape& size : {Shape{5, 9}, Shape{3, 4}, Shape{11, 70}}) {
      const int64_t channels = cpu::kFewestScoresByPoint + more;
      Case call = PlainResize(T::kFloat32, T::kFloat32, {2, 5, 9, channels}, size, "linear", choices);
      std::vector<float> factors(2 * channels);
      for (float& factor : factors) factor = static_cast<float>(choices.Uniform(0.5, 2));
      const std::string scaling = " Mul:" + std::to_string(channels);
      call.attributes["steps"] = std::string("Resize").append(scaling).append(" Softmax").append(scaling);
      call.attributes["constants"] = factors;
      call.attributes["channel_axis"] = int64_t{3};
      if (choices.OneIn(3)) call.attributes["output_axes"] = Shape{0, 3, 1, 2};
      CheckEverywhere(call);
    }
  }
}

ORTOPS_TEST(TruncatedVolumesThatShrinkByMuch) {
  Choices choices(0);
  for (const int64_t depth : {1, 3})
    CheckEverywhere(PlainResize(T::kUint8, T::kUint8, {1, 2, depth, 9, 400}, {2, 5, 4, 7}, "linear", choices));
}

ORTOPS_TEST(LongRowsByEachFactor) {
  const Operator& op = FindOperator("Resize");
  for (uint64_t seed = 0; seed < Scaled(400); ++seed) {
    Choices choices(seed);
    Recipe recipe = PhotoRecipe(
        "Resize", choices.Pick({T::kUint8, T::kUint8, T::kInt8, T::kUint16, T::kInt16, T::kFloat32}), choices, seed);
    if (choices.OneIn(2)) recipe.overload = &op.overloads[seed % op.overloads.size()];
    const double step = choices.Pick({0.25, 0.5, 0.5, 0.7, 1.3, 1.5, 2.0, 3.0, 3.75, 6.5, 8.6, 15.0});
    recipe.out = {choices.Pick({2, 6, 20}), choices.Pick({16, 34, 64, 128, 150, 256, 300})};
    recipe.in.clear();
    for (const int64_t length : recipe.out)
      recipe.in.push_back(std::llround(std::ceil(static_cast<double>(length) * step)));
    if (step > 4) recipe.in[0] = recipe.out[0] + 5;
    CheckEverywhere(Build(recipe));
  }
}

ORTOPS_TEST(ManyRowsOfFewPixels) {
  for (uint64_t seed = 0; seed < Scaled(150); ++seed) {
    Choices choices(seed);
    Recipe recipe =
        PhotoRecipe("Resize", choices.Pick({T::kUint8, T::kFloat32, T::kFloat32, T::kFloat64}), choices, seed);
    recipe.attributes["channels_last"] = int64_t{0};
    recipe.in = {choices.Between(2000, 5000), choices.Pick({1, 2, 3, 4, 9})};
    recipe.out = {choices.Pick<int64_t>({recipe.in[0], recipe.in[0], 1500, 6000}), choices.Between(1, 5)};
    CheckEverywhere(Build(recipe));
  }
}

// From 2^20 elements on, rows go from the input to the output in one loop. Aligned corners read the very last.
ORTOPS_TEST(LargeFloatImagesThatShrinkALittle) {
  for (uint64_t seed = 0; seed < Scaled(14); ++seed) {
    Choices choices(seed);
    const int64_t width = choices.Between(50, choices.Pick({100, 700, 6000}));
    const Shape shape{2, choices.Between(1, 4), DivideUp<int64_t>(1 << 19, width), width, choices.Pick({1, 1, 2})};
    const Shape sizes{choices.Pick<int64_t>({shape[1], DivideUp<int64_t>(shape[1], 2)}), choices.Between(2, 20),
                      std::llround(static_cast<double>(width) / choices.Uniform(0.8, 2.4))};
    Case call = PlainResize(T::kFloat32, choices.OneIn(4) ? T::kFloat16 : T::kFloat32, shape, sizes, "linear", choices);
    if (call.overload->outputs[0] == T::kFloat16) call.attributes["steps"] = std::string("Resize Cast:float16");
    if (choices.OneIn(2)) call.attributes["coordinate_transformation_mode"] = std::string("align_corners");
    if (choices.OneIn(4)) call.attributes["output_axes"] = Shape{1, 2, 3, 4, 0};
    CheckEverywhere(call);
  }
  Choices choices(0);
  CheckEverywhere(PlainResize(T::kFloat32, T::kFloat32, {1, 1024, 1025}, {1024, 450}, "linear", choices));
}

// Narrow rows share their vectors, and planes their lists. Taps are neighbours except at an edge.
ORTOPS_TEST(ManyPlanesOfNarrowRows) {
  for (uint64_t seed = 0; seed < Scaled(200); ++seed) {
    Choices choices(seed);
    const DataType type = choices.Pick({T::kUint8, T::kFloat16, T::kFloat32, T::kFloat32, T::kFloat64});
    const int64_t rows = choices.Between(1, choices.Pick({6, 300}));
    const Shape shape{choices.Between(1, 20), choices.Between(1, 3), rows, choices.Between(1, choices.Pick({8, 120}))};
    const Shape sizes{choices.Pick<int64_t>({shape[1], shape[1], 2}), choices.Pick({rows, rows / 2 + 1, 2 * rows + 1}),
                      choices.Between(1, 17)};
    CheckEverywhere(PlainResize(type, type, shape, sizes, choices.Pick({"linear", "linear", "cubic"}), choices));
  }
}

// They are joined into longer rows, and some are left over.
ORTOPS_TEST(ShortRowsOfManyTaps) {
  for (uint64_t seed = 0; seed < Scaled(200); ++seed) {
    Choices choices(seed);
    const DataType type = choices.Pick({T::kUint8, T::kInt8, T::kInt16, T::kFloat32, T::kFloat32, T::kFloat64});
    const Shape shape{choices.Pick({1, 2}), choices.Between(256, 700), choices.Between(1, 40), choices.Pick({1, 1, 3})};
    Case call =
        PlainResize(type, type, shape, {choices.Pick<int64_t>({shape[1], shape[1], 300}), choices.Between(1, 12)},
                    choices.Pick({"linear", "cubic", "area"}), choices);
    call.attributes["antialias"] = int64_t{call.Text("mode") != "area"};
    call.attributes["exclude_outside"] = int64_t{choices.OneIn(3)};
    CheckEverywhere(call);
  }
}

// Their windows pass an edge, and they have too few rows to give each a lane.
ORTOPS_TEST(AntialiasedAxesOfFewInputs) {
  for (uint64_t seed = 0; seed < Scaled(200); ++seed) {
    Choices choices(seed);
    const DataType type = choices.Pick({T::kUint8, T::kFloat32, T::kFloat32});
    const Shape shape{choices.Pick({1, 14}), choices.Between(1, 3), choices.Between(1, choices.Pick({5, 300})),
                      choices.Between(1, 8)};
    Case call = PlainResize(type, type, shape, {choices.Between(1, 14), choices.Between(1, choices.Pick({5, 300}))},
                            choices.Pick({"linear", "cubic"}), choices);
    call.attributes["antialias"] = int64_t{1};
    call.attributes["exclude_outside"] = int64_t{choices.OneIn(3)};
    call.attributes["coordinate_transformation_mode"] =
        std::string(choices.Pick({"half_pixel", "asymmetric", "align_corners"}));
    CheckEverywhere(call);
  }
}

// Each of the two narrow axes gets a stage.
ORTOPS_TEST(VolumesOfOneColumn) {
  Choices choices(0);
  for (const DataType type : {T::kUint8, T::kFloat16, T::kFloat32}) {
    Case call = PlainResize(type, type, {9, 3, 2, 10}, {300, 1, 1}, "linear", choices);
    call.attributes["antialias"] = int64_t{1};
    CheckEverywhere(call);
  }
}

// Lines of each number of blocks, up to the input's and the output's last byte. Any axis may double.
ORTOPS_TEST(ShortLinesThatArePicked) {
  for (uint64_t seed = 0; seed < Scaled(600); ++seed) {
    Choices choices(seed);
    const DataType type = choices.Pick({T::kUint8, T::kInt16, T::kFloat32, T::kFloat32, T::kFloat64});
    const Shape shape{choices.Between(1, 3), choices.Between(1, 150), choices.Between(1, choices.Pick({4, 12, 70})),
                      choices.Pick({1, 1, 1, 2, 3, 17})};
    Shape sizes;
    for (const int64_t length : {shape[1], shape[2]})
      sizes.push_back(choices.Pick({length, 2 * length, choices.Between(1, 8), choices.Between(1, 2 * length)}));
    Case call = PlainResize(type, type, shape, sizes, "nearest", choices);
    call.attributes["nearest_mode"] = std::string(choices.Pick({"floor", "round_prefer_floor"}));
    if (choices.OneIn(2)) call.attributes["coordinate_transformation_mode"] = std::string("asymmetric");
    CheckEverywhere(call);
  }
}

// Resize2D rounds its integers, so it shrinks them without ONNX Runtime's order of sums.
ORTOPS_TEST(HalvedAndShrunkenImages) {
  for (uint64_t seed = 0; seed < Scaled(120); ++seed) {
    Choices choices(seed);
    const DataType type = choices.Pick({T::kUint8, T::kFloat32, T::kUint16, T::kInt16});
    const bool is_short = SizeOf(type) == 2;
    Recipe recipe = PhotoRecipe(is_short ? "Resize" : "Resize2D", type, choices, seed);
    recipe.attributes["coordinate_transformation_mode"] = std::string("half_pixel");
    recipe.out = {choices.Between(1, 5), choices.Between(30, 260)};
    recipe.in = {2 * recipe.out[0], choices.OneIn(3) ? choices.Between(2, 9) * recipe.out[1] - 7 : 2 * recipe.out[1]};
    Case call = Build(recipe);
    call.attributes["mode"] = std::string(choices.OneIn(4) ? "cubic" : "linear");
    if (is_short) {
      call = PlainResize(type, type, ImageShapeOf(recipe.batch, recipe.channels, recipe.in, true), recipe.out,
                         call.Text("mode").c_str(), choices);
    }
    CheckEverywhere(call);
  }
}

ORTOPS_TEST(ImagesThatShrinkByMuch) {
  for (uint64_t seed = 0; seed < Scaled(150); ++seed) {
    Choices choices(seed);
    Recipe recipe = PhotoRecipe("Resize2D", choices.Pick({T::kUint8, T::kFloat32, T::kFloat32}), choices, seed);
    recipe.out = {choices.Between(1, 12), choices.Between(16, 70)};
    recipe.in = {choices.Between(1, 40), std::llround(static_cast<double>(recipe.out[1]) * choices.Uniform(1.3, 24))};
    CheckEverywhere(Build(recipe));
  }
}

// Narrow or shrinking heads are resized in parts, which cut the batch, the slices, the rows or a row.
ORTOPS_TEST(HeadsInSeveralParts) {
  for (uint64_t seed = 0; seed < Scaled(24); ++seed) {
    Choices choices(seed);
    Recipe recipe = RecipeFor(seed % 2 == 0 ? "ResizeArgMax" : "ResizeSoftmaxSum", {T::kFloat32}, seed);
    const Shape sizes[] = {{2, 3}, {700, 2}, {9, 50, 3}, {1, 700}};
    recipe.in = recipe.out = sizes[seed / 2 % 4];
    recipe.in[0] += 1;
    recipe.batch = seed / 2 % 4 == 0 ? 200 : 2;
    recipe.channels = choices.Between(100, 130);
    const bool over_depth = recipe.in.size() == 3 && choices.OneIn(2);
    recipe.attributes["axis"] = int64_t{over_depth ? 2 : 1};
    recipe.attributes["channels_last"] = int64_t{!over_depth && (recipe.out[0] == 1 || choices.OneIn(2))};
    CheckEverywhere(Build(recipe));
  }
}

// Few are gathered, more are turned into planes, and a softmax over many has a lane for each.
ORTOPS_TEST(HeadsOfChannelsLastScores) {
  for (uint64_t seed = 0; seed < Scaled(60); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = SeededRecipe(FindOperator(seed % 3 == 0 ? "ResizeArgMax" : "ResizeSoftmaxSum"), seed, 1);
    recipe.attributes["axis"] = recipe.attributes["channels_last"] = int64_t{1};
    recipe.channels =
        choices.Pick({cpu::kFewestTurnedScores, cpu::kFewestScoresByPoint}) + choices.Pick({-1, 0, 1, 11, 19});
    recipe.in = {9, 23};
    recipe.out = choices.Pick<Shape>({{7, 21}, {1, 3}, {19, 41}});
    CheckEverywhere(Build(recipe));
  }
}

ORTOPS_TEST(CopyLargerThanTheCache) {
  Recipe recipe = RecipeFor("Resize2D", {T::kFloat64}, 0);
  recipe.batch = recipe.channels = 1;
  recipe.in = recipe.out = {2101, 2013};
  CheckEverywhere(Build(recipe));
}

ORTOPS_TEST(DoubledRowsLargerThanTheCache) {
  Recipe recipe = RecipeFor("ResizeNearest", {T::kInt32}, 0);
  recipe.attributes = {{"coordinate_transformation_mode", std::string("asymmetric")},
                       {"nearest_mode", std::string("floor")},
                       {"channels_last", int64_t{0}}};
  recipe.batch = recipe.channels = 1;
  recipe.in = {1, 4000, 531};
  recipe.out = {1, 8000, 1062};
  CheckEverywhere(Build(recipe));
}

// From 12 MiB on, the steps write past the cache where a row is whole lines.
ORTOPS_TEST(NarrowOutputsLargerThanTheCache) {
  for (uint64_t seed = 0; seed < Scaled(2); ++seed) {
    Recipe recipe = RecipeFor("Resize2D", {seed % 2 == 0 ? T::kFloat16 : T::kUint8}, seed);
    recipe.batch = recipe.channels = 1;
    recipe.in = {9, 40};
    recipe.out = {seed % 2 == 0 ? 6200 : 12400, 1024};
    CheckEverywhere(Build(recipe));
  }
}

}  // namespace
}  // namespace ortops::testing
