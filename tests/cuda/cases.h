// The cases that the emulator and the GPU both run, and what their results must be.
#pragma once

#include <functional>
#include <string>

#include "cuda_ops/tuning.h"
#include "tests/native/check.h"
#include "tests/native/reference/reference.h"

namespace ortops::testing {

// Calls `visit` with each case, after naming it for failure messages.
void ForEachCase(const std::function<void(const Case&)>& visit);

// Whether two runs must give the same bits.
bool IsRepeatable(const Case& call);

// Changes the kernels' tuning while it lives. Lower limits send small cases down the paths of huge ones.
class Tuned {
 public:
  explicit Tuned(const cuda::Tuning& tuning) { cuda::CurrentTuning() = tuning; }
  Tuned(const Tuned&) = delete;
  Tuned& operator=(const Tuned&) = delete;
  ~Tuned() { cuda::CurrentTuning() = {}; }
};

// Small cases spread as thinly as they can. Large ones give a thread all channels and long walks.
cuda::Tuning AsIfLarge(int64_t busy_threads);
// Also 64-bit indices, and several launches.
cuda::Tuning AsIfHuge();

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
