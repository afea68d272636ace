// Samples the taps of a deformable convolution. A lane is one point of one tap, and its plan serves all the channels of
// an offset group.
#if defined(ORTOPS_CPU_TAPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_TAPS_INL_H_
#undef ORTOPS_CPU_TAPS_INL_H_
#else
#define ORTOPS_CPU_TAPS_INL_H_
#endif

#include "cpp_ops/cpu/deform_conv/product-inl.h"
#include "cpp_ops/cpu/sample/apply/packed-inl.h"
#include "cpp_ops/cpu/sample/plan/axis-inl.h"
#include "cpp_ops/cpu/sample/strategy.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

inline constexpr int64_t kPackWidth = PackedWidth(1, 2, kLanes);

template <class Real>
inline constexpr int64_t kPanelPoints = kPanelVectors * kLanesOf<Real>;

// Output points whose taps are multiplied together. The taps are a matrix, with a row of `pitch` numbers for each tap
// of each channel, in the order of the weights.
struct Panel {
  int64_t n, first, points, pitch;
};

// Rows are whole vectors, unless several fit into one.
template <class Real>
constexpr int64_t PitchFor(int64_t points) {
  return points <= kLanesOf<Real> / 2 ? points : DivideUp(points, kLanesOf<Real>) * kLanesOf<Real>;
}

// Rows of that matrix: all taps of some channels, or some taps of one.
struct Chunk {
  int64_t first_channel, end_channel, first_tap, end_tap;
};

template <class T>
class TapSampler {
 public:
  using Real = RealFor<T>;

  // `pack` is null, or a copy of the panel's image in which each kPackWidth channels are interleaved.
  static void Sample(const DeformConvJob& job, const Panel& panel, const Chunk& chunk, const float* pack, Real* to) {
    TapSampler sampler(job, panel);
    const int64_t group_channels = job.channels / job.offset_groups;
    const int64_t channel_pitch = (chunk.end_tap - chunk.first_tap) * panel.pitch;
    const int64_t most_taps = kPlannedPoints / panel.pitch;
    for (int64_t group = chunk.first_channel / group_channels; group * group_channels < chunk.end_channel; ++group) {
      const int64_t start = group * group_channels;
      const int64_t end = std::min(start + group_channels, chunk.end_channel);
      for (int64_t tap = chunk.first_tap; tap < chunk.end_tap; tap += most_taps) {
        sampler.Plan(group, tap, std::min(most_taps, chunk.end_tap - tap));
        const int64_t first = std::max(start, chunk.first_channel);
        const Rows<Real> rows{to + (tap - chunk.first_tap) * panel.pitch, channel_pitch};
        sampler.BlendChannels(pack, first, end, rows.From(first - chunk.first_channel));
      }
    }
  }

 private:
  using Rules = AxisRules<Real, LinearFilter>;
  static constexpr Tag<Real> kTag{};
  static constexpr int64_t kStep = kLanesOf<Real>;
  static constexpr int64_t kPlannedPoints = kPlannedTaps * kPanelPoints<Real>;

  TapSampler(const DeformConvJob& job, const Panel& panel)
      : job_(job), panel_(panel), window_(job.in, 1), axes_{RulesFor(job.in.size[0]), RulesFor(job.in.size[1])} {
    const int64_t width = job.out.size[0];
    int64_t row = panel.first / width;
    for (int64_t i = 0, column = panel.first % width; i < std::max(panel.pitch, kStep); ++i) {
      origins_[0][i] = static_cast<Real>(column * job.strides[1]);
      origins_[1][i] = static_cast<Real>(row * job.strides[0]);
      if (i + 1 < panel.points && ++column == width) column = 0, ++row;
    }
    const double per_point = static_cast<double>(job.in.pixels) / static_cast<double>(job.out.pixels);
    if (InputBytes(job) <= kCachedBytes || per_point > static_cast<double>(kMostSweptPixels * job.Taps())) return;
    const int64_t lead_rows = job.kernel[0] / 2 * job.dilations[0] + kSweepLeadRows;
    const auto lead = static_cast<double>(std::min(lead_rows, job.in.size[1]) * job.in.size[0]);
    const auto pixel_at = [&](int64_t point) {
      return static_cast<int64_t>(static_cast<double>(point) * per_point + lead);
    };
    swept_ = {pixel_at(panel.first), pixel_at(panel.first + panel.points)};
  }

  // Past 2^24, a float may round the last window's start up and out of the image. The axis then ends before that.
  static Rules RulesFor(int64_t length) {
    const auto last_start = static_cast<Real>(length - 2);
    const bool rounds_up = static_cast<int64_t>(last_start) > length - 2;
    return {rounds_up ? static_cast<int64_t>(std::nextafter(last_start, Real{0})) + 2 : length, Sampling{}};
  }

  HWY_NOINLINE void Plan(int64_t group, int64_t first_tap, int64_t taps) {
    const int64_t plane = job_.out.pixels;
    const int64_t first = ((panel_.n * job_.offset_groups + group) * job_.Taps() + first_tap) * plane;
    const auto load = [&](const void* tensor, int64_t at, int64_t i) ORTOPS_INLINE_LAMBDA {
      const T* from = static_cast<const T*>(tensor) + at + panel_.first + i;
      PrefetchFar(AddressOf(from) + kPanelPoints<Real> * int64_t{sizeof(T)});
      return LoadWide(from, panel_.points - i);
    };
    Real places[2][kPlannedPoints + kStep];
    int64_t index[] = {first_tap % job_.kernel[1], first_tap / job_.kernel[1]};
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t i = 0; i < panel_.points; i += kStep) {
        const int64_t lane = tap * panel_.pitch + i;
        HWY_UNROLL(2)
        for (int k = 0; k < 2; ++k) {
          const auto shift = static_cast<Real>(index[k] * job_.dilations[1 - k] - job_.pads[1 - k]);
          const Vec<Real> undeformed = hn::Add(hn::Load(kTag, origins_[k] + i), hn::Set(kTag, shift));
          const Vec<Real> offset = load(job_.offsets, 2 * first + (2 * tap + 1 - k) * plane, i);
          hn::StoreU(hn::Add(undeformed, offset), kTag, places[k] + lane);
        }
        hn::StoreU(job_.mask != nullptr ? load(job_.mask, first + tap * plane, i) : hn::Set(kTag, 1), kTag,
                   masks_ + lane);
      }
      if (++index[0] == job_.kernel[1]) index[0] = 0, ++index[1];
    }
    count_ = taps * panel_.pitch;
    const hn::Rebind<int32_t, Tag<Real>> ints;
    for (int64_t i = 0; i < count_; i += kStep) {
      auto& block = blocks_[i / kStep];
      const auto start = [&](int k) ORTOPS_INLINE_LAMBDA {
        // At -1, the first pixel would be a tap of weight 0. In ONNX Runtime it is none, and its NaN stays away.
        const Vec<Real> x = hn::LoadU(kTag, places[k] + i);
        const auto window = axes_[k].template Linear<Padding::kZeros>(
            hn::IfThenElse(hn::Gt(x, hn::Set(kTag, -1)), x, hn::Set(kTag, -2)));
        for (int tap = 0; tap < 2; ++tap) hn::Store(window.weight[tap], kTag, block.weight[k][tap]);
        return window.start;
      };
      hn::Store(hn::MulAdd(start(1), hn::Set(ints, static_cast<int32_t>(job_.in.size[0])), start(0)), ints,
                block.offset);
    }
  }

  HWY_INLINE void BlendChannels(const float* pack, int64_t first, int64_t end, const Rows<Real> to) const {
    const T* image = static_cast<const T*>(job_.image) + job_.in.At(panel_.n, 0);
    if (count_ <= std::min(kMostSingleSamples, kStep / 2)) {
      return BlendSingly(image + job_.in.At(0, first), end - first, to);
    }
    for (int64_t c = first; c < end; ++c) {
      if constexpr (std::is_same_v<T, float>) {
        if (pack != nullptr && c % kPackWidth == 0 && c + kPackWidth <= end &&
            BlendPacked(pack + job_.in.At(0, c), to.From(c - first))) {
          c += kPackWidth - 1;
          continue;
        }
      }
      // In an image of one column, loading a window's row runs into the next, and at last past the tensor.
      const bool overruns = window_.narrow && c + 1 == job_.channels && panel_.n + 1 == job_.batch;
      const T* channel = image + job_.in.At(0, c);
      FetchAhead(channel, 1);
      if (overruns || !Gather<false>(channel, to[c - first])) Gather<true>(channel, to[c - first]);
    }
  }

  HWY_NOINLINE void BlendSingly(const T* first, int64_t channels, const Rows<Real> to) const {
    const auto& [offsets, weights] = blocks_[0];
    for (int64_t i = 0; i < count_; ++i) {
      const Real across[] = {weights[0][0][i], weights[0][1][i]};
      const Real down[] = {weights[1][0][i], weights[1][1][i]};
      const Real mask = masks_[i];
      const T* pixels = first + offsets[i];
      for (int64_t c = 0; c < channels; ++c) {
        const auto row = [&](int k) {
          const T* from = pixels + c * job_.in.channel_stride + window_.Step(1, k);
          const Real left = IsTap(across[0]) ? across[0] * Widen(from[0]) : 0;
          return IsTap(across[1]) ? left + across[1] * Widen(from[window_.Step(0, 1)]) : left;
        };
        const Real upper = IsTap(down[0]) ? down[0] * row(0) : 0;
        to[c][i] = (IsTap(down[1]) ? upper + down[1] * row(1) : upper) * mask;
      }
    }
  }

  // Sweeps the pixels that later panels will read. They follow each other through a plane as the output's points do.
  HWY_INLINE void FetchAhead(const T* pixels, int64_t width) const {
    const int64_t pixel_bytes = width * int64_t{sizeof(T)};
    for (int64_t byte = swept_.begin * pixel_bytes; byte < swept_.end * pixel_bytes; byte += kCacheLine) {
      PrefetchFar(AddressOf(pixels) + byte);
    }
  }

  // This and BlendPacked return whether no value was NaN: see NaNWatch. kCareful masks, and takes a narrow image too.
  template <bool kCareful>
  HWY_NOINLINE bool Gather(const T* channel, Real* HWY_RESTRICT to) const {
    NaNWatch<T> watch;
    for (int64_t i = 0; i < count_; i += kStep) {
      const auto& block = blocks_[i / kStep];
      const Vec<Real> value =
          Blend<kCareful>(AcrossPoints<T, 2, 2, kCareful>{window_, channel, block.offset, 0}, block);
      StoreNarrow(hn::Mul(watch(value), hn::Load(kTag, masks_ + i)), to + i, count_ - i);
    }
    return !watch.SawNaN();
  }

  HWY_NOINLINE bool BlendPacked(const float* pixels, const Rows<float> to) const {
    const auto window = WindowSteps<2, 2>(job_.in, kPackWidth).WithColumnStep(kPackWidth);
    FetchAhead(pixels, kPackWidth);
    NaNWatch<float> watch;
    for (int64_t i = 0, count = count_; i < count; i += kLanes) {
      Vec<float> values[kPackWidth];
      const auto& block = blocks_[i / kLanes];
      BlendBlock(window, pixels, block, values);
      const Vec<float> mask = hn::Load(kTag, masks_ + i);
      Vec<float> sum = hn::Zero(kTag);  // one look at it is enough
      HWY_UNROLL(8)
      for (int64_t c = 0; c < kPackWidth; ++c) {
        sum = hn::Add(sum, values[c]);
        StoreNarrow(hn::Mul(values[c], mask), to[c] + i, count - i);
      }
      watch(sum);
    }
    return !watch.SawNaN();
  }

  Block<Real, 2, 2> blocks_[kPlannedPoints / kStep];  // each with one vector of points
  HWY_ALIGN Real masks_[kPlannedPoints + kStep];
  HWY_ALIGN Real origins_[2][kPanelPoints<Real>];  // of the points' kernels in the padded image: x, then y
  const DeformConvJob& job_;
  const Panel& panel_;
  WindowSteps<2, 2> window_;
  Rules axes_[2];
  PixelRange swept_{0, 0};
  int64_t count_ = 0;  // of the planned points
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
