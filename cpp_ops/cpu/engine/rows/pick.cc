// Copies lines of bytes by a table.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/pick.cc"
#include <hwy/foreach_target.h>

#include <cstring>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// On runs that are not cached, this takes two thirds of memcpy's time. The last vector overlaps.
HWY_INLINE void CopyRun(const std::byte* from, int64_t bytes, std::byte* to) {
  const Tag<uint8_t> d;
  static_assert(kLanesOf<uint8_t> <= kCopiedRunBytes);
  const auto copy = [&](int64_t at) ORTOPS_INLINE_LAMBDA {
    Prefetch(to + at, kOutputLeadBytes);
    hn::StoreU(hn::LoadU(d, reinterpret_cast<const uint8_t*>(from + at)), d, reinterpret_cast<uint8_t*>(to + at));
  };
  for (int64_t at = 0; at < bytes - kLanesOf<uint8_t>; at += kLanesOf<uint8_t>) copy(at);
  copy(bytes - kLanesOf<uint8_t>);
}

// kUnit is 0 for any size.
template <int kUnit>
HWY_INLINE void CopyUnits(const PickCall& call, const std::byte* from, std::byte* to, int64_t first) {
  HWY_UNROLL(4)
  for (int64_t i = first; i < call.units; ++i) {
    if constexpr (kUnit > 0) {
      std::memcpy(to + i * kUnit, from + call.offsets[i], kUnit);
    } else {
      CopyRun(from + call.offsets[i], call.unit, to + i * call.unit);
    }
  }
}

template <int64_t kWidth>
HWY_INLINE void Shuffle(const std::byte* from, const std::byte* pattern, std::byte* to) {
  const hn::FixedTag<uint8_t, kWidth> d;
  auto bytes = hn::LoadU(d, reinterpret_cast<const uint8_t*>(from));
  const auto places = hn::Load(d, reinterpret_cast<const uint8_t*>(pattern));
  if constexpr (kWidth > 16) {
    const hn::Repartition<int32_t, decltype(d)> words;
    const auto at = hn::IndicesFromVec(words, hn::BitCast(words, places));
    bytes = hn::BitCast(d, hn::TableLookupLanes(hn::BitCast(words, bytes), at));
  } else {
    bytes = hn::TableLookupBytes(bytes, places);
  }
  hn::StoreU(bytes, d, reinterpret_cast<uint8_t*>(to));
}

// Calls body(count), with a constant for a count up to kMost.
template <int kMost, class Body>
HWY_INLINE void WithFewPieces(int64_t count, const Body& body) {
  if (count == kMost) return body(std::integral_constant<int, kMost>());
  if constexpr (kMost > 1) WithFewPieces<kMost - 1>(count, body);
}

// A line of a few blocks or units costs less than a loop over them, so their table stays in registers. Returns how many
// lines it made.
template <int kUnit, int64_t kWidth>
HWY_INLINE int64_t PickShortLines(const PickCall& call) {
  int64_t line = 0;
  if (call.blocks == 0) {
    WithFewPieces<kShortLinePieces>(call.units, [&](auto units) ORTOPS_INLINE_LAMBDA {
      int64_t offsets[units];
      std::copy_n(call.offsets, units, offsets);
      for (; line < call.lines; ++line) {
        const std::byte* from = call.from + call.sources[line];
        std::byte* to = call.to + call.targets[line];
        for (int64_t i = 0; i < units; ++i) std::memcpy(to + i * kUnit, from + offsets[i], kUnit);
      }
    });
  } else if constexpr (kShuffles) {
    WithFewPieces<kShortLinePieces>(call.blocks, [&](auto blocks) ORTOPS_INLINE_LAMBDA {
      int64_t sources[blocks];
      int64_t targets[blocks];
      HWY_ALIGN std::byte patterns[blocks * kWidth];
      std::copy_n(call.block_sources, blocks, sources);
      std::copy_n(call.block_targets, blocks, targets);
      std::memcpy(patterns, call.patterns, sizeof(patterns));
      const int64_t furthest = call.end - call.from - call.reach;
      for (const int64_t end = std::min(call.lines, call.spilling_lines); line < end; ++line) {
        if (call.sources[line] > furthest) break;
        const std::byte* from = call.from + call.sources[line];
        std::byte* to = call.to + call.targets[line];
        for (int64_t i = 0; i < blocks; ++i) Shuffle<kWidth>(from + sources[i], patterns + i * kWidth, to + targets[i]);
      }
    });
  }
  return line;
}

template <int kUnit, int64_t kWidth = 16>
HWY_NOINLINE void PickUnits(const PickCall& given) {
  if constexpr (kUnit >= 4 && kWidth < 4 * kLanes) {
    if (given.block_bytes > kWidth) return PickUnits<kUnit, 2 * kWidth>(given);
  }
  const PickCall call = given;
  const int64_t bytes = call.unit * call.units;
  int64_t line = 0;
  if constexpr (kUnit > 0) line = PickShortLines<kUnit, kWidth>(call);
  int64_t inside = call.blocks;  // those that do not pass the line's end
  while (inside > 0 && call.block_targets[inside - 1] + kWidth > bytes) --inside;
  for (; line < call.lines; ++line) {
    const std::byte* from = call.from + call.sources[line];
    std::byte* to = call.to + call.targets[line];
    if (line > 0 && call.sources[line] == call.sources[line - 1] && bytes >= kRepeatedLineBytes) {
      CopyRun(call.to + call.targets[line - 1], bytes, to);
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
          shuffle([&](const void* source, void* target) ORTOPS_INLINE_LAMBDA {
            Prefetch(source, ahead);
            if (kWidth == kCacheLine) Prefetch(target, kStreamLeadBytes);  // such stores are slow where they miss
          });
        } else {
          shuffle([](const void*, void* target) ORTOPS_INLINE_LAMBDA { Prefetch(target, kStreamLeadBytes); });
        }
        done = call.block_targets[blocks] / kUnit;
      }
    }
    CopyUnits<kUnit>(call, from, to, done);
  }
}

// The most common resize in networks. A line's last vector overlaps, and its twin is written after it. Memory is up to
// twice as slow for two lines that are written in turns, or for stores of 64 bytes that are not aligned.
template <class T, int64_t kBytes = std::min<int64_t>(kLanesOf<uint8_t>, 32)>
HWY_NOINLINE void DoubleUnits(const PickCall& given) {
  const PickCall call = given;
  const int64_t bytes = call.unit * call.units;
  if constexpr (kBytes > 16) {
    if (bytes < kBytes) return DoubleUnits<T, kBytes / 2>(call);
  }
  const hn::FixedTag<uint8_t, kBytes> d;
  const hn::Repartition<hwy::MakeWide<T>, decltype(d)> wide;
  const hn::Rebind<T, decltype(wide)> narrow;
  const auto doubled = [&](const std::byte* from) ORTOPS_INLINE_LAMBDA {
    const auto half = hn::LoadU(hn::Half<decltype(d)>(), reinterpret_cast<const uint8_t*>(from));
    const auto units = hn::PromoteTo(wide, hn::BitCast(narrow, half));
    return hn::BitCast(d, hn::Or(units, hn::ShiftLeft<8 * sizeof(T)>(units)));
  };
  const auto store = [&, last = (bytes - kBytes) / 2](const std::byte* from, uint8_t* to) ORTOPS_INLINE_LAMBDA {
    int64_t at = 0;
    for (; at + kBytes / 2 < last; at += kBytes) {
      for (const int64_t i : {at, at + kBytes / 2}) hn::StoreU(doubled(from + i), d, to + 2 * i);
    }
    if (at < last) hn::StoreU(doubled(from + at), d, to + 2 * at);
    hn::StoreU(doubled(from + last), d, to + 2 * last);
  };
  // A line of the cache that is streamed must get no other store.
  const auto stream = [&](const std::byte* from, uint8_t* to) ORTOPS_INLINE_LAMBDA {
    int64_t at = -AddressOf(to) & (kBytes - 1);
    if (at % (2 * call.unit) != 0 || (bytes < kShortestStreamedRun && (at > 0 || bytes % kBytes > 0)))
      return store(from, to);
    if (at > 0) StoreFirst(doubled(from), d, to, at);
    for (; at <= bytes - kBytes; at += kBytes) hn::Stream(doubled(from + at / 2), d, to + at);
    for (; at < bytes; at += 2 * sizeof(T)) {
      for (size_t k = 0; k < 2; ++k) std::memcpy(to + at + k * sizeof(T), from + at / 2, sizeof(T));
    }
  };
  const auto write = [&](const auto& put) ORTOPS_INLINE_LAMBDA {
    for (int64_t line = 0; line < call.lines; ++line) {
      const std::byte* from = call.from + call.sources[line];
      auto* to = reinterpret_cast<uint8_t*>(call.to + call.targets[line]);
      put(from, to);
      if (call.twin != 0) put(from, to + call.twin);
    }
  };
  call.streams ? write(stream) : write(store);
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
