// Cases with answers that follow from docs/operators.md, for the rules that the reference leaves open.
#pragma once

#include <string>
#include <vector>

#include "tests/native/harness/case.h"

namespace ortops::testing {

struct KnownAnswer {
  Case call;
  std::vector<double> values;  // of the output, which repeats them

  // Returns what is wrong, or an empty string.
  std::string Compare(const Results& results) const;
};

std::vector<KnownAnswer> KnownAnswers();

}  // namespace ortops::testing
