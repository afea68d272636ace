#include "tests/native/reference/reference.h"

#include <cstring>

namespace ortops::testing {
namespace {

// Adds the one rounding to the output's type.
Range Rounded(Range range, DataType type) {
  if ((!IsFloating(type) && type != DataType::kUint8) || range.low > range.high) return range;
  if (type == DataType::kUint8) {
    return {std::clamp(range.low, 0.0, 255.0) - 0.5, std::clamp(range.high, 0.0, 255.0) + 0.5};
  }
  const int digits = type == DataType::kFloat64   ? 53
                     : type == DataType::kFloat32 ? 24
                     : type == DataType::kFloat16 ? 11
                                                  : 8;
  const double magnitude = std::max(std::fabs(range.low), std::fabs(range.high));
  if (type == DataType::kFloat16 && magnitude >= 65520) range.non_finite = true;
  range.Widen(std::max(std::ldexp(magnitude, -digits), type == DataType::kFloat16 ? 0x1p-25 : 0.0));
  return range;
}

std::string CompareOutput(const ExpectedOutput& expected, DataType type, const Array& actual) {
  if (!actual.given || actual.type != type || actual.shape != expected.shape) {
    return std::string("is ") + ToText(actual.type) + ToText(actual.shape) + ", not " + ToText(type) +
           ToText(expected.shape);
  }
  const std::vector<double> values = Values(actual);
  std::string first;
  size_t wrong = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto allows = [value = values[i]](const Range& range) {
      return std::isfinite(value) ? range.low <= value && value <= range.high : range.non_finite;
    };
    const auto tie = expected.ties.find(i);
    const bool loses = tie != expected.ties.end() && std::count(tie->second.begin(), tie->second.end(), values[i]) == 0;
    if (!loses && allows(expected.ranges[i])) continue;
    const Range range = Rounded(expected.ranges[i], type);
    if ((!loses && allows(range)) || wrong++ > 0) continue;
    first = "element " + std::to_string(i) + " is " + ortops::ToText(values[i]) +
            (loses ? ", none of the ties in [" : ", outside [") + ortops::ToText(range.low) + ", " +
            ortops::ToText(range.high) + "]";
  }
  if (wrong == 0) return "";
  return "has " + std::to_string(wrong) + " of " + std::to_string(values.size()) + " wrong: " + first;
}

}  // namespace

std::vector<double> Values(const Array& array) {
  std::vector<double> values(array.Count());
  for (size_t i = 0; i < values.size(); ++i) {
    if (array.type == DataType::kInt64) {
      int64_t label = 0;
      std::memcpy(&label, array.bytes.data() + i * sizeof(label), sizeof(label));
      values[i] = static_cast<double>(label % 1'000'000'000'039);
    } else {
      values[i] = array.Get(static_cast<int64_t>(i));
    }
  }
  return values;
}

double LargestFinite(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::fabs(value));
  }
  return largest;
}

Expected Reference(const Case& call) {
  if (call.Is("GridSampleGrad")) return SampleGradReference(call);
  if (call.Is("DeformableAttention")) return AttentionReference(call);
  if (call.Is("AffineGrid")) return AffineGridReference(call);
  if (call.Is("AffineGridGrad")) return AffineGridGradReference(call);
  if (call.Is("ResizeTrilinearGrad")) return ResizeGradReference(call);
  if (call.Is("LocalCorrelation")) return CorrelationReference(call);
  if (call.Is("ResizeArgMax")) return ResizeArgMaxReference(call);
  if (call.Is("ResizeSoftmaxSum")) return ResizeSoftmaxSumReference(call);
  if (call.Is("RoiAlign")) return RoiAlignReference(call);
  if (call.Is("DeformConv")) return DeformConvReference(call);
  if (call.Is("Resize")) return ChainReference(call);
  return call.op->samples ? SampleReference(call) : ResizeReference(call);
}

std::string Compare(const Case& call, const Expected& expected, const Results& results) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string name = "output " + std::to_string(i) + " ";
    if (!call.wanted[i]) {
      if (results.at(i).given) return name + "is switched off, but was allocated";
      continue;
    }
    const std::string problem = CompareOutput(expected[i], call.overload->outputs[i], results.at(i));
    if (!problem.empty()) return name + problem;
  }
  return "";
}

std::string CompareBits(const Results& first, const Results& second) {
  for (size_t i = 0; i < first.size(); ++i) {
    const Array& a = first[i];
    const Array& b = second.at(i);
    if (a.shape != b.shape || a.type != b.type) return "output " + std::to_string(i) + " differs in shape or type";
    if (a.bytes == b.bytes) continue;
    const size_t size = SizeOf(a.type);
    for (int64_t k = 0; k < a.Count(); ++k) {
      if (std::memcmp(&a.bytes[k * size], &b.bytes[k * size], size) == 0) continue;
      if (std::isnan(a.Get(k)) && std::isnan(b.Get(k))) continue;
      return "element " + std::to_string(k) + " of output " + std::to_string(i) + " is " + ortops::ToText(a.Get(k)) +
             " in one run and " + ortops::ToText(b.Get(k)) + " in the other";
    }
  }
  return "";
}

}  // namespace ortops::testing
