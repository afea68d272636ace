// Copies lines of bytes by a table.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/pick.cc"
#include <hwy/foreach_target.h>

#include <cstring>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// kUnit is 0 for any size.
template <int kUnit>
HWY_INLINE void CopyUnits(const PickCall& call, const std::byte* from, std::byte* to, int64_t first) {
  const int64_t unit = kUnit > 0 ? kUnit : call.unit;
  const Tag<uint8_t> d;
  HWY_UNROLL(4)
  for (int64_t i = first; i < call.units; ++i) {
    const std::byte* source = from + call.offsets[i];
    if (kUnit > 0 || unit > 8 * kCopiedRunBytes) {
      std::memcpy(to + i * unit, source, unit);
      continue;
    }
    static_assert(kLanesOf<uint8_t> <= kCopiedRunBytes);
    for (int64_t next = 0; next < unit; next += kLanesOf<uint8_t>) {
      const int64_t at = std::min(next, unit - kLanesOf<uint8_t>);
      hn::StoreU(hn::LoadU(d, reinterpret_cast<const uint8_t*>(source + at)), d,
                 reinterpret_cast<uint8_t*>(to + i * unit + at));
    }
  }
}

template <int64_t kWidth>
HWY_INLINE void Shuffle(const std::byte* from, const std::byte* pattern, std::byte* to) {
  if constexpr (kWidth > 16) {
    const Tag<int32_t> d;
    const auto places = hn::IndicesFromVec(d, hn::Load(d, reinterpret_cast<const int32_t*>(pattern)));
    const auto words = hn::BitCast(d, hn::LoadU(Tag<uint8_t>(), reinterpret_cast<const uint8_t*>(from)));
    hn::StoreU(hn::BitCast(Tag<uint8_t>(), hn::TableLookupLanes(words, places)), Tag<uint8_t>(),
               reinterpret_cast<uint8_t*>(to));
  } else {
    const hn::Full128<uint8_t> d;
    const auto bytes = hn::LoadU(d, reinterpret_cast<const uint8_t*>(from));
    hn::StoreU(hn::TableLookupBytes(bytes, hn::Load(d, reinterpret_cast<const uint8_t*>(pattern))), d,
               reinterpret_cast<uint8_t*>(to));
  }
}

template <int kUnit, int64_t kWidth = 16>
HWY_NOINLINE void PickUnits(const PickCall& given) {
  if constexpr (kUnit >= 4 && kWidth < 4 * kLanes) {
    if (given.block_bytes > kWidth) return PickUnits<kUnit, 4 * kLanes>(given);
  }
  const PickCall call = given;
  const int64_t bytes = call.unit * call.units;
  int64_t inside = call.blocks;  // those that do not pass the line's end
  while (inside > 0 && call.block_targets[inside - 1] + kWidth > bytes) --inside;
  for (int64_t line = 0; line < call.lines; ++line) {
    const std::byte* from = call.from + call.sources[line];
    std::byte* to = call.to + call.targets[line];
    if (line > 0 && call.sources[line] == call.sources[line - 1] && bytes >= 8 * kCopiedRunBytes) {
      std::memcpy(to, call.to + call.targets[line - 1], bytes);
      continue;
    }
    int64_t done = 0;
    if constexpr (kUnit > 0 && kShuffles) {
      if (call.blocks > 0 && call.end - from >= call.reach) {
        const int64_t blocks = line < call.spilling_lines ? call.blocks : inside;
        const auto shuffle = [&](const auto& prefetch) ORTOPS_INLINE_LAMBDA {
          HWY_UNROLL(4)
          for (int64_t i = 0; i < blocks; ++i) {
            const std::byte* source = from + call.block_sources[i];
            std::byte* target = to + call.block_targets[i];
            if (kWidth > 16) prefetch(source, target);
            Shuffle<kWidth>(source, call.patterns + i * kWidth, target);
          }
        };
        // The side with more bytes waits longer for them.
        if (const int64_t ahead = call.sources[std::min(line + 1, call.lines - 1)] - call.sources[line];
            call.reach > bytes) {
          shuffle([&](const void* source, void*) ORTOPS_INLINE_LAMBDA { Prefetch(source, ahead); });
        } else {
          shuffle([](const void*, void* target) ORTOPS_INLINE_LAMBDA { Prefetch(target, kStreamLeadBytes); });
        }
        done = call.block_targets[blocks] / kUnit;
      }
    }
    CopyUnits<kUnit>(call, from, to, done);
  }
}

// The most common resize in networks. A line's last vector overlaps.
template <class T, int64_t kBytes = kLanesOf<uint8_t>>
HWY_NOINLINE void DoubleUnits(const PickCall& given) {
  const PickCall call = given;
  const int64_t bytes = call.unit * call.units;
  if constexpr (kBytes > 16) {
    if (bytes < kBytes) return DoubleUnits<T, kBytes / 2>(call);
  }
  const hn::FixedTag<uint8_t, kBytes> d;
  const hn::Repartition<hwy::MakeWide<T>, decltype(d)> wide;
  const hn::Rebind<T, decltype(wide)> narrow;
  for (int64_t line = 0; line < call.lines; ++line) {
    const auto* from = reinterpret_cast<const uint8_t*>(call.from + call.sources[line]);
    auto* first = reinterpret_cast<uint8_t*>(call.to + call.targets[line]);
    const auto doubled = [&](int64_t at) ORTOPS_INLINE_LAMBDA {
      const auto units = hn::PromoteTo(
          wide, hn::BitCast(narrow, hn::LoadU(hn::Half<decltype(d)>(), from + static_cast<size_t>(at) / 2)));
      return hn::BitCast(d, hn::Or(units, hn::ShiftLeft<8 * sizeof(T)>(units)));
    };
    const auto put = [&](int64_t at, auto... to) ORTOPS_INLINE_LAMBDA { (hn::StoreU(doubled(at), d, to + at), ...); };
    if (bytes <= kPairedLineBytes) {
      for (int64_t at = 0; at < bytes - kBytes; at += kBytes) put(at, first, first + call.twin);
      put(bytes - kBytes, first, first + call.twin);
      continue;
    }
    for (uint8_t* to = first; to <= first + call.twin; to += std::max<int64_t>(call.twin, 1)) {
      const int64_t aligned = -AddressOf(to) & (kBytes - 1);
      int64_t at = aligned - aligned % (2 * call.unit);
      // A line of the cache that is streamed must get no other store.
      if (call.streams && at == aligned && (bytes >= kShortestStreamedRun || (at == 0 && bytes % kBytes == 0))) {
        if (at > 0) StoreFirst(doubled(0), d, to, at);
        for (; at <= bytes - kBytes; at += kBytes) hn::Stream(doubled(at), d, to + at);
        for (; at < bytes; at += 2 * sizeof(T)) {
          for (size_t k = 0; k < 2; ++k) std::memcpy(to + at + k * sizeof(T), from + at / 2, sizeof(T));
        }
        continue;
      }
      if (at > 0) put(0, to);
      for (; at <= bytes - kBytes; at += kBytes) put(at, to);
      if (at < bytes) put(bytes - kBytes, to);
    }
  }
}

}  // namespace

void StreamBytes(const std::byte* from, int64_t bytes, std::byte* to) {
  const Tag<uint8_t> d;
  int64_t at = std::min<int64_t>(-AddressOf(to) & (kCacheLine - 1), bytes);
  std::memcpy(to, from, at);
  for (; at + kLanesOf<uint8_t> <= bytes; at += kLanesOf<uint8_t>) {
    Prefetch(from + at, kStreamLeadBytes);
    hn::Stream(hn::LoadU(d, reinterpret_cast<const uint8_t*>(from + at)), d, reinterpret_cast<uint8_t*>(to + at));
  }
  hwy::FlushStream();
  std::memcpy(to + at, from + at, bytes - at);
}

void PickLines(const PickCall& call) {
  if (call.doubles && call.unit == 4) return DoubleUnits<uint32_t>(call);
  if (call.doubles) return call.unit == 2 ? DoubleUnits<uint16_t>(call) : DoubleUnits<uint8_t>(call);
  if (call.unit == 1) return PickUnits<1>(call);
  if (call.unit == 2) return PickUnits<2>(call);
  if (call.unit == 4) return PickUnits<4>(call);
  call.unit == 8 ? PickUnits<8>(call) : PickUnits<0>(call);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
