// Packs: channels-last copies of some channels of a planar image. Each task takes one from a pool in scratch space.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/sample/items.h"

namespace ortops::cpu {

// Only the pixels that tiles have reached so far are filled in. Without room for all, it moves on with the tiles.
class alignas(kCacheLine) Pack {
 public:
  bool HoldsAll(const void* channel) const { return channel == channel_ && filled_.Size() == image_pixels_; }
  PixelRange Filled() const { return filled_; }

  // Where pixel 0 is, or would be.
  template <class T>
  T* Pixels() const {
    return Pixels<T>(pixel_bytes_);
  }

  // The same for the last channels, which may take narrower pixels.
  template <class T>
  T* Pixels(int64_t pixel_bytes) const {
    return reinterpret_cast<T*>(address_ - first_ * pixel_bytes);  // NOLINT(*-no-int-to-ptr)
  }

  // Calls fill(range) for what is missing of the `needed` pixels, of the channels from `channel` on. Returns false if
  // that is not worthwhile.
  template <class Fill>
  bool Extend(const Item& item, const void* channel, PixelRange needed, const Fill& fill) {
    const bool follows = item.index == std::exchange(last_item_, item.index) + 1;
    points_ += item.tile.rows * item.tile.columns;
    // A gap is left out only where other threads took the items in between. Otherwise they may come back to it.
    const bool skips = !follows && PaidOff() && (needed.begin > filled_.end || needed.end < filled_.begin);
    const bool moves = needed.begin < first_ || needed.end > first_ + room_;
    // Even with room to spare, moving on keeps the pack in the cache.
    const bool cools = needed.end > filled_.end && PaidOff() &&
                       filled_.Size() > std::max(warm_pixels_, kWarmPackReaches * needed.Size());
    if (channel != channel_ || skips || moves || cools) {
      if (!Move(needed)) {
        if (room_ < image_pixels_) return false;
        first_ = 0;
      }
      channel_ = channel;
      filled_ = {needed.begin, needed.begin};
      points_ = 0;
    }
    if (needed.begin < filled_.begin) fill(PixelRange{needed.begin, std::exchange(filled_.begin, needed.begin)});
    if (needed.end > filled_.end) fill(PixelRange{std::exchange(filled_.end, needed.end), needed.end});
    return true;
  }

 private:
  friend class PackPool;

  // Skipping and moving drop what is packed, so they wait for this.
  bool PaidOff() const { return PackPaidOff(points_, filled_.Size()); }

  bool Move(PixelRange needed) {
    if (!PaidOff() || kPackRoomPerReach * needed.Size() > room_) return false;
    const int64_t behind = room_ / kPackRoomPerTrail;
    const bool backwards = needed.begin < first_;
    first_ = std::max<int64_t>(backwards ? needed.end + behind - room_ : needed.begin - behind, 0);
    return true;
  }

  std::atomic<bool> in_use_{false};
  intptr_t address_ = 0;
  int64_t pixel_bytes_ = 0, image_pixels_ = 0;
  int64_t first_ = 0, room_ = 0, warm_pixels_ = 0;  // in pixels
  const void* channel_ = nullptr;
  PixelRange filled_{0, 0};
  int64_t last_item_ = 0;
  int64_t points_ = 0;  // since it was last empty
};

class PackPool {
 public:
  // Makes as many packs as fit the budget. Those that no thread takes are never touched, and cost only address space.
  PackPool(const SampleJob& job, PackSize size, Host& host) {
    const int64_t bytes = size.pixels * size.pixel_bytes;
    count_ = std::clamp<int64_t>(PackBudget(job) / bytes, 1, kMostPacks);
    const int64_t pitch = DivideUp(bytes + kSlack, kCacheLine) * kCacheLine;
    const char* scratch = ScratchArray<char>(host, count_ * pitch);
    for (int64_t i = 0; i < count_; ++i) {
      Pack& pack = packs_[i];
      pack.address_ = reinterpret_cast<intptr_t>(scratch + i * pitch);
      pack.pixel_bytes_ = size.pixel_bytes;
      pack.image_pixels_ = job.in.pixels;
      pack.room_ = size.pixels;
      // An image that the batch shares is packed once.
      pack.warm_pixels_ = job.batch > 1 && SharesImage(job) ? size.pixels : kWarmPackBytes / size.pixel_bytes;
    }
  }

  // Null if all are taken.
  Pack* Acquire() {
    for (int64_t i = 0; i < count_; ++i) {
      if (!packs_[i].in_use_.exchange(true, std::memory_order_acquire)) return &packs_[i];
    }
    return nullptr;
  }

  static void Release(Pack& pack) { pack.in_use_.store(false, std::memory_order_release); }

 private:
  static constexpr int64_t kSlack = 64;  // bytes that a short load may reach past a pack's pixels
  Pack packs_[kMostPacks];
  int64_t count_;
};

}  // namespace ortops::cpu
