// Scratch space in which tasks keep channels-last copies of some channels of a planar image.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "cpp_ops/cpu/cache.h"
#include "cpp_ops/cpu/items.h"
#include "cpp_ops/cpu/parallel.h"

namespace ortops::cpu {

// Of sampling an item from a copy, which is done without masks.
enum class Outcome : uint8_t { kDone, kHasNaN, kDeclined };

inline Layout WithPixelStride(Layout layout, int64_t stride) {
  layout.pixel_stride = stride;
  return layout;
}

// One copy. Only the pixels that tiles have reached so far are filled in. If it has no room for the whole image, it
// moves through it with the tiles.
class alignas(kCacheLine) PackedGroup {
 public:
  bool HoldsAll(const void* channel) const { return channel == channel_ && filled_.Size() == image_pixels_; }
  PixelRange Filled() const { return filled_; }

  // Where pixel 0 is, or would be.
  template <class T>
  T* Pixels() const {
    return reinterpret_cast<T*>(address_ - first_ * pixel_bytes_);  // NOLINT(*-no-int-to-ptr)
  }

  // Calls pack(range) for what is missing of the `needed` pixels, of the channels from `channel` on. Returns false if
  // that is not worthwhile.
  template <class Pack>
  bool Extend(const Item& item, const void* channel, PixelRange needed, const Pack& pack) {
    const bool follows = item.index == std::exchange(last_item_, item.index) + 1;
    points_ += item.tile.rows * item.tile.columns;
    // A gap is left out only where other threads took the items in between. Otherwise they may come back to it.
    const bool skips = !follows && PaidOff() && (needed.begin > filled_.end || needed.end < filled_.begin);
    const bool moves = needed.begin < first_ || needed.end > first_ + room_;
    if (channel != channel_ || skips || moves) {
      if (room_ < image_pixels_ && !Move(needed)) return false;
      channel_ = channel;
      filled_ = {needed.begin, needed.begin};
      points_ = 0;
    }
    if (needed.begin < filled_.begin) pack(PixelRange{needed.begin, std::exchange(filled_.begin, needed.begin)});
    if (needed.end > filled_.end) pack(PixelRange{std::exchange(filled_.end, needed.end), needed.end});
    return true;
  }

 private:
  friend class PackedGroups;

  // Skipping and moving drop what is packed, so they wait for this.
  bool PaidOff() const { return 3 * points_ >= 2 * filled_.Size(); }

  // Most of the room must be left to lie ahead.
  bool Move(PixelRange needed) {
    if (!PaidOff() || 3 * needed.Size() > room_) return false;
    const int64_t behind = room_ / 8;
    const bool backwards = needed.begin < first_;
    first_ =
        std::clamp<int64_t>(backwards ? needed.end + behind - room_ : needed.begin - behind, 0, image_pixels_ - room_);
    return true;
  }

  std::atomic<bool> in_use_{false};
  intptr_t address_ = 0;
  int64_t pixel_bytes_ = 0, image_pixels_ = 0;
  int64_t first_ = 0, room_ = 0;  // in pixels
  const void* channel_ = nullptr;
  PixelRange filled_{0, 0};
  int64_t last_item_ = 0;
  int64_t points_ = 0;  // since it was last empty
};

// What one copy takes. No pixels means that none should be made.
struct GroupSize {
  int64_t pixels, pixel_bytes;
};

class PackedGroups {
 public:
  // Makes as many groups as fit in one copy of the input, or in the allowance of one thread.
  PackedGroups(const SampleJob& job, GroupSize size, Host& host) {
    const int64_t bytes = size.pixels * size.pixel_bytes;
    const auto input = job.batch * job.in.batch_stride * static_cast<int64_t>(SizeOf(job.type));
    count_ = bytes == 0 ? 0 : std::min(kMost, std::max(input, kAllowance) / bytes);
    if (count_ == 0) return;
    // Groups that no thread takes are never touched, and cost only address space.
    const int64_t pitch = DivideUp(bytes + kSlack, kCacheLine) * kCacheLine;
    const char* scratch = ScratchArray<char>(host, count_ * pitch);
    for (int64_t i = 0; i < count_; ++i) {
      PackedGroup& group = groups_[i];
      group.address_ = reinterpret_cast<intptr_t>(scratch + i * pitch);
      group.pixel_bytes_ = size.pixel_bytes;
      group.image_pixels_ = job.in.pixels;
      group.room_ = size.pixels;
    }
  }

  // Null if all are taken.
  PackedGroup* Acquire() {
    for (int64_t i = 0; i < count_; ++i) {
      if (!groups_[i].in_use_.exchange(true, std::memory_order_acquire)) return &groups_[i];
    }
    return nullptr;
  }

  static void Release(PackedGroup& group) { group.in_use_.store(false, std::memory_order_release); }

  bool Empty() const { return count_ == 0; }

 private:
  static constexpr int64_t kSlack = 64;  // bytes that a short load may reach past a group's pixels
  static constexpr int64_t kMost = 64;
  static constexpr int64_t kAllowance = 768 << 10;

  PackedGroup groups_[kMost];
  int64_t count_;
};

}  // namespace ortops::cpu
