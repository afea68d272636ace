// DeformableAttention. A thread sums all samples of one query and head, for one pack of channels.
#include <algorithm>
#include <type_traits>
#include <vector>

#include "cuda_ops/kernels.h"
#include "cuda_ops/sample_plan.h"

namespace ortops::cuda {
namespace {

// So many levels travel in a kernel's argument. More go through scratch memory.
constexpr int kInlineLevels = 8;

template <int kRank, class Index>
struct Level {
  Index offset = 0, points = 0;
  Extent<kRank, Index> extent;
  BothPrecisions<RoundedPixelMap> to_pixel[kRank];
};

template <int kRank, class Index>
std::vector<Level<kRank, Index>> MakeLevels(const AttentionJob& job) {
  std::vector<Level<kRank, Index>> levels(job.levels);
  const int64_t pixel_stride = job.heads * job.channels;
  int64_t pixels = 0;
  for (auto& level : levels) {
    int64_t size[kMaxRank] = {1, 1, 1};
    for (int k = 0; k < kRank; ++k) size[k] = job.LevelLength(&level - levels.data(), k);
    level.offset = static_cast<Index>(pixels * pixel_stride);
    level.points = static_cast<Index>(job.PointsOf(&level - levels.data()));
    level.extent = {size, pixel_stride};
    for (int k = 0; k < kRank; ++k) {
      level.to_pixel[k] = BothPrecisions<RoundedPixelMap>(MakePixelMap(job.units, job.sampling.align_corners, size[k]));
    }
    pixels += size[0] * size[1] * size[2];
  }
  return levels;
}

// A copy from host memory would still point there when a captured graph is replayed; an argument is kept.
template <class Item>
struct UploadBody {
  using Index = int32_t;

  Item* to;
  Item items[kInlineLevels];

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const { to[item] = items[item]; }
};

template <class Item>
const Item* Upload(const std::vector<Item>& items, Host& host) {
  const auto count = static_cast<int64_t>(items.size());
  Item* table = ScratchArray<Item>(count, host);
  for (int64_t first = 0; first < count; first += kInlineLevels) {
    const int64_t part = std::min<int64_t>(kInlineLevels, count - first);
    UploadBody<Item> body{table + first, {}};
    std::copy_n(items.begin() + first, part, body.items);
    Launch(body, part, 1, host);
  }
  return table;
}

template <class T, int kRank, int kTaps, int kPack, class IndexType>
class AttentionBody {
 public:
  using Index = IndexType;

  static void Run(const AttentionJob& job, Host& host) {
    AttentionBody body(job);
    const auto levels = MakeLevels<kRank, Index>(job);
    if constexpr (!kIsNarrow<Index>) {
      if (job.levels > kInlineLevels) body.uploaded_levels_ = Upload(levels, host);
    }
    std::copy_n(levels.begin(), std::min<int64_t>(job.levels, kInlineLevels), body.inline_levels_);
    Launch(body, job.batch * job.queries * job.heads * (job.channels / kPack), 1, host);
  }

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    Index n = item;
    const Index channel = packs_.Peel(n) * kPack;
    const Index head = heads_.Peel(n);
    const Index query = queries_.Peel(n);
    Index sample = n * batch_samples_ + (query * heads_.Value() + head) * points_;
    const T* image = value_ + (n * batch_stride_ + head * packs_.Value() * kPack + channel);
    Real sums[kPack] = {};
    for (Index l = 0; l < levels_; ++l) {
      const bool uploaded = !kIsNarrow<Index> && uploaded_levels_ != nullptr;
      const Level<kRank, Index>& level = uploaded ? uploaded_levels_[l] : inline_levels_[l];
      ORTOPS_ROLLED
      for (Index p = 0; p < level.points; ++p, ++sample) {
        const Real weight = Widen(Load(weights_ + sample));
        Real values[kPack];
        Place(level, sample).Interpolate(image + level.offset, values);
        ORTOPS_UNROLL
        for (int c = 0; c < kPack; ++c) sums[c] = std::fma(weight, values[c], sums[c]);
      }
    }
    StoreRounded(sums, output_ + item * kPack);
  }

 private:
  using Real = RealFor<T>;

  explicit AttentionBody(const AttentionJob& job)
      : value_(static_cast<const T*>(job.value)),
        weights_(static_cast<const T*>(job.weights)),
        locations_(job.locations),
        output_(static_cast<T*>(job.output)),
        location_type_(job.location_type),
        sampling_(job.sampling),
        double_coordinates_(NeedsDoubleCoordinates(job.type, job.location_type, job.sampling.mode)),
        packs_(job.channels / kPack),
        heads_(job.heads),
        queries_(job.queries),
        levels_(static_cast<Index>(job.levels)),
        points_(static_cast<Index>(job.points)),
        batch_stride_(static_cast<Index>(job.shared_value ? 0 : job.pixels * job.heads * job.channels)),
        batch_samples_(static_cast<Index>(job.shared_locations ? 0 : job.queries * job.heads * job.points)) {}

  ORTOPS_DEVICE Footprint<kRank, kTaps, Real, Index> Place(const Level<kRank, Index>& level, Index sample) const {
    Footprint<kRank, kTaps, Real, Index> footprint;
    VisitCoord<Index>(double_coordinates_, [&](auto coord) {
      using Coord = decltype(coord);
      Index at[kRank];
      Coord pixel[kRank];
      ORTOPS_UNROLL
      for (int k = 0; k < kRank; ++k) at[k] = sample * kRank + k;
      Gather(locations_, location_type_, at, pixel);
      ORTOPS_UNROLL
      for (int k = 0; k < kRank; ++k) pixel[k] = level.to_pixel[k].template In<Coord>().template Apply<kRank>(pixel[k]);
      footprint.Place(pixel, level.extent, sampling_);
    });
    return footprint;
  }

  const T* value_;
  const T* weights_;
  const void* locations_;
  T* output_;
  DataType location_type_;
  Sampling sampling_;
  bool double_coordinates_;
  Divisor<Index> packs_, heads_, queries_;
  Index levels_, points_, batch_stride_, batch_samples_;
  const Level<kRank, Index>* uploaded_levels_ = nullptr;
  Level<kRank, Index> inline_levels_[kInlineLevels];
};

template <class T, int kRank, int kTaps>
void RunAttentionBody(const AttentionJob& job, Host& host) {
  if constexpr (kTaps == 2 && !std::is_same_v<T, double>) {
    constexpr int kPack = kFullPack<T>;
    const int64_t heads = job.batch * job.heads;
    const int64_t rows = heads * job.queries;
    if (FitPacks<kPack>(job.channels, static_cast<const T*>(job.value), static_cast<T*>(job.output))) {
      const bool narrow = job.location_type != DataType::kFloat64 && job.levels <= kInlineLevels &&
                          FitNarrow(heads * job.pixels * job.channels, rows * job.channels, rows * job.points * kRank);
      if (narrow) return AttentionBody<T, kRank, kTaps, kPack, int32_t>::Run(job, host);
      return AttentionBody<T, kRank, kTaps, kPack, int64_t>::Run(job, host);
    }
  }
  AttentionBody<T, kRank, kTaps, 1, int64_t>::Run(job, host);
}

}  // namespace

void Attention(const AttentionJob& job, Host& host) {
  VisitFloating(job.type, [&](auto element) {
    VisitSampling(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
      RunAttentionBody<decltype(element), decltype(rank)::value, decltype(taps)::value>(job, host);
    });
  });
}

}  // namespace ortops::cuda
