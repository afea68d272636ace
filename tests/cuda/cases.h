// The cases that the emulator and the GPU both run, and what their results must be.
#pragma once

#include <functional>
#include <string>

#include "tests/native/check.h"
#include "tests/native/reference/reference.h"

namespace ortops::testing {

// Calls `visit` with each case, after naming it for failure messages.
void ForEachCase(const std::function<void(const Case&)>& visit);

// Whether two runs must give the same bits.
bool IsRepeatable(const Case& call);

class Oracle {
 public:
  explicit Oracle(const Case& call);
  // Reports results that the independent reference does not allow, or that are not the CPU kernels'.
  void Check(const Results& results) const;

 private:
  const Case& call_;
  Expected reference_, near_cpu_;
  Results exact_;  // for operators that only copy
};

}  // namespace ortops::testing
