// The instruction sets that the kernels are compiled for, and the choice among them.
#pragma once

#include <vector>

#include "cpp_ops/core/device.h"
#include "cpp_ops/cpu/sample/strategy.h"

namespace ortops::cpu {

struct Target {
  const char* name;
  int64_t lanes;  // floats in a vector
  void (*run)(const Job&, Host&);
  void (*run_with)(Strategy, const Job&, Host&);  // one that CanRun the job
};

// Those that this machine can run, best first.
const std::vector<Target>& SupportedTargets();

// The best one under the cap in ORTOPS_CPU_TARGET, which is read once. Throws if the cap is not a known name.
const Target& ActiveTarget();

}  // namespace ortops::cpu
