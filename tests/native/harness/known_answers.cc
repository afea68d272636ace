#include "tests/native/harness/known_answers.h"

#include <cmath>
#include <limits>

namespace ortops::testing {
namespace {

using Numbers = std::vector<double>;
using Answers = std::vector<KnownAnswer>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kLeast = std::numeric_limits<float>::lowest();
constexpr int64_t kWidth = 37;  // whole vectors and a tail, on every target

// Each value fills an equal share.
Array Filled(const Shape& shape, const Numbers& values) {
  Array array = Zeros(DataType::kFloat32, shape);
  for (int64_t i = 0; i < array.Count(); ++i) array.Set(i, values[i * values.size() / array.Count()]);
  return array;
}

// The first overload of each of these operators is for float32, and for sizes.
Case CaseOf(const char* name, const std::array<Array, kMaxInputs>& inputs, const Numbers& shown) {
  const Operator& op = FindOperator(name);
  std::string origin = "known answer for";
  for (const double value : shown) origin += " " + ortops::ToText(value);
  return {{&op, op.overloads.data(), {}}, inputs, origin};
}

// Every line along the axis holds `line`. Halving the other axes gives no tap the weight 0, so infinities survive.
Case Reduction(const char* name, int64_t axis, const Numbers& line, int64_t depth) {
  const auto length = static_cast<int64_t>(line.size());
  const Array image = Filled(axis == 1 ? Shape{1, length, 2, 2 * kWidth} : Shape{1, 1, length, 2, 2 * kWidth}, line);
  Case call = CaseOf(name, {image, Int64Vector(axis == 1 ? Shape{1, kWidth} : Shape{depth, 1, kWidth})}, line);
  call.attributes["axis"] = axis;
  return call;
}

void AddArgMax(Answers& answers) {
  const auto add = [&](int64_t axis, const Numbers& line, int64_t depth, double first, double last) {
    Case call = Reduction("ResizeArgMax", axis, line, depth);
    answers.push_back({call, {first}});
    call.attributes["select_last_index"] = int64_t{1};
    answers.push_back({call, {last}});
  };
  for (const int64_t axis : {1, 2}) {
    add(axis, {1, 3, 3, 2}, 4, 1, 2);
    add(axis, {kNaN, 3, kInf, kNaN}, 4, 0, 0);
    add(axis, {1, kNaN, 3, kNaN}, 4, 2, 2);
    add(axis, {-kInf, -kInf, -kInf, kNaN}, 4, 0, 2);
    add(axis, {1, kInf, 2, kInf}, 4, 1, 3);
  }
  // Two of the eight slices lie past each edge, and repeat it.
  add(2, {4, 1}, 8, 0, 1);
  add(2, {1, 4}, 8, 6, 7);
}

Array Factors(const Numbers& rows) { return Filled({static_cast<int64_t>(rows.size() / 2), 2}, rows); }

void AddScaledArgMax(Answers& answers) {
  for (const int64_t axis : {1, 2}) {
    const auto add = [&](const Numbers& line, const Numbers& factors, double first, double last, double softmax) {
      Case call = Reduction("ResizeArgMax", axis, line, 3);
      call.inputs[2] = Factors(factors);
      answers.push_back({call, {first}});
      call.attributes["select_last_index"] = int64_t{1};
      answers.push_back({call, {last}});
      call.attributes["behind_softmax"] = int64_t{1};
      answers.push_back({call, {softmax}});
    };
    add({1, 3, 2}, {-1, 1}, 0, 0, 0);
    add({1, 3, 2}, {-1, -4}, 1, 1, 1);
    add({1, 3, 2}, {0, 1}, 0, 2, 2);
    add({kLeast, kLeast / 2, kLeast}, {1, 10}, 1, 1, 1);
    add({kLeast, kLeast / 2, kLeast}, {10, 1, 1, 100}, 0, 2, 0);
    add({kLeast, kLeast / 2, kLeast}, {1, 100, 10, 1}, 1, 1, 1);
    add({0, 0x1p-20, 0x1p-21}, {1, 0x1p-140}, 1, 1, 1);
    add({-1, 0, 1}, {1, 0}, 2, 2, 0);
    add({1, 3, kNaN}, {}, 1, 1, 0);
    add({1, kNaN, 3}, {}, 2, 2, 0);
    add({1, kInf, 3}, {}, 1, 1, 0);
    add({1, -kInf, 3}, {}, 2, 2, 2);
  }
}

void AddSoftmaxSum(Answers& answers) {
  for (const int64_t axis : {1, 2}) {
    const auto add = [&](const Numbers& line, double answer, const Numbers& factors = {},
                         const Numbers& weights = {1, 3, 100}) {
      Case call = Reduction("ResizeSoftmaxSum", axis, line, 3);
      call.inputs[2] = Filled({3}, weights);
      if (!factors.empty()) call.inputs[3] = Factors(factors);
      answers.push_back({call, {answer}});
    };
    add({1024, 1024, -1024}, 2);
    add({-1024, -2048, -1024}, 50.5);
    add({0, std::log(3), -kInf}, 2.5);
    add({-kInf, -kInf, 0}, 100);
    add({-kInf, -kInf, -kInf}, kNaN);
    add({0, kInf, 0}, kNaN);
    add({0, 1, kNaN}, kNaN);
    add({kNaN, 0, 1}, kNaN);
    add({kLeast, kLeast, kLeast}, 104.0 / 3);
    add({kLeast, -kLeast, 0}, 3);
    add({0, std::log(3) / 10, kLeast}, 2.5, {10, 1});
    add({0, -2 * std::log(3), -kLeast}, 2.5, {4, -8});
    add({kLeast, kLeast, kLeast}, kNaN, {10, 1});
    add({0, 0, 0}, kLeast / 3, {}, {kLeast, kLeast, -kLeast});
  }
}

Array Row() { return Filled({1, 1, 1, 4}, {10, 20, 40, 80}); }

// Halfway between pixels the weights are (-1, 9, 9, -1) / 16.
void AddCubic(Answers& answers) {
  Case call = CaseOf("Resize2D", {Row(), Int64Vector({1, 8})}, {});
  call.attributes = {{"mode", std::string("cubic")},
                     {"coordinate_transformation_mode", std::string("asymmetric")},
                     {"cubic_coeff_a", -0.5F}};
  answers.push_back({call, {10, 13.75, 20, 28.125, 40, 61.25, 80, 82.5}});
  call.attributes["exclude_outside"] = int64_t{1};
  answers.push_back({call, {10, 230.0 / 17, 20, 28.125, 40, 1060.0 / 17, 80, 85}});
}

// One bin, from x1 to x2. The centre of pixel i is at i + 0.5.
void AddRoiAlign(Answers& answers) {
  const auto add = [&](double x1, double x2, int64_t ratio, double answer, const char* mode = "half_pixel") {
    Case call = CaseOf("RoiAlign", {Row(), Filled({1, 4}, {x1, 0, x2, 1}), Int64Vector({0})}, {x1, x2});
    call.attributes = {{"sampling_ratio", ratio}, {"coordinate_transformation_mode", std::string(mode)}};
    answers.push_back({call, {answer}});
  };
  add(-1, 0, 1, 10);
  add(-1.125, 0, 1, 0);
  add(4, 5, 1, 80);
  add(4, 5.125, 1, 0);
  add(0, 4, 0, 37.5);
  add(3, 1, 2, 30);
  add(3, 1, 0, 0);
  add(1, 1, 0, 30, "output_half_pixel");
  add(-512, 512, 1024, 240.0 / 1024);
  add(0, 0x1p24, 0, 230 / 0x1p24);
  add(0, 0x1p25, 0, 0);
  for (const double wild : {kNaN, kInf, 1e30}) {
    for (const int64_t ratio : {0, 2}) add(0, wild, ratio, 0);
  }
}

// No result here is past the largest float, so nothing on the way to it may be.
void AddExtremePixels(Answers& answers) {
  const auto sample = [&](const Array& image, const char* mode, const char* padding, double x, double y,
                          double answer) {
    Array grid = Zeros(DataType::kFloat32, {1, 1, kWidth, 2});
    for (int64_t i = 0; i < grid.Count(); ++i) grid.Set(i, i % 2 == 0 ? x : y);
    Case call = CaseOf("GridSample", {image, grid}, {x, y});
    call.attributes = {{"mode", std::string(mode)}, {"padding_mode", std::string(padding)}};
    answers.push_back({call, {answer}});
  };
  for (int i = 0; i < 40; ++i)
    sample(Filled({1, 1, 2, 2}, {kLeast}), "linear", "border", 0.011 * i, -0.007 * i, kLeast);
  // Halfway between pixels the weights are (-3, 19, 19, -3) / 32.
  const Array block = Filled({1, 1, 4, 4}, {0, 0, 0, 0, 0, kLeast, 0, 0, 0, kLeast, 0, 0, 0, 0, 0, 0});
  sample(block, "cubic", "zeros", 0, 0, kLeast * 38 / 32 * 19 / 32);
  sample(Filled({1, 1, 4, 4}, {0, kLeast, kLeast, kLeast}), "cubic", "zeros", -1, 0, kLeast * 35 / 32 * 16 / 32);
  for (const char* padding : {"border", "reflection"}) {
    sample(Filled({1, 1, 2, 2}, {7, kNaN, kInf, kNaN}), "linear", padding, -0.75, -1.25, 7);
  }
  Case pool =
      CaseOf("RoiAlign",
             {Filled({1, 1, 2, 2}, {-kLeast, 0, kLeast, kLeast}), Filled({1, 4}, {0, 0, 2, 2}), Int64Vector({0})}, {});
  answers.push_back({pool, {kLeast / 4}});
}

void AddCorrelation(Answers& answers) {
  const auto add = [&](double feature, double x, double answer) {
    const Array points = Filled({1, 1, 1, 2}, {x, 0});
    answers.push_back(
        {CaseOf("LocalCorrelation", {Filled({1, 1, 2, 2}, {10, 20, 40, 80}), Filled({1, 1, 2}, {1, feature}), points},
                {feature, x}),
         {answer}});
  };
  add(-2, 0.25, -52.5);
  add(kNaN, 0.25, kNaN);
  add(kNaN, 9, 0);
  add(kInf, kNaN, 0);
}

}  // namespace

std::string KnownAnswer::Compare(const Results& results) const {
  const Array& output = results.at(0);
  if (output.Count() < static_cast<int64_t>(values.size())) return "gives shape " + ToText(output.shape);
  for (int64_t i = 0; i < output.Count(); ++i) {
    const double value = output.Get(i);
    const double answer = values[i % values.size()];
    if (std::isnan(answer) ? std::isnan(value) : std::fabs(value - answer) <= 0x1p-19 * std::fabs(answer)) continue;
    return "element " + std::to_string(i) + " is " + ortops::ToText(value) + ", not " + ortops::ToText(answer);
  }
  return "";
}

std::vector<KnownAnswer> KnownAnswers() {
  Answers answers;
  for (const auto add :
       {AddArgMax, AddScaledArgMax, AddSoftmaxSum, AddCubic, AddRoiAlign, AddExtremePixels, AddCorrelation})
    add(answers);
  return answers;
}

}  // namespace ortops::testing
