// Runs a case without ONNX Runtime, with every buffer beside a guard page.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>

#include "cpp_ops/core/device.h"
#include "tests/native/harness/case.h"
#include "tests/native/harness/guarded_buffer.h"

namespace ortops::testing {

struct Schedule {
  Guard guard = Guard::kAfter;
  int threads = 1;
  bool reversed = false;  // the order in which tasks start
};

// Serves one run.
class TestHost final : public Host {
 public:
  explicit TestHost(Schedule schedule = {}) : schedule_(schedule) {}

  void* Scratch(size_t bytes) override;
  void ParallelFor(size_t count, void (*task)(void*, size_t), void* state) override;
  void* Stream() override { return nullptr; }

  Guard GuardSide() const { return schedule_.guard; }
  size_t ScratchBytes() const { return scratch_bytes_; }
  size_t MostTasks() const { return most_tasks_; }

 private:
  Schedule schedule_;
  std::deque<GuardedBuffer> scratch_;
  size_t scratch_bytes_ = 0, most_tasks_ = 0;
};

using Kernel = std::function<void(const Job&, Host&)>;

// Throws InvalidArgument if the operator refuses the case. `max_output_bytes` is 0 for no limit.
Results Run(const Case& call, const Kernel& kernel, TestHost& host, uint64_t max_output_bytes = 0);
Results Run(const Case& call, const Kernel& kernel, Schedule schedule = {});

}  // namespace ortops::testing
