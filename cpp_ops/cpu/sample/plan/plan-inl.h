// A plan holds the taps and weights of one tile. Every sampler is: make a plan, apply it to the channels.
#if defined(ORTOPS_CPU_PLAN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PLAN_INL_H_
#undef ORTOPS_CPU_PLAN_INL_H_
#else
#define ORTOPS_CPU_PLAN_INL_H_
#endif

#include "cpp_ops/cpu/sample/tiling.h"
#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Each point reads a window of kTaps pixels per axis that lies inside the image. Padding is folded into the
// window's weights, and a pixel of the window that is no tap has the weight -0.0.
template <class Real, int kRank, int kTaps>
struct alignas(kLanes * sizeof(float)) Block {
  int32_t offset[kLanes];  // the number of the window's first pixel
  Real weight[kRank][kTaps][kLanes];
};

template <class Real, int kRank>
struct alignas(kLanes * sizeof(float)) Block<Real, kRank, 1> {
  int32_t offset[kLanes];
  int32_t is_tap[kLanes];  // all bits or none
};

template <class Real, int kRank, int kTaps>
struct alignas(kLanes * sizeof(float)) BlockSlopes {
  Real slope[kRank][kTaps][kLanes];  // d weight / d padded coordinate
  Real gain[kRank][kLanes];          // d padded coordinate / d pixel coordinate
};

template <class Real>
HWY_INLINE bool IsTap(Real weight) {
  using Bits = hwy::MakeUnsigned<Real>;
  return SameBits<Bits>(weight) != hwy::SignMask<Real>();
}

template <class V>
HWY_INLINE auto IsNoTap(V weight) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  return hn::RebindMask(d, hn::Eq(hn::BitCast(bits, weight), hn::SignBit(bits)));
}

template <class BlockType>
HWY_INLINE bool HasNoTap(const BlockType& block) {
  return hn::AllFalse(Tag<int32_t>(), hn::IsNegative(hn::Load(Tag<int32_t>(), block.is_tap)));
}

// Bits that combine by or. Only kEdge blocks have both taps and pixels that are none.
enum Coverage : uint8_t { kInside = 1, kOutside = 2, kEdge = 3 };

template <class Real, int kRank, int kTaps>
struct Plan {
  using BlockType = Block<Real, kRank, kTaps>;
  static constexpr int64_t kBlocks = std::min<int64_t>(kPlanPoints / kLanes, kPlanBytes / sizeof(BlockType));
  static constexpr int64_t kCapacity = kBlocks * kLanes;

  // Each row of the tile starts a new block.
  BlockType blocks[kBlocks];
  uint8_t coverage[kBlocks];  // set by FindCoverage

  // `slopes`, if given, gets one entry per block.
  void Make(const Sampler& sampler, const Tile& tile, BlockSlopes<Real, kRank, kTaps>* slopes = nullptr);

  void FindCoverage(const Tile& tile);

  // The pixels that the tile can touch, if a window's last pixel is `window_span` after its first.
  PixelRange Reach(const Tile& tile, int64_t window_span) const {
    const Tag<int32_t> d;
    auto low = hn::Set(d, INT32_MAX);
    auto high = hn::Set(d, -1);
    for (int64_t b = 0; b < tile.Blocks(kLanes); ++b) {
      low = hn::Min(low, hn::Load(d, blocks[b].offset));
      high = hn::Max(high, hn::Load(d, blocks[b].offset));
    }
    return {hn::ReduceMin(d, low), hn::ReduceMax(d, high) + window_span + 1};
  }
};

// Nearest has no weights, so one plan serves all its types.
template <class T, int kRank, int kTaps>
using PlanFor = Plan<std::conditional_t<kTaps == 1, float, RealFor<T>>, kRank, kTaps>;

// The distance in elements from a window's first pixel to its k-th along each axis. On an axis shorter than
// the window, the pixels that do not exist stand on the last one.
template <int kRank, int kTaps>
struct WindowSteps {
  // `stride` is the elements from a pixel to the next.
  WindowSteps(const Layout& image, int64_t stride) : narrow(image.size[0] < kTaps) {
    for (int axis = 0; axis < kRank; stride *= image.size[axis++]) {
      for (int k = 0; k < kTaps; ++k) steps[axis][k] = std::min<int64_t>(k, image.size[axis] - 1) * stride;
      last += steps[axis][kTaps - 1];
    }
  }

  // Lets the compiler know the step between a row's loads. It applies even where the image is narrow.
  HWY_INLINE WindowSteps WithColumnStep(int64_t step) const {
    WindowSteps known = *this;
    for (int k = 0; k < kTaps; ++k) known.steps[0][k] = k * step;
    return known;
  }

  HWY_INLINE int64_t Step(int axis, int k) const { return k == 0 ? 0 : steps[axis][k]; }

  int64_t steps[kRank][kTaps];
  int64_t last = 0;  // to the window's last pixel
  bool narrow;       // a row is shorter than a window
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
