#include "tests/native/harness/run.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <thread>

namespace ortops::testing {
namespace {

class GuardedOutputs final : public Outputs {
 public:
  GuardedOutputs(const Case& call, Guard guard, uint64_t max_bytes)
      : Outputs(max_bytes), call_(call), guard_(guard), results_(call.overload->outputs.size()) {}

  Results Take() {
    for (size_t i = 0; i < results_.size(); ++i) {
      std::vector<uint8_t>& bytes = results_[i].bytes;
      if (const auto& buffer = buffers_[i]) std::copy_n(buffer->Data(), bytes.size(), bytes.begin());
    }
    return std::move(results_);
  }

 private:
  bool IsWanted(size_t index) const override { return call_.wanted.at(index); }
  void* Allocate(size_t index, DataType type, const Shape& shape) override {
    results_.at(index) = Zeros(type, shape);
    return buffers_[index].emplace(results_[index].bytes.size(), guard_).Data();
  }

  const Case& call_;
  Guard guard_;
  Results results_;
  std::optional<GuardedBuffer> buffers_[2];
};

}  // namespace

void* TestHost::Scratch(size_t bytes) {
  scratch_bytes_ += bytes;
  return scratch_.emplace_back(bytes, schedule_.guard, 64).Data();
}

void TestHost::ParallelFor(size_t count, void (*task)(void*, size_t), void* state) {
  most_tasks_ = std::max(most_tasks_, count);
  // Each thread has its own share. A shared counter would let the first do everything, and hide races.
  const size_t threads = std::min<size_t>(schedule_.threads, count);
  std::atomic<size_t> started{0};
  const auto work = [&](size_t first) noexcept {
    for (++started; started < threads;) std::this_thread::yield();  // so that the tasks overlap
    for (size_t i = first; i < count; i += threads) task(state, schedule_.reversed ? count - 1 - i : i);
  };
  std::vector<std::thread> others;
  for (size_t first = 1; first < threads; ++first) others.emplace_back(work, first);
  work(0);
  for (std::thread& other : others) other.join();
}

Results Run(const Case& call, const Kernel& kernel, TestHost& host, uint64_t max_output_bytes) {
  const Attributes attributes = ReadAttributes(call);
  std::deque<GuardedBuffer> buffers;
  Inputs inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Array& input = call.inputs[i];
    if (!input.given) continue;
    GuardedBuffer& buffer = buffers.emplace_back(input.bytes.size(), host.GuardSide());
    std::copy(input.bytes.begin(), input.bytes.end(), buffer.Data());
    buffer.MakeReadOnly();
    inputs[i] = {buffer.Data(), input.type, input.shape, true};
  }
  GuardedOutputs outputs(call, host.GuardSide(), max_output_bytes);
  kernel(Prepare(*call.op, *call.overload, attributes, inputs, outputs), host);
  return outputs.Take();
}

Results Run(const Case& call, const Kernel& kernel, Schedule schedule) {
  TestHost host(schedule);
  return Run(call, kernel, host);
}

}  // namespace ortops::testing
