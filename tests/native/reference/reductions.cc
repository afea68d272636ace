// The resizes that reduce: the whole resized tensor first, then each line along the axis.
#include "tests/native/reference/reference.h"

namespace ortops::testing {
namespace {

// The cases' factors are moderate. Known answers cover those that overflow.
Range Scaled(Range value, const std::vector<double>& factors, double rounding) {
  for (size_t i = 0; i < factors.size(); i += 2) {
    Range product;
    product.Add(factors[i] / factors[i + 1], value);
    if (product.low <= product.high) product.Widen(rounding * std::max(-product.low, product.high) / 2);
    value = product;
  }
  return value;
}

// Calls reduce(line, output) for each element of the output in turn.
template <class Reduce>
Expected ReduceLines(const Case& call, const Reduce& reduce) {
  const ExpectedOutput resized = std::move(ResizeReference(call)[0]);
  ExpectedOutput output{resized.shape, {}};
  const auto axis = call.Flag("channels_last") ? output.shape.end() - 1 : output.shape.begin() + call.Integer("axis");
  const int64_t length = *axis;
  const int64_t inner = Product({axis + 1, output.shape.end()});
  *axis = 1;
  if (!call.Flag("keepdims")) output.shape.erase(axis);
  const Array& given = call.inputs[call.op->inputs.size() - 1];
  const std::vector<double> factors = given.given ? Values(given) : std::vector<double>();
  std::vector<Range> line(length);
  for (int64_t at = 0, count = Product(output.shape); at < count; ++at) {
    for (int64_t i = 0; i < length; ++i) {
      line[i] = Scaled(resized.ranges[(at / inner * length + i) * inner + at % inner], factors,
                       UnitTolerance(call.inputs[0].type));
    }
    reduce(line, output);
  }
  return {std::move(output)};
}

}  // namespace

// A range does not tell NaN from either infinity, so such a value may win or lose, or spoil a softmax.
Expected ResizeArgMaxReference(const Case& call) {
  return ReduceLines(call, [&](const std::vector<Range>& line, ExpectedOutput& output) {
    double bar = -kInfinity;
    for (const Range& value : line) {
      if (!value.non_finite) bar = std::max(bar, value.low);
    }
    std::vector<double> winners;
    for (size_t i = 0; i < line.size(); ++i) {
      if (line[i].non_finite || line[i].high >= bar) winners.push_back(static_cast<double>(i));
    }
    const bool spoilt = std::any_of(line.begin(), line.end(), [](const Range& value) { return value.non_finite; });
    if (spoilt && call.Flag("behind_softmax") && winners.front() != 0) winners.insert(winners.begin(), 0);
    if (winners.size() > 1) output.ties[output.ranges.size()] = winners;
    output.ranges.push_back({winners.front(), winners.back()});
  });
}

Expected ResizeSoftmaxSumReference(const Case& call) {
  const std::vector<double> weights = Values(call.inputs[2]);
  const double largest = LargestFinite(weights);
  const double rounding = UnitTolerance(call.inputs[0].type) * (2 + std::sqrt(static_cast<double>(weights.size())));
  return ReduceLines(call, [&](const std::vector<Range>& line, ExpectedOutput& output) {
    double peak = -kInfinity;
    for (const Range& value : line) peak = std::max(peak, value.high);
    double total = 0;
    double weighted = 0;
    double width = 0;
    bool non_finite = false;
    for (size_t i = 0; i < line.size(); ++i) {
      const Range& value = line[i];
      non_finite = non_finite || value.non_finite;
      if (value.low > value.high) continue;  // a finite result means that it is -Inf
      const double share = std::exp((value.low + value.high) / 2 - peak);
      total += share;
      weighted += share * weights[i];
      width = std::max(width, value.non_finite ? 2 : value.high - value.low);
    }
    Range mean = Range::Of(weighted / total);
    mean.Widen((width + rounding) * largest);
    mean.non_finite = non_finite;
    output.ranges.push_back(mean);
  });
}

}  // namespace ortops::testing
