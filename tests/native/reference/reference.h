// What docs/operators.md allows an operator to return. It is computed plainly, in double, and shares no
// arithmetic with the library.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/native/harness/case.h"
#include "tests/native/reference/range.h"

namespace ortops::testing {

struct ExpectedOutput {
  Shape shape;
  std::vector<Range> ranges;  // before the output's rounding
  // The few values that these elements may have within their ranges.
  std::map<size_t, std::vector<double>> ties = {};  // NOLINT(readability-redundant-member-init): GCC wants it
};
using Expected = std::vector<ExpectedOutput>;

// The case must be valid, with no empty tensor.
Expected Reference(const Case& call);

// Each returns what is wrong, or an empty string.
std::string Compare(const Case& call, const Expected& expected, const Results& results);
std::string CompareBits(const Results& first, const Results& second);  // all NaNs count as one

Expected SampleReference(const Case& call);
Expected SampleGradReference(const Case& call);
Expected AttentionReference(const Case& call);
Expected CorrelationReference(const Case& call);
Expected AffineGridReference(const Case& call);
Expected AffineGridGradReference(const Case& call);
Expected ResizeReference(const Case& call);  // for the resizes that reduce, the tensor before that
Expected ChainReference(const Case& call);
Expected ResizeGradReference(const Case& call);
Expected ResizeArgMaxReference(const Case& call);
Expected ResizeSoftmaxSumReference(const Case& call);
Expected RoiAlignReference(const Case& call);
Expected DeformConvReference(const Case& call);

}  // namespace ortops::testing
