// The third stage of the samplers: weighted sums over windows, for either layout. Every strategy sums down the columns
// first and then across, so all give the same bits.
#if defined(ORTOPS_CPU_BLEND_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_BLEND_INL_H_
#undef ORTOPS_CPU_BLEND_INL_H_
#else
#define ORTOPS_CPU_BLEND_INL_H_
#endif

#include "cpp_ops/cpu/sample/plan/plan-inl.h"
#include "cpp_ops/cpu/sample/upcoming.h"
#include "cpp_ops/cpu/simd/gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// A view reads windows and their weights. Row(at, row) loads the kTaps pixels that lie `at` elements after
// each window's first; Pick(lanes) takes its share of one of a block's arrays.

// Planar images: a lane is a point.
template <class T, int kRank, int kTaps, bool kNarrow = false>
struct AcrossPoints {
  using Real = RealFor<T>;
  const WindowSteps<kRank, kTaps>& window;
  const T* channel;
  const int32_t* offsets;  // the block's
  int64_t lane;            // the first, for the second vector of a block of doubles

  HWY_INLINE Vec<Real> Pick(const Real* lanes) const { return hn::LoadU(Tag<Real>(), lanes + lane); }

  HWY_INLINE void Row(int64_t at, Vec<Real> (&row)[kTaps]) const {
    if constexpr (kNarrow) {
      for (int k = 0; k < kTaps; ++k) GatherRuns<1>(channel + at + window.Step(0, k), offsets + lane, row + k);
    } else {
      GatherRuns<kTaps>(channel + at, offsets + lane, row);
    }
  }
};

// Channels-last images: a lane is a channel of one point.
template <class T, int kRank, int kTaps, bool kPartial = false>
struct AcrossChannels {
  using Real = RealFor<T>;
  const WindowSteps<kRank, kTaps>& window;
  const T* first;
  int64_t lane;      // the point's, in its block
  int64_t channels;  // how many may be read, if kPartial

  HWY_INLINE Vec<Real> Pick(const Real* lanes) const { return hn::Set(Tag<Real>(), lanes[lane]); }

  template <size_t kColumns>
  HWY_INLINE void Row(int64_t at, Vec<Real> (&row)[kColumns]) const {
    for (int k = 0; k < int{kColumns}; ++k) {
      const T* pixel = first + at + window.Step(0, k);
      row[k] = kPartial ? LoadWide(pixel, channels) : LoadWide(pixel);
    }
  }
};

// Channels-last images with up to four channels: four lanes are one point, the kPoint-th of four in the block.
template <class T, int kRank, int kTaps, int kPoint>
class AcrossPixels {
 public:
  HWY_INLINE AcrossPixels(const WindowSteps<kRank, kTaps>& steps, const T* image, const int32_t* offsets,
                          int64_t channels)
      : window(steps), image_(image) {
    // Scalars, because loading them from a vector that was just stored is slow.
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kLanes / 4; ++i) starts_[i] = offsets[4 * i + kPoint] * channels;
  }

  HWY_INLINE Vec<float> Pick(const float* lanes) const { return hn::Broadcast<kPoint>(hn::Load(Tag<float>(), lanes)); }

  template <size_t kColumns>
  HWY_INLINE void Row(int64_t at, Vec<float> (&row)[kColumns]) const {
    constexpr int kPaired = std::is_same_v<T, float> && kLanes == 16 ? kColumns / 2 * 2 : 0;
    if constexpr (kPaired > 0) {
      for (int k = 0; k < kPaired; k += 2) {
        GatherTwoFours(image_ + at + window.Step(0, k), starts_, window.Step(0, k + 1) - window.Step(0, k), row + k);
      }
    }
    for (int k = kPaired; k < int{kColumns}; ++k) row[k] = GatherFours<1>(image_ + at + window.Step(0, k), starts_);
  }

  const WindowSteps<kRank, kTaps>& window;

 private:
  const T* image_;
  int64_t starts_[kLanes / 4];
};

// Only weights, with a lane for each point.
struct PlainLanes {
  static HWY_INLINE Vec<float> Pick(const float* lanes) { return hn::Load(Tag<float>(), lanes); }
};

// Calls body(kPoint) for each AcrossPixels of a block.
template <class Body>
HWY_INLINE void ForEachOfFour(const Body& body) {
  body(std::integral_constant<int, 0>());
  body(std::integral_constant<int, 1>());
  body(std::integral_constant<int, 2>());
  body(std::integral_constant<int, 3>());
}

template <bool kMasked, class V>
HWY_INLINE V OnlyTaps(V weight, V value) {
  return kMasked ? hn::IfThenZeroElse(IsNoTap(weight), value) : value;
}

// Calls body(k) for each tap of an axis. A cubic's rarer loops stay loops, to keep the code small.
template <int kTaps, bool kRare, class Body>
HWY_INLINE void ForTaps(const Body& body) {
  if constexpr (kTaps == 4 && kRare) {
    HWY_UNROLL(1)
    for (int k = 0; k < kTaps; ++k) body(k);
  } else {
    HWY_UNROLL(4)
    for (int k = 0; k < kTaps; ++k) body(k);
  }
}

// A cubic's partial sums can be 2.6 times the largest pixel, so they are kept at a quarter of their size.
inline constexpr float kCubicHeadroom = 4;

// Sums each column of the windows over the axes from y up to kAxis.
template <bool kMasked, int kAxis, class View, class Real, int kRank, int kTaps, size_t kColumns>
HWY_INLINE void BlendRows(const View& view, const Block<Real, kRank, kTaps>& block, int64_t at,
                          Vec<Real> (&sums)[kColumns]) {
  if constexpr (kAxis == 0 || kTaps == 1) {
    view.Row(at, sums);
  } else {
    for (Vec<Real>& sum : sums) sum = hn::Zero(Tag<Real>());
    ForTaps<kTaps, (kAxis > (kMasked || kRank == 3 ? 0 : 1))>([&](int k) ORTOPS_INLINE_LAMBDA {
      Vec<Real> row[kColumns];
      BlendRows<kMasked, kAxis - 1>(view, block, at + view.window.Step(kAxis, k), row);
      Vec<Real> weight = view.Pick(block.weight[kAxis][k]);
      if constexpr (kTaps == 4 && kAxis == 1) weight = hn::Mul(weight, hn::Set(Tag<Real>(), 1 / kCubicHeadroom));
      HWY_UNROLL(4)
      for (size_t i = 0; i < kColumns; ++i) {
        const Vec<Real> value = OnlyTaps<kMasked>(weight, row[i]);
        sums[i] = k == 0 ? hn::Mul(weight, value) : hn::MulAdd(weight, value, sums[i]);
      }
    });
  }
}

// Starting from +0.0 gives that, and not -0.0, to a point without taps. In an image of one column it also absorbs the
// others, which come first, so that what a sampler reads for them cannot change the sign of a zero.
template <bool kMasked, class View, class Real, int kRank, int kTaps>
HWY_INLINE Vec<Real> BlendColumns(const View& view, const Block<Real, kRank, kTaps>& block,
                                  const Vec<Real> (&columns)[kTaps]) {
  Vec<Real> sum = hn::Zero(Tag<Real>());
  HWY_UNROLL(4)
  for (int k = kTaps - 1; k >= 0; --k) {
    const Vec<Real> weight = view.Pick(block.weight[0][k]);
    sum = hn::MulAdd(weight, OnlyTaps<kMasked>(weight, columns[k]), sum);
  }
  return kTaps == 4 ? hn::Mul(sum, hn::Set(Tag<Real>(), kCubicHeadroom)) : sum;
}

// Finishes several channels, with a lane for each point. `elements` are the sums down the windows, in the order of a
// channels-last row.
template <int kRank, int kTaps, size_t kChannels>
HWY_INLINE void BlendElements(const Vec<float>* elements, const Block<float, kRank, kTaps>& block,
                              Vec<float> (&values)[kChannels]) {
  HWY_UNROLL(16)
  for (size_t c = 0; c < kChannels; ++c) {
    if constexpr (kTaps == 1) {
      values[c] = hn::And(elements[c], hn::BitCast(Tag<float>(), hn::Load(Tag<int32_t>(), block.is_tap)));
    } else {
      Vec<float> columns[kTaps];
      for (size_t k = 0; k < kTaps; ++k) columns[k] = elements[k * kChannels + c];
      values[c] = BlendColumns<false>(PlainLanes(), block, columns);
    }
  }
}

// The interpolated value.
template <bool kMasked, class View, class Real, int kRank, int kTaps>
HWY_INLINE Vec<Real> Blend(const View& view, const Block<Real, kRank, kTaps>& block) {
  Vec<Real> columns[kTaps];
  BlendRows<kMasked, kRank - 1>(view, block, 0, columns);
  return BlendColumns<kMasked>(view, block, columns);
}

// The same under any filter, nearest too, where a lane is a point.
template <bool kMasked, class View, class BlockReal, int kRank, int kTaps>
HWY_INLINE Vec<typename View::Real> SampleBlock(const View& view, const Block<BlockReal, kRank, kTaps>& block) {
  if constexpr (kTaps == 1) {
    const Tag<typename View::Real> d;
    Vec<typename View::Real> pixels[1];
    view.Row(0, pixels);
    const auto is_tap = hn::LoadU(hn::Rebind<int32_t, decltype(d)>(), block.is_tap + view.lane);
    if constexpr (sizeof(typename View::Real) == 4) {
      return hn::And(pixels[0], hn::BitCast(d, is_tap));
    } else {
      return hn::And(pixels[0], hn::BitCast(d, hn::PromoteTo(Tag<int64_t>(), is_tap)));
    }
  } else {
    return Blend<kMasked>(view, block);
  }
}

// A pixel that is no tap has the weight -0.0, so all it can do to an unmasked sum is to make it NaN. The planar
// strategies therefore blend without masks, watch for NaN, and redo just those outputs with masks. That is cheaper
// than a branch on each block's coverage.
template <class T>
class NaNWatch {
 public:
  using V = Vec<RealFor<T>>;

  HWY_INLINE NaNWatch() : seen_(hn::Zero(kTag)) {}

  // Returns `value`. A sum keeps a NaN, and waits far less than a chain of comparisons. Opposite infinities raise a
  // false alarm, which only costs time.
  HWY_INLINE V operator()(V value) {
    if constexpr (!std::is_integral_v<T>) seen_ = hn::Add(seen_, value);
    return value;
  }

  HWY_INLINE bool SawNaN() const { return !std::is_integral_v<T> && !hn::AllFalse(kTag, hn::IsNaN(seen_)); }

 private:
  static constexpr Tag<RealFor<T>> kTag{};
  V seen_;
};

// Is called for each block, with the number of its first point within the tile's image, less that of the tile's.
template <int kRank>
HWY_INLINE void FetchCoordinates(const UpcomingCoordinates& upcoming, int64_t point) {
  if (upcoming.point_bytes == 0 || (point & (UpcomingCoordinates::kPoints - kLanes)) != 0) return;
  for (int k = 0; k < kRank; ++k) PrefetchFar(upcoming.first + point * upcoming.point_bytes + k * upcoming.part_bytes);
}

// Walks a tile whose channels are blended together from a pack, up to kMost of them. Each row reads `pitch` elements
// further on. blend(pixels, block, values) gives a vector of points for each channel, and fetch(channel, epilogue,
// points left in the row, streams) prefetches between the calls of the epilogue. Returns whether any value was NaN.
template <class T, size_t kMost, int kRank, int kTaps, class Packed, class Epilogue, class BlendBlock, class Fetch>
HWY_INLINE bool BlendTile(const Tile tile, const UpcomingCoordinates upcoming, const Block<float, kRank, kTaps>* block,
                          const Packed* pixels, int64_t pitch, int64_t channels, const Epilogue first, bool streams,
                          const BlendBlock& blend, const Fetch& fetch) {
  NaNWatch<std::conditional_t<kTaps == 1, uint32_t, T>> watch;
  for (int64_t row = 0; row < tile.rows; ++row, pixels += pitch) {
    Epilogue at_block = first.After(row * first.pitch);
    for (int64_t points = tile.columns; points > 0; points -= kLanes, ++block, at_block = at_block.After(kLanes)) {
      FetchCoordinates<kRank>(upcoming, row * tile.pitch + tile.columns - points);
      Vec<float> values[kMost];
      blend(pixels, *block, values);
      const auto finish = [&](int64_t count, bool streamed) ORTOPS_INLINE_LAMBDA {
        Epilogue epilogue = at_block;
        HWY_UNROLL(16)
        for (int64_t c = 0; c < int64_t{kMost}; ++c, epilogue = epilogue.NextChannel()) {
          fetch(c, epilogue, points, streamed);
          streamed ? epilogue.Stream(watch(values[c])) : epilogue(watch(values[c]), count);
          if (c + 1 == channels) break;
        }
      };
      if (streams) {
        finish(kLanes, true);
      } else {
        HWY_LIKELY(points >= kLanes) ? finish(kLanes, false) : finish(points, false);
      }
    }
  }
  return watch.SawNaN();
}

// Gives the epilogue each vector of channels of one point, whose window starts at `first` in a channels-last image.
// Lanes past `channels` hold anything. Nothing is read at or after `end`.
template <class T, int kRank, int kTaps, class BlockType, class Epilogue>
HWY_INLINE void BlendChannels(const WindowSteps<kRank, kTaps>& window, const BlockType& block, int64_t lane,
                              bool masked, const T* first, const T* end, int64_t channels, const Epilogue& epilogue) {
  constexpr int64_t kStep = kLanesOf<RealFor<T>>;
  using Whole = AcrossChannels<T, kRank, kTaps>;
  if constexpr (kTaps == 1) {
    for (int64_t c = 0; c < channels; c += kStep) {
      epilogue(c, block.is_tap[lane] == 0 ? hn::Zero(Tag<RealFor<T>>()) : LoadWide(first + c, channels - c));
    }
  } else if (HWY_UNLIKELY(end - first < window.last + DivideUp(channels, kStep) * kStep)) {
    for (int64_t c = 0; c < channels; c += kStep) {
      epilogue(c, Blend<true>(AcrossChannels<T, kRank, kTaps, true>{window, first + c, lane, channels - c}, block));
    }
  } else if (masked) {
    for (int64_t c = 0; c < channels; c += kStep) epilogue(c, Blend<true>(Whole{window, first + c, lane, 0}, block));
  } else {
    for (int64_t c = 0; c < channels; c += kStep) epilogue(c, Blend<false>(Whole{window, first + c, lane, 0}, block));
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
