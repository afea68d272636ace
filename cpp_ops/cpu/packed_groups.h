// Scratch space in which tasks keep channels-last copies of some channels of a planar image.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "cpp_ops/cpu/cache.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/tiling.h"

namespace ortops::cpu {

inline Layout WithPixelStride(Layout layout, int64_t stride) {
  layout.pixel_stride = stride;
  return layout;
}

// One copy. Only the pixels that tiles have reached so far are filled in.
struct alignas(kCacheLine) PackedGroup {
  bool Holds(const void* first_channel, PixelRange range) const {
    return channel == first_channel && filled.begin <= range.begin && range.end <= filled.end;
  }

  // Calls pack(range) for what is missing of the pixels that an item needs.
  template <class Pack>
  void Extend(int64_t item, const void* first_channel, PixelRange needed, const Pack& pack) {
    // A gap is left out only where other threads took the items in between. Otherwise they may come back to it.
    const bool skips = item != last_item + 1 && (needed.begin > filled.end || needed.end < filled.begin);
    if (channel != first_channel || skips) filled = {needed.begin, needed.begin};
    channel = first_channel;
    last_item = item;
    if (needed.begin < filled.begin) pack(PixelRange{needed.begin, std::exchange(filled.begin, needed.begin)});
    if (needed.end > filled.end) pack(PixelRange{std::exchange(filled.end, needed.end), needed.end});
  }

  std::atomic<bool> in_use{false};
  void* pixels = nullptr;
  const void* channel = nullptr;  // the first one that it holds
  PixelRange filled{0, 0};
  int64_t last_item = 0;
};

class PackedGroups {
 public:
  // Makes as many groups of `bytes` as fit in one copy of the input, or in the allowance of one thread.
  PackedGroups(const SampleJob& job, int64_t bytes, Host& host) {
    const auto input = job.batch * job.in.batch_stride * static_cast<int64_t>(SizeOf(job.type));
    count_ = std::min(kMost, std::max(input, kAllowance) / bytes);
    if (count_ == 0) return;
    // Groups that no thread takes are never touched, and cost only address space.
    const int64_t pitch = DivideUp(bytes + kSlack, kCacheLine) * kCacheLine;
    auto* pixels = ScratchArray<char>(host, count_ * pitch);
    for (int64_t i = 0; i < count_; ++i) groups_[i].pixels = pixels + i * pitch;
  }

  // Null if all are taken.
  PackedGroup* Acquire() {
    for (int64_t i = 0; i < count_; ++i) {
      if (!groups_[i].in_use.exchange(true, std::memory_order_acquire)) return &groups_[i];
    }
    return nullptr;
  }

  static void Release(PackedGroup& group) { group.in_use.store(false, std::memory_order_release); }

  bool Empty() const { return count_ == 0; }

 private:
  static constexpr int64_t kSlack = 64;  // bytes that a short load may reach past a group's pixels
  static constexpr int64_t kMost = 64;
  static constexpr int64_t kAllowance = 768 << 10;

  PackedGroup groups_[kMost];
  int64_t count_;
};

}  // namespace ortops::cpu
