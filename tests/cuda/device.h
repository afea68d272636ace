// The device that the tests run on: a GPU (gpu.cu), or the host running each thread in turn (emulator.cc).
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace ortops::testing::device {

// All throw std::runtime_error on failure.
const char* WhyMissing();  // null if the device is there
void* Stream();            // not the default stream

std::shared_ptr<void> Allocate(size_t bytes);
// These three are ordered with the stream's work, and wait for it.
void Upload(void* to, const void* from, size_t bytes);
void Download(void* to, const void* from, size_t bytes);
void Poison(void* data, size_t bytes);

// Captures what `queue` puts on the stream, without running it. The result replays it.
std::function<void()> Capture(const std::function<void()>& queue);

}  // namespace ortops::testing::device
