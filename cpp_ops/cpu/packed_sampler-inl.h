// Samples planar images with many channels from a channels-last copy of one vector of channels, where a tap is one
// aligned load for all of them and not a gather for each.
#if defined(ORTOPS_CPU_PACKED_SAMPLER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PACKED_SAMPLER_INL_H_
#undef ORTOPS_CPU_PACKED_SAMPLER_INL_H_
#else
#define ORTOPS_CPU_PACKED_SAMPLER_INL_H_
#endif

#include "cpp_ops/cpu/blend-inl.h"
#include "cpp_ops/cpu/packed_groups.h"
#include "cpp_ops/cpu/work-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

template <class T, int kRank, int kTaps>
class PackedSampler {
 public:
  using PlanType = PlanFor<T, kRank, kTaps>;

  // Packing costs about as much per pixel as it saves on a quarter of a point. Narrow images are left out,
  // because their windows reach pixels that are not packed.
  static bool Pays(const SampleJob& job) {
    return job.channels >= kFewestChannels && job.in.size[0] >= kTaps && job.in.pixels <= 4 * job.out.pixels &&
           job.out.pixels >= 4 * kLanes && job.in.pixels <= INT32_MAX / kLanes;
  }

  static Items Cut(const SampleJob& job) { return Items::ForPacking(job, PlanType::kCapacity, kLanes); }
  static GroupSize SizeOfGroup(const SampleJob& job, const Items& /*items*/) {
    return {job.in.pixels, sizeof(Vec<float>)};
  }

  explicit PackedSampler(const SampleJob& job) : job_(job), window_(WithPixelStride(job.in, kLanes)) {}

  HWY_NOINLINE Outcome Apply(const Work<PlanType>& work, const Work<PlanType>& /*next*/, PackedGroup& group) const {
    const int64_t channels = work.end_channel - work.first_channel;
    if (channels < kFewestChannels) return Outcome::kDeclined;
    // Copies that no store can alias.
    const Tile tile = work.tile;
    const WindowSteps<kRank, kTaps> window = window_.WithColumnStep(kLanes);
    const int64_t plane = job_.out.channel_stride;
    auto* pixels = group.Pixels<float>();
    const T* first = ChannelOf<T>(job_, tile.n, work.first_channel);
    const auto pack = [&](PixelRange range) HWY_ATTR { Pack(first, channels, range, pixels); };
    if (!group.HoldsAll(first)) group.Extend(work, first, work.plan->Reach(tile, window_.last / kLanes), pack);
    const int64_t to_output = OutputLead(job_, tile) * int64_t{sizeof(T)};
    const BlockType* block = work.plan->blocks;
    NaNWatch<T> watch;
    for (int64_t row = 0; row < tile.rows; ++row) {
      T* to = OutputOf<T>(job_, tile, work.first_channel, row);
      for (int64_t points = tile.columns; points > 0; points -= kLanes, ++block, to += kLanes) {
        Vec<float> values[kLanes];
        BlendBlock(window, pixels, *block, values);
        const auto store = [&](int64_t count) ORTOPS_INLINE_LAMBDA {
          T* place = to;
          HWY_UNROLL(16)
          for (int64_t c = 0; c < kLanes; ++c) {
            PrefetchFar(AddressOf(place) + to_output);
            StoreNarrow(watch(values[c]), place, count);
            if (c + 1 == channels) break;
            place += plane;
          }
        };
        HWY_LIKELY(points >= kLanes) ? store(kLanes) : store(points);
      }
    }
    return watch.SawNaN() ? Outcome::kHasNaN : Outcome::kDone;
  }

 private:
  using BlockType = typename PlanType::BlockType;
  static constexpr int64_t kFewestChannels = std::max<int64_t>(kLanes / 2 + 1, 4);
  static constexpr Tag<float> kTag{};

  // A gather over the channels is a transposition. Lanes past the last channel repeat it.
  HWY_NOINLINE void Pack(const T* channel, int64_t channels, PixelRange range, float* HWY_RESTRICT pixels) const {
    constexpr int64_t kLead = 128;  // pixels
    int32_t planes[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) planes[i] = static_cast<int32_t>(std::min(i, channels - 1) * job_.in.pixels);
    int64_t pixel = range.begin;
    for (Vec<float> run[4]; pixel + 4 <= range.end; pixel += 4) {
      for (int64_t j = 0; j < kLanes / 4; ++j) {
        Prefetch(channel + planes[(pixel / 4 & 3) * (kLanes / 4) + j], (pixel + kLead) * sizeof(T));
      }
      GatherRuns<4>(channel + pixel, planes, run);
      for (int k = 0; k < 4; ++k) hn::Store(run[k], kTag, pixels + (pixel + k) * kLanes);
    }
    for (Vec<float> run[1]; pixel < range.end; ++pixel) {
      GatherRuns<1>(channel + pixel, planes, run);
      hn::Store(run[0], kTag, pixels + pixel * kLanes);
    }
  }

  // Lane i of values[c] is channel c of point i.
  static HWY_INLINE void BlendBlock(const WindowSteps<kRank, kTaps>& window, const float* pixels,
                                    const BlockType& block, Vec<float> (&values)[kLanes]) {
    constexpr int64_t kFours = kLanes / 4;
    Vec<float> fours[4][kFours];
    ForTaps<4, (kTaps == 4)>([&](int first) ORTOPS_INLINE_LAMBDA {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < kFours; ++i) {
        const int64_t lane = first + 4 * i;
        const AcrossChannels<float, kRank, kTaps> view{window, pixels + block.offset[lane] * kLanes, lane, 0};
        fours[first][i] = Blend<false>(view, block);
      }
      TransposeFours(fours[first]);
    });
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kFours; ++i) {
      Transpose({fours[0][i], fours[1][i], fours[2][i], fours[3][i]}, values + 4 * i);
    }
  }

  const SampleJob& job_;
  WindowSteps<kRank, kTaps> window_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
