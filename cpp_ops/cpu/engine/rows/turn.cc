// Transpositions. The pass along x with many taps gives each row a lane, so that a tap is a whole vector with one
// weight.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/engine/rows/turn.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/engine/rows/rows-inl.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class Real>
constexpr int64_t kGroup = TurnedGroup(std::is_integral_v<Real>, kLanes);

// The rows that are turned next. Memory is fastest in order, so they are prefetched one after another.
struct Upcoming {
  intptr_t address, row_end;
  int64_t bytes, pitch;
  int64_t pixel_lines, block_lines;  // while it mixes a pixel, and while it turns a block

  HWY_INLINE void Advance(int64_t lines) {
    for (const intptr_t end = address + lines * kCacheLine; address < end; address += kCacheLine) PrefetchFar(address);
    if (address >= row_end) address = (row_end += pitch) - bytes;
  }
};

// Makes a vector of each of `count` columns from `first` on, and of some more. The rows end at `span`.
template <class T, class Real>
HWY_NOINLINE void TurnColumns(const std::byte* const* bytes, int64_t first, int64_t count, int64_t span,
                              Upcoming& shared, Real* HWY_RESTRICT to) {
  Upcoming upcoming = shared;
  constexpr int64_t kPerWord = 4 / sizeof(T);
  constexpr int64_t kBlock = kLanes * kPerWord;
  const Tag<T> d;
  const Tag<float> words;
  const auto start = [&](int64_t row) ORTOPS_INLINE_LAMBDA { return reinterpret_cast<const T*>(bytes[row]); };
  for (int64_t at = first; at < first + count; at += kBlock) {
    upcoming.Advance(upcoming.block_lines);
    Vec<float> columns[kLanes];
    if (at + kBlock <= span) {
      TransposeRows([&](int64_t row) ORTOPS_INLINE_LAMBDA { return hn::BitCast(words, hn::LoadU(d, start(row) + at)); },
                    columns);
    } else {
      TransposeRows<true>(
          [&](int64_t row)
              ORTOPS_INLINE_LAMBDA { return hn::BitCast(words, hn::LoadN(d, start(row) + at, span - at)); },
          columns);
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kLanes; ++i, to += kPerWord * kLanes) {
      if constexpr (kPerWord == 1) {
        hn::Store(hn::BitCast(Tag<Real>(), columns[i]), Tag<Real>(), to);
      } else {
        using Word = std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>;
        const auto word = hn::BitCast(Tag<Word>(), columns[i]);
        const auto store = [&](int byte, auto value) ORTOPS_INLINE_LAMBDA {
          hn::Store(Converted<Real, int32_t>(hn::BitCast(Tag<int32_t>(), value)), Tag<Real>(), to + byte * kLanes);
        };
        const auto low_byte = [](auto value) ORTOPS_INLINE_LAMBDA {
          return std::is_signed_v<T> ? hn::ShiftRight<24>(hn::ShiftLeft<24>(value))
                                     : hn::And(value, hn::Set(Tag<Word>(), 255));
        };
        store(0, low_byte(word));
        store(1, low_byte(hn::ShiftRight<8>(word)));
        store(2, low_byte(hn::ShiftRight<16>(word)));
        store(3, hn::ShiftRight<24>(word));
      }
    }
  }
  shared = upcoming;
}

// Turns a group of columns back into rows.
HWY_NOINLINE void TurnBack(const float* columns, std::byte* const* rows, int64_t at) {
  const Tag<float> d;
  Vec<float> turned[kLanes];
  TransposeRows([&](int64_t i) ORTOPS_INLINE_LAMBDA { return hn::Load(d, columns + i * kLanes); }, turned);
  HWY_UNROLL(16)
  for (int64_t row = 0; row < kLanes; ++row) hn::Store(turned[row], d, reinterpret_cast<float*>(rows[row]) + at);
}

// Block i goes to rows[4 * i].
template <class D>
HWY_INLINE void StoreBlocks(hn::Vec<D> blocks, D d, std::byte* const* rows, int64_t at) {
  if constexpr (hn::MaxLanes(D()) == 16) {
    hn::StoreU(blocks, d, reinterpret_cast<uint8_t*>(rows[0] + at));
  } else {
    const hn::Half<D> half;
    StoreBlocks(hn::LowerHalf(half, blocks), half, rows, at);
    StoreBlocks(hn::UpperHalf(half, blocks), half, rows + hn::MaxLanes(half) / 4, at);
  }
}

// Sums in fixed point become bytes first, so that only a quarter of the vectors are turned.
HWY_NOINLINE void TurnBack(const int32_t* columns, std::byte* const* rows, int64_t at) {
  const Tag<uint8_t> d;
  HWY_ALIGN static constexpr uint8_t kByRows[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  Vec<float> words[4];
  HWY_UNROLL(4)
  for (int64_t i = 0; i < 4; ++i) {
    Vec<float> wholes[4];
    for (int64_t k = 0; k < 4; ++k) {
      const auto sum = hn::Load(Tag<int32_t>(), columns + (4 * i + k) * kLanes);
      wholes[k] = hn::BitCast(Tag<float>(), hn::ShiftRight<kFixedPointBits>(sum));
    }
    words[i] = hn::BitCast(Tag<float>(), hn::TableLookupBytes(PackFours<uint8_t>(wholes), hn::LoadDup128(d, kByRows)));
  }
  Vec<float> turned[4];
  Transpose(words, turned);
  HWY_UNROLL(4)
  for (int64_t i = 0; i < 4; ++i) StoreBlocks(hn::BitCast(d, turned[i]), d, rows + i, at);
}

// Makes kChannels of each pixel in a run. The column of input 0 would lie `origin` elements into the window.
template <int kChannels, class Real>
HWY_NOINLINE void MixColumns(const TurnedTaps<Real>& taps, int64_t first, int64_t end, const int64_t* channels,
                             const Real* window, int64_t origin, Upcoming& shared, Real* HWY_RESTRICT to) {
  constexpr Real kStart = std::is_integral_v<Real> ? 1 << (kFixedPointBits - 1) : -0.0F;
  Upcoming upcoming = shared;
  const Tag<Real> d;
  const int64_t stride = taps.pixel_stride * kLanes;
  const int64_t pitch = taps.pitch > 0 ? kLanes : taps.depth * kLanes;
  const int64_t channel_pitch = taps.pitch > 0 ? kGroup<Real> * kLanes : kLanes;
  const AxisTaps<Real> table = taps.x;
  int64_t places[kChannels];
  for (int j = 0; j < kChannels; ++j) places[j] = (channels[j] - channels[0]) * kLanes;
  origin += channels[0] * kLanes;
  int64_t x = first;
  // Several pixels share the loop over their taps, and hide the latency of their sums.
  const auto mix = [&](auto pixels) ORTOPS_INLINE_LAMBDA {
    constexpr int kPixels = decltype(pixels)::value;
    for (; x + kPixels <= end; x += kPixels, to += kPixels * pitch) {
      upcoming.Advance(kPixels * upcoming.pixel_lines);
      const Real* columns[kPixels];
      Vec<Real> sums[kPixels][kChannels];
      for (int i = 0; i < kPixels; ++i) {
        columns[i] = window + (origin + table.first[x + i] * stride);
        for (int j = 0; j < kChannels; ++j) sums[i][j] = hn::Set(d, kStart);
      }
      const Real* weights = table.weights + x * table.most;
      for (const Real* last = weights + table.Count(x); weights != last; ++weights) {
        for (int i = 0; i < kPixels; ++i) {
          const Vec<Real> weight = hn::Set(d, weights[i * table.most]);
          for (int j = 0; j < kChannels; ++j)
            sums[i][j] = hn::Add(sums[i][j], hn::Mul(hn::Load(d, columns[i] + places[j]), weight));
          columns[i] += stride;
        }
      }
      for (int i = 0; i < kPixels; ++i) {
        for (int j = 0; j < kChannels; ++j) hn::Store(sums[i][j], d, to + i * pitch + j * channel_pitch);
      }
    }
  };
  if (table.counts == nullptr) mix(std::integral_constant<int, kChannels == 1 ? 4 : 2>());
  mix(std::integral_constant<int, 1>());
  shared = upcoming;
}

// Resizes a vector's lanes of rows.
template <class Real>
void TurnGroup(const std::byte* const* sources, DataType type, const TurnedTaps<Real>& taps, Real* window,
               std::byte* const* targets, bool prefetches) {
  const Tag<Real> d;
  Real* made = window + (taps.columns + 4 * kLanes) * kLanes;
  const int64_t together = taps.depth % 3 == 0 ? 3 : taps.depth % 2 == 0 ? 2 : 1;
  const auto mix = together == 3 ? MixColumns<3, Real> : together == 2 ? MixColumns<2, Real> : MixColumns<1, Real>;
  const auto turn = type == DataType::kUint8  ? TurnColumns<uint8_t, Real>
                    : type == DataType::kInt8 ? TurnColumns<int8_t, Real>
                                              : TurnColumns<Real, Real>;
  const int64_t bytes = taps.span * static_cast<int64_t>(SizeOf(type)) + kCacheLine;
  const int64_t pitch = sources[1] - sources[0];
  const intptr_t next = AddressOf(sources[0]) + kLanes * pitch;
  const int64_t lines = prefetches && bytes * kLanes <= kCachedBytes ? DivideUp(bytes, kCacheLine) * kLanes : 0;
  const int64_t blocks = DivideUp(bytes, 4 * kLanes);
  const int64_t block_lines = lines / 2 / blocks;  // so that the memory is busy in both loops
  Upcoming upcoming{next,
                    next + bytes,
                    bytes,
                    pitch,
                    DivideUp(lines - blocks * block_lines, taps.outputs * taps.depth / together),
                    block_lines};
  const int64_t pixel_columns = taps.pitch > 0 ? 1 : taps.depth;
  const int64_t channel_columns = taps.pitch > 0 ? kGroup<Real> : 1;
  for (const TurnedRun* run = taps.runs; run != taps.runs_end; ++run) {
    for (int64_t i = 0; run->dropped > 0 && i < run->kept * kLanes; i += kLanes)
      hn::Store(hn::Load(d, window + run->dropped * kLanes + i), d, window + i);
    if (run->added > 0)
      turn(sources, run->begin + run->kept, run->added, taps.span, upcoming, window + run->kept * kLanes);
    const int64_t place = (run->first - taps.first_output) % kGroup<Real>;
    for (int64_t c = 0; c < taps.depth; c += together) {
      mix(taps, run->first, run->end, taps.channels + c, window,
          -(taps.first_input * taps.pixel_stride + run->begin) * kLanes, upcoming,
          made + (place * pixel_columns + c * channel_columns) * kLanes);
    }
    const int64_t pixels = place + run->end - run->first;
    if (pixels < kGroup<Real> && run + 1 != taps.runs_end) continue;
    const int64_t at = (run->end - pixels - taps.first_output) * pixel_columns;
    const int64_t groups = taps.pitch > 0 ? taps.depth : DivideUp(pixels * taps.depth, kGroup<Real>);
    for (int64_t i = 0; i < groups; ++i)
      TurnBack(made + i * kGroup<Real> * kLanes, targets, at + i * (taps.pitch > 0 ? taps.pitch : kGroup<Real>));
  }
}

}  // namespace

template <class Real>
void TurnRows(const AlongCall<Real>& call, const TurnedTaps<Real>& taps, Real* window) {
  const auto size = static_cast<int64_t>(SizeOf(call.type));
  for (int64_t first = 0; first < call.rows; first += kLanes) {
    // Lanes past the last row repeat it.
    const std::byte* sources[kLanes];
    std::byte* targets[kLanes];
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const int64_t row = std::min(first + lane, call.rows - 1);
      sources[lane] = static_cast<const std::byte*>(call.from) +
                      (call.offsets != nullptr ? call.offsets[row] : row * call.pitch) * size;
      targets[lane] = reinterpret_cast<std::byte*>(call.to) + call.targets[row] * (std::is_integral_v<Real> ? 1 : 4);
    }
    TurnGroup(sources, call.type, taps, window, targets, call.offsets != nullptr);
  }
}

template void TurnRows(const AlongCall<float>&, const TurnedTaps<float>&, float*);
template void TurnRows(const AlongCall<int32_t>&, const TurnedTaps<int32_t>&, int32_t*);

void Interleave(const float* planes, const int64_t* picks, int64_t pitch, int64_t channels, int64_t count,
                float* pixels) {
  const Tag<float> d;
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto plane = [&](int64_t c) ORTOPS_INLINE_LAMBDA { return hn::LoadU(d, planes + picks[c] * pitch + i); };
    float* to = pixels + i * channels;
    StoreFewChannels(plane, channels, to);
    // The last vector of a pixel overlaps the one before, or else spills into the next pixel.
    for (int64_t next = 0; channels > 4 && next < channels; next += kLanes) {
      const int64_t c = std::max<int64_t>(std::min(next, channels - kLanes), 0);
      Vec<float> turned[kLanes];
      TransposeRows<true>([&](int64_t k) ORTOPS_INLINE_LAMBDA { return plane(std::min(c + k, channels - 1)); }, turned);
      for (int64_t k = 0; k < kLanes; ++k) hn::StoreU(turned[k], d, to + k * channels + c);
    }
  }
}

void Deinterleave(const float* pixels, int64_t channels, int64_t count, float* planes, int64_t pitch) {
  const Tag<float> d;
  for (int64_t i = 0; i < count; i += kLanes) {
    const float* from = pixels + i * channels;
    Vec<float> turned[kLanes];
    const auto store = [&](int64_t first, int64_t planes_made) ORTOPS_INLINE_LAMBDA {
      for (int64_t k = 0; k < planes_made; ++k) hn::StoreU(turned[k], d, planes + (first + k) * pitch + i);
    };
    if (channels == 1) turned[0] = hn::LoadU(d, from), store(0, 1);
    if (channels == 2) hn::LoadInterleaved2(d, from, turned[0], turned[1]), store(0, 2);
    if (channels == 3) hn::LoadInterleaved3(d, from, turned[0], turned[1], turned[2]), store(0, 3);
    if (channels == 4) hn::LoadInterleaved4(d, from, turned[0], turned[1], turned[2], turned[3]), store(0, 4);
    for (int64_t c = 0; channels > 4 && c < channels; c += kLanes) {
      TransposeRows<true>([&](int64_t k) ORTOPS_INLINE_LAMBDA { return hn::LoadU(d, from + k * channels + c); },
                          turned);
      store(c, std::min(kLanes, channels - c));
    }
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
