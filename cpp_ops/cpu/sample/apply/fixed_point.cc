// Samples a channels-last uint8 image of three or four channels with 16-bit weights. One load fetches a row of a
// window, and byte shuffles stand in for the conversions. Before it is rounded, a result is off by at most 7e-5
// (linear) or 1.7e-4 (cubic) of the largest pixel, so whole-pixel positions and constant images stay exact.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/fixed_point.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"

#if HWY_TARGET <= HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

using Bytes = Vec<uint8_t>;
constexpr Tag<float> kFloats{};
constexpr Tag<int32_t> kInts{};
constexpr Tag<int16_t> kShorts{};
constexpr int kZero = 0x80;

// A shuffle within each 16 bytes: byte i comes from byte pick(i), or is kZero.
class Shuffle {
 public:
  template <class Pick>
  HWY_INLINE explicit Shuffle(const Pick& pick) {
    HWY_ALIGN uint8_t from[16];
    for (int i = 0; i < 16; ++i) from[i] = static_cast<uint8_t>(pick(i));
    from_ = hn::LoadDup128(Tag<uint8_t>(), from);
  }
  Shuffle() = default;

  template <class To, class V>
  HWY_INLINE Vec<To> Of(V value) const {
    return hn::BitCast(Tag<To>(), hn::TableLookupBytesOr0(hn::BitCast(Tag<uint8_t>(), value), from_));
  }

 private:
  Bytes from_;
};

// Each lane holds left × factor and right × factor as 16-bit integers.
HWY_INLINE Vec<int32_t> WeightPairs(Vec<float> left, Vec<float> right, Vec<float> factor) {
  const Vec<float> rounder = hn::Set(kFloats, 0x1.8p23F);  // leaves the nearest integer in the low bits
  return hn::BitCast(kInts, hn::InterleaveEven(kShorts, hn::BitCast(kShorts, hn::MulAdd(left, factor, rounder)),
                                               hn::BitCast(kShorts, hn::MulAdd(right, factor, rounder))));
}

template <int kChannels>
struct Pixel {
  uint8_t channel[kChannels];
};

// A row's load is longer than the row. It runs on into the image's next row, or for the window's last row starts early.
template <int kChannels, int kTaps>
constexpr int EarlyBytes(int row) {
  return row == kTaps - 1 ? (4 - kChannels) * kTaps : 0;
}

template <int kChannels, int kTaps>
HWY_INLINE const Pixel<kChannels>* RowOf(const uint8_t* image, int64_t pitch, int row) {
  return reinterpret_cast<const Pixel<kChannels>*>(image + row * pitch - EarlyBytes<kChannels, kTaps>(row));
}

// Both blenders put the pixels of four points at the start of each 16 bytes. They count on x86's ReorderDemote2To,
// which keeps each 16 bytes to themselves.
template <int kChannels, int kTaps>
class Blender;

// Each 16 bytes hold two channels of two points, summed with the windows' four weights. Those are negated, so that
// 15 bits hold a weight of 1.
template <int kChannels>
class Blender<kChannels, 2> {
 public:
  HWY_INLINE Blender()
      : results_([](int i) {
          const int point = i / kChannels % 4;
          return point / 2 * 8 + i % kChannels * 2 + point % 2;
        }) {
    for (int k = 0; k < 4; ++k) {
      const int first = EarlyBytes<kChannels, 2>(k / 2) + k % 2 * 2;
      pairs_[k / 2][k % 2] = Shuffle(
          [&](int i) { return i % 2 == 1 ? kZero : i / 4 % 2 * 8 + (first + i / 8 + i / 2 % 2 * kChannels) % 8; });
    }
  }

  HWY_INLINE Bytes operator()(const uint8_t* image, int64_t pitch, const Block<float, 2, 2>& block) const {
    const auto across = [&](int k) ORTOPS_INLINE_LAMBDA {
      return hn::Mul(hn::Load(kFloats, block.weight[0][k]), hn::Set(kFloats, INT16_MIN));
    };
    const auto in_row = [&](int row) ORTOPS_INLINE_LAMBDA {
      return hn::BitCast(Tag<double>(), WeightPairs(across(0), across(1), hn::Load(kFloats, block.weight[1][row])));
    };
    const Vec<double> weights[] = {in_row(0), in_row(1)};  // a lane holds those of two points
    const auto blend = [&](auto half) ORTOPS_INLINE_LAMBDA {
      constexpr int64_t kHalf = decltype(half)::value;
      const auto gather = [&](int row) ORTOPS_INLINE_LAMBDA {
        return GatherSlots<8, 4, 2>(RowOf<kChannels, 2>(image, pitch, row), block.offset + 2 * kHalf);
      };
      const Vec<float> runs[] = {gather(0), gather(1)};
      const auto rounded = [&](int channels) ORTOPS_INLINE_LAMBDA {
        const auto along_x = [&](int row) ORTOPS_INLINE_LAMBDA {
          return hn::WidenMulPairwiseAdd(kInts, pairs_[row][channels].template Of<int16_t>(runs[row]),
                                         hn::BitCast(kShorts, hn::Broadcast<kHalf>(weights[row])));
        };
        const Vec<float> sum = hn::ConvertTo(kFloats, hn::Add(along_x(0), along_x(1)));
        return RoundOrLowest(hn::Mul(sum, hn::Set(kFloats, 1.0F / INT16_MIN)));
      };
      return hn::ReorderDemote2To(kShorts, rounded(0), rounded(1));
    };
    return results_.template Of<uint8_t>(hn::ReorderDemote2To(Tag<uint8_t>(), blend(std::integral_constant<int, 0>()),
                                                              blend(std::integral_constant<int, 1>())));
  }

 private:
  Shuffle pairs_[2][2], results_;  // for each row, and for the first and last two channels
};

// Sums along x with weights of 14 bits, and then along y in float, for one point in each 16 bytes.
template <int kChannels>
class Blender<kChannels, 4> {
 public:
  HWY_INLINE Blender() : results_([](int i) { return (i / kChannels * 4 + i % kChannels) % 16; }) {
    for (int k = 0; k < 4; ++k) {
      const int first = EarlyBytes<kChannels, 4>(k / 2 * 3) + k % 2 * 2 * kChannels;
      pairs_[k / 2][k % 2] =
          Shuffle([&](int i) { return i % 2 == 1 ? kZero : (first + i / 2 % 2 * kChannels + i / 4) % 16; });
    }
  }

  HWY_INLINE Bytes operator()(const uint8_t* image, int64_t pitch, const Block<float, 2, 4>& block) const {
    constexpr float kOne = 1 << 14;  // weights that are folded at an edge pass 1
    const auto weights = [&](int k) ORTOPS_INLINE_LAMBDA {
      return WeightPairs(hn::Load(kFloats, block.weight[0][k]), hn::Load(kFloats, block.weight[0][k + 1]),
                         hn::Set(kFloats, kOne));
    };
    const Vec<int32_t> across[] = {weights(0), weights(2)};
    Vec<int32_t> sums[4];
    ForEachOfFour([&](auto point) ORTOPS_INLINE_LAMBDA {
      constexpr int kPoint = decltype(point)::value;
      Vec<float> sum = hn::Zero(kFloats);
      HWY_UNROLL(4)
      for (int row = 0; row < 4; ++row) {
        const Vec<float> run = GatherBlocks<4>(kFloats, RowOf<kChannels, 4>(image, pitch, row), block.offset + kPoint);
        const auto pair = [&](int k) ORTOPS_INLINE_LAMBDA {
          return hn::WidenMulPairwiseAdd(kInts, pairs_[row / 3][k].template Of<int16_t>(run),
                                         hn::BitCast(kShorts, hn::Broadcast<kPoint>(across[k])));
        };
        const Vec<float> down = hn::Mul(hn::Load(kFloats, block.weight[1][row]), hn::Set(kFloats, 1 / kOne));
        sum = hn::MulAdd(hn::ConvertTo(kFloats, hn::Add(pair(0), pair(1))), hn::Broadcast<kPoint>(down), sum);
      }
      sums[kPoint] = RoundOrLowest(sum);
    });
    return results_.template Of<uint8_t>(hn::ReorderDemote2To(Tag<uint8_t>(),
                                                              hn::ReorderDemote2To(kShorts, sums[0], sums[1]),
                                                              hn::ReorderDemote2To(kShorts, sums[2], sums[3])));
  }

 private:
  Shuffle pairs_[2][2], results_;  // for the last row and the others, and for the left and right two taps
};

template <int kChannels, int kTaps>
HWY_NOINLINE void Apply(const SampleJob& job, const Tile tile, const UpcomingCoordinates upcoming,
                        const Block<float, 2, kTaps>* block) {
  const Blender<kChannels, kTaps> blend;
  HWY_ALIGN int32_t words[kLanes];
  for (int i = 0; i < kLanes; ++i) words[i] = (i / kChannels * 4 + i % kChannels) % kLanes;
  const auto close_gaps = hn::SetTableIndices(Tag<int32_t>(), words);
  const int64_t pitch = job.in.size[0] * kChannels;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const auto* image = ChannelOf<uint8_t>(job, tile.RowImage(row), 0);
    uint8_t* to = static_cast<uint8_t*>(job.output) + job.out.At(tile.RowImage(row), 0, tile.RowStart(row));
    for (int64_t left = tile.columns; left > 0; left -= kLanes, ++block) {
      // A later output row will read the rows just below the windows.
      for (const int64_t lane : {kLanes / 4, kLanes * 3 / 4}) {
        Prefetch(image, int64_t{block->offset[lane]} * kChannels + (kTaps + 1) * pitch);
      }
      Prefetch(to, kStreamLeadBytes);
      FetchCoordinates<2>(upcoming, row * tile.pitch + tile.columns - left);
      Bytes pixels = blend(image, pitch, *block);
      if constexpr (kChannels < 4) {
        pixels = hn::BitCast(Tag<uint8_t>(), hn::TableLookupLanes(hn::BitCast(Tag<int32_t>(), pixels), close_gaps));
      }
      // What spills is overwritten by the next block.
      const int64_t room = left * kChannels;
      room >= kLanesOf<uint8_t> ? hn::StoreU(pixels, Tag<uint8_t>(), to) : StoreFirst(pixels, Tag<uint8_t>(), to, room);
      to += std::min(left, kLanes) * kChannels;
    }
  }
}

template <int kChannels, int kTaps>
void Sample(const SampleJob& job, Host& host) {
  using PlanType = Plan<float, 2, kTaps>;
  const Items items(job, Strategy::kChannelsLast, PlanType::kCapacity, kLanes);
  ParallelRanges(host, items.Count(), items.Grain(), [&](int64_t begin, int64_t end) HWY_ATTR {
    PlanType plan;
    for (int64_t index = begin; index < end; ++index) {
      const Tile tile = items.At(index).tile;
      plan.Make(job, tile);
      Apply<kChannels>(job, tile, items.Upcoming(job, index), plan.blocks);
    }
  });
}

}  // namespace

void RunFixedPoint(const SampleJob& job, Host& host) {
  if (job.sampling.mode == Mode::kLinear) return job.channels == 3 ? Sample<3, 2>(job, host) : Sample<4, 2>(job, host);
  job.channels == 3 ? Sample<3, 4>(job, host) : Sample<4, 4>(job, host);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
