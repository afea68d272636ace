#include "tests/cuda/emulator.h"

#include <cstdlib>
#include <cstring>
#include <new>
#include <stdexcept>
#include <vector>

#include "tests/cuda/device.h"

namespace ortops::testing {
namespace {

using Work = std::function<void()>;

std::vector<Work>* capture = nullptr;

// The native harness's host has no stream.
void Enqueue(const Work& work, Host& host) {
  if (CurrentEmulation().launches_fail) throw std::runtime_error("the emulated launch failed");
  if (capture == nullptr) return work();
  if (host.Stream() != device::Stream()) throw std::runtime_error("work went to another stream during a capture");
  capture->push_back(work);
}

void RequireNoCapture() {
  if (capture != nullptr) throw std::runtime_error("allocating or waiting is not allowed during a capture");
}

void RunThreads(const cuda::LaunchRequest& request, const void* argument) {
  const auto entry = reinterpret_cast<cuda::HostEntry>(const_cast<void*>(request.entry));
  const bool reversed = CurrentEmulation().reversed;
  const auto order = [reversed](uint32_t i, uint32_t count) { return reversed ? count - 1 - i : i; };
  for (uint32_t group = 0; group < request.groups; ++group) {
    for (uint32_t block = 0; block < request.blocks; ++block) {
      for (uint32_t thread = 0; thread < cuda::kBlockThreads; ++thread) {
        entry(argument, order(block, request.blocks), order(group, request.groups), order(thread, cuda::kBlockThreads));
      }
    }
  }
}

}  // namespace

Emulation& CurrentEmulation() {
  static Emulation emulation;
  return emulation;
}

const char* device::WhyMissing() { return nullptr; }
void* device::Stream() { return &CurrentEmulation(); }

// From the heap, where AddressSanitizer guards both ends. Untouched pages of a huge tensor cost nothing.
std::shared_ptr<void> device::Allocate(size_t bytes) {
  RequireNoCapture();
  void* data = nullptr;
  if (posix_memalign(&data, 256, bytes) != 0) throw std::bad_alloc();
  return {data, [](void* block) { std::free(block); }};
}

void device::Upload(void* to, const void* from, size_t bytes) {
  RequireNoCapture();
  if (bytes > 0) std::memcpy(to, from, bytes);
}

void device::Download(void* to, const void* from, size_t bytes) { Upload(to, from, bytes); }

void device::Poison(void* data, size_t bytes) {
  RequireNoCapture();
  if (bytes > 0) std::memset(data, 0x7B, bytes);
}

std::function<void()> device::Capture(const std::function<void()>& queue) {
  std::vector<Work> graph;
  capture = &graph;
  try {
    queue();
  } catch (...) {
    capture = nullptr;
    throw;
  }
  capture = nullptr;
  return [graph] {
    for (const Work& work : graph) work();
  };
}

}  // namespace ortops::testing

namespace ortops::cuda {

void Submit(const LaunchRequest& request, Host& host) {
  if (request.blocks < 1 || request.blocks > CurrentTuning().max_blocks || request.groups < 1 ||
      request.groups > kMaxGroups) {
    throw std::runtime_error("CUDA would refuse the launch's grid");
  }
  // Like CUDA, keep the argument's bytes and nothing that they point to.
  const auto* bytes = static_cast<const char*>(request.argument);
  const std::vector<char> argument(bytes, bytes + request.argument_bytes);
  testing::Enqueue([request, argument] { testing::RunThreads(request, argument.data()); }, host);
}

void Clear(void* data, size_t bytes, Host& host) {
  testing::Enqueue([data, bytes] { std::memset(data, 0, bytes); }, host);
}

}  // namespace ortops::cuda
