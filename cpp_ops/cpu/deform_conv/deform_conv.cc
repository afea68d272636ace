// DeformConv. A tile is some features of a few panels of output points. For one chunk of channels after another, it
// samples each panel's taps and multiplies them while they are in the cache, so the whole matrix of taps never exists.
// Only a small one is sampled first and shared: where the points are too few for the threads, or the features too many
// for one tile.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/deform_conv/deform_conv.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/deform_conv/taps-inl.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t RoundUp(int64_t value, int64_t unit) { return DivideUp(value, unit) * unit; }

template <class Real>
class Convolution {
 public:
  using Sample = void (*)(const DeformConvJob&, const Panel&, const Chunk&, const float*, Real*);

  Convolution(const DeformConvJob& job, Sample sample, Host& host)
      : job_(job),
        sample_(sample),
        host_(host),
        group_channels_(job.channels / job.groups),
        group_features_(job.features / job.groups),
        depth_(group_channels_ * job.Taps()),
        rows_(job.channels * job.Taps()),
        panels_(DivideUp(job.out.pixels, kPanelPoints<Real>)),
        room_(PitchFor<Real>(job.out.pixels)) {}

  // Images go in rounds, so that their packs stay in the cache.
  void Run(bool packed) {
    const int64_t image_bytes = job_.in.batch_stride * int64_t{sizeof(float)};
    const int64_t images = packed ? std::clamp<int64_t>(kSharedCacheBytes / image_bytes, 1, job_.batch) : job_.batch;
    // In an image of one column, a window reads a pixel further.
    if (packed) pack_ = ScratchArray<float>(host_, images * job_.in.batch_stride + kPackWidth);
    ChooseTiles(images);
    for (; first_image_ < job_.batch; first_image_ += images) {
      const int64_t count = std::min(images, job_.batch - first_image_);
      if (packed) Pack(count);
      if (shared_taps_ != nullptr) SampleAll(count);
      const int64_t per_image = DivideUp(job_.out.pixels, tile_points_);
      const int64_t per_points = DivideUp(job_.features, tile_features_);
      const double work = Work(std::min(tile_points_, job_.out.pixels), tile_features_);
      const auto grain = static_cast<int64_t>(kTaskProducts / work);
      ParallelEach(host_, count * per_image * per_points, grain, [&](int64_t tile) HWY_ATTR {
        const int64_t run = tile / per_points;
        Convolve(first_image_ + run / per_image, run % per_image * tile_points_, tile % per_points * tile_features_);
      });
    }
  }

 private:
  static constexpr int64_t kBytes = sizeof(Real);
  static constexpr int64_t kPanelBytes = kPanelPoints<Real> * kBytes;  // of one row

  // In multiply-adds.
  double Work(int64_t points, int64_t features) const {
    const int64_t groups = DivideUp(features, group_features_);
    const int64_t per_point = features * depth_ + kProductsPerTap * (groups * depth_ + features);
    return static_cast<double>(std::max(points, kLanesOf<Real> / 2)) * static_cast<double>(per_point);
  }

  void ChooseTiles(int64_t images) {
    const double tasks = static_cast<double>(images) * Work(job_.out.pixels, job_.features) / kTaskProducts;
    const auto wanted = static_cast<int64_t>(std::clamp<double>(tasks, 1, kEnoughConvolutionTiles));
    const int64_t panels = images * panels_;
    // Features share the cost of sampling their group's taps. Where that is low, long rows of the output matter more.
    const int64_t beside_all_points = std::min(kTileSumBytes / (panels_ * kPanelBytes), kTileFeatures);
    const int64_t fewest = std::max(kFewestTileFeatures, beside_all_points / kMostProductRows * kMostProductRows);
    tile_features_ = std::min(group_features_, std::clamp(kFeaturesPerTap * depth_, fewest, kTileFeatures));
    while (2 * tile_features_ <= fewest) tile_features_ *= 2;
    tile_features_ = std::min(tile_features_, job_.features);
    const int64_t budget = std::max(kSharedCacheBytes / kBytes, job_.features * depth_ / 4);
    const bool are_few = 2 * panels * DivideUp(job_.features, tile_features_) <= wanted;
    if ((are_few || tile_features_ < group_features_) && rows_ <= budget / (images * room_)) {
      shared_taps_ = ScratchArray<Real>(host_, images * room_ * rows_ + kLanes);
      const int64_t share = DivideUp(job_.features, DivideUp(wanted, images));
      tile_features_ = std::min(RoundUp(share, kFewestTileFeatures), tile_features_);
    }
    const int64_t affordable = panels * DivideUp(job_.features, tile_features_) / wanted;
    tile_points_ =
        std::clamp<int64_t>(affordable, 1, kTileSumBytes / (tile_features_ * kPanelBytes)) * kPanelPoints<Real>;
  }

  // Channels that fill no pack, or share one with another offset group, are gathered.
  void Pack(int64_t images) const {
    constexpr int64_t kPiece = kSampleTaskElements / kPackWidth;
    const int64_t packs = job_.channels / kPackWidth;
    const int64_t pixels = job_.in.pixels;
    const int64_t pieces = DivideUp(pixels, kPiece);
    ParallelEach(host_, images * packs * pieces, kPiece / pixels, [&](int64_t item) HWY_ATTR {
      const int64_t pack = item / pieces;
      const int64_t first = job_.in.At(pack / packs, pack % packs * kPackWidth);
      const int64_t pixel = item % pieces * kPiece;
      PlanesToPixels<kPackWidth>(static_cast<const float*>(job_.image) + job_.in.At(first_image_, 0, first + pixel),
                                 kPackWidth, pixels, std::min(kPiece, pixels - pixel),
                                 pack_ + first + pixel * kPackWidth);
    });
  }

  const float* PackOf(int64_t n) const { return pack_ != nullptr ? pack_ + job_.in.At(n - first_image_, 0) : nullptr; }

  Real* SharedTaps(const Panel& panel, int64_t row) const {
    return shared_taps_ + ((panel.n - first_image_) * room_ + panel.first) * rows_ + row * panel.pitch;
  }

  // Calls visit(a span's first panel, the number of its panels). One that is not full is a span of its own.
  template <class Visitor>
  void ForEachSpan(int64_t n, int64_t first, int64_t end, int64_t most_panels, const Visitor& visit) const {
    while (first < end) {
      const int64_t points = std::min(end - first, kPanelPoints<Real>);
      const int64_t panels = std::clamp<int64_t>((end - first) / kPanelPoints<Real>, 1, most_panels);
      visit(Panel{n, first, points, PitchFor<Real>(points)}, panels);
      first += panels * points;
    }
  }

  void SampleAll(int64_t images) const {
    const int64_t channels = RoundUp(DivideUp(kTaskProducts / kProductsPerTap, room_ * job_.Taps()), kPackWidth);
    const int64_t chunks = DivideUp(job_.channels, channels);
    ParallelEach(host_, images * chunks, 1, [&](int64_t item) HWY_ATTR {
      const int64_t n = first_image_ + item / chunks;
      const int64_t c = item % chunks * channels;
      const Chunk chunk{c, std::min(c + channels, job_.channels), 0, job_.Taps()};
      ForEachSpan(n, 0, job_.out.pixels, 1, [&](const Panel& panel, int64_t /*panels*/) HWY_ATTR {
        sample_(job_, panel, chunk, PackOf(n), SharedTaps(panel, c * job_.Taps()));
      });
    });
  }

  static int64_t DeepestProduct(int64_t pitch) { return std::min(kProductBytes / (pitch * kBytes), kDeepestProduct); }

  // The chunk from a row on: whole packs of channels, as many as one product takes, if the buffer holds one.
  Chunk ChunkAt(int64_t row, int64_t end_channel, int64_t pitch) const {
    const int64_t taps = job_.Taps();
    const int64_t c = row / taps;
    const int64_t capacity = kChunkBytes / (pitch * kBytes);
    if (taps > capacity) return {c, c + 1, row % taps, std::min(row % taps + capacity, taps)};
    const int64_t depth = std::min(DeepestProduct(pitch), kTapsPerFeature * group_features_);
    const int64_t packs = std::max<int64_t>(depth / (taps * kPackWidth), 1);
    return {c, std::min({(c / kPackWidth + packs) * kPackWidth, c + capacity / taps, end_channel}), 0, taps};
  }

  HWY_NOINLINE void Convolve(int64_t n, int64_t first_point, int64_t first_feature) const {
    HWY_ALIGN Real sampled[kChunkBytes / kBytes + kLanes];
    HWY_ALIGN Real sum_storage[kTileSumBytes / kBytes];
    Real bias[kTileFeatures];
    const int64_t points = std::min(tile_points_, job_.out.pixels - first_point);
    const int64_t features = std::min(tile_features_, job_.features - first_feature);
    if (job_.bias != nullptr) {
      ReadRow(job_.bias, job_.type, first_feature, features, bias);
    } else {
      std::fill_n(bias, features, Real{0});
    }
    // Outputs of 16 bits are rounded when all is summed.
    const bool direct = SizeOf(job_.type) == kBytes;
    const int64_t first_output = job_.out.At(n, first_feature, first_point);
    const Rows<Real> sums{sum_storage, RoundUp(points, kLanesOf<Real>)};
    const Rows<Real> output =
        direct ? Rows<Real>{static_cast<Real*>(job_.output) + first_output, job_.out.pixels} : sums;

    const int64_t widest = PitchFor<Real>(std::min(points, kPanelPoints<Real>));
    const int64_t end_channel = DivideUp(first_feature + features, group_features_) * group_channels_;
    for (int64_t row = first_feature / group_features_ * depth_; row < end_channel * job_.Taps();) {
      const Chunk chunk = ChunkAt(row, end_channel, widest);
      const int64_t end_row = (chunk.end_channel - 1) * job_.Taps() + chunk.end_tap;
      const int64_t run = DivideUp(end_row - row, DivideUp(end_row - row, DeepestProduct(widest)));
      const int64_t first_group = row / depth_;
      const int64_t panel_step = (shared_taps_ == nullptr ? end_row - row : rows_) * kPanelPoints<Real>;
      // A shallow product does little but store, which is fastest along the rows. So it takes all the panels that fit.
      const int64_t most = std::max<int64_t>(kProductBytes / ((end_row - row) * kPanelBytes), 1);
      ForEachSpan(n, first_point, first_point + points, most, [&](const Panel& panel, int64_t panels) HWY_ATTR {
        for (int64_t i = 0; shared_taps_ == nullptr && i < panels; ++i) {
          const Panel each{n, panel.first + i * panel.points, panel.points, panel.pitch};
          sample_(job_, each, chunk, PackOf(n), sampled + i * panel_step);
        }
        const Real* taps = shared_taps_ == nullptr ? sampled : SharedTaps(panel, row);
        // Each product takes a run of one group's rows, from its k-th on.
        for (int64_t left = end_row - row, group = first_group, k = row - group * depth_; left > 0;) {
          const int64_t depth = std::min({run, left, depth_ - k});
          const int64_t first = std::max<int64_t>(group * group_features_ - first_feature, 0);
          const int64_t end = std::min((group + 1) * group_features_ - first_feature, features);
          const Rows<Real> to = k + depth == depth_ ? output : sums;
          const int64_t p = panel.first - first_point;
          const Product<Real> product{{},
                                      {taps, panel.pitch},
                                      depth,
                                      panel.points,
                                      k == 0 ? bias + first : nullptr,
                                      {sums[first] + p, sums.pitch},
                                      {to[first] + p, to.pitch},
                                      panels,
                                      panel_step};
          MultiplyBy((first_feature + first) * depth_ + k, product, end - first);
          taps += depth * panel.pitch;
          left -= depth;
          k += depth;
          if (k == depth_) k = 0, ++group;
        }
      });
      row = end_row;
    }
    for (int64_t m = 0; !direct && m < features; ++m) {
      WriteRow(sums[m], points, job_.output, job_.type, first_output + m * job_.out.pixels);
    }
  }

  // Fills in the weights, which start at the element `first`.
  HWY_INLINE void MultiplyBy(int64_t first, Product<Real> product, int64_t rows) const {
    if (SizeOf(job_.type) == kBytes) {
      product.weights = {static_cast<const Real*>(job_.weights) + first, depth_};
      return Multiply(product, rows);
    }
    Real widened[kMostProductRows * kDeepestProduct];
    for (int64_t row = 0; row < rows; row += kMostProductRows) {
      const int64_t count = std::min(kMostProductRows, rows - row);
      for (int64_t r = 0; r < count; ++r) {
        ReadRow(job_.weights, job_.type, first + (row + r) * depth_, product.depth, widened + r * product.depth);
      }
      Product<Real> part = product.From(row);
      part.weights = {widened, product.depth};
      Multiply(part, count);
    }
  }

  const DeformConvJob& job_;
  Sample sample_;
  Host& host_;
  int64_t group_channels_, group_features_;
  int64_t depth_, rows_;   // of the matrix of taps: one group's rows, and all
  int64_t panels_, room_;  // of an image, and the sum of their pitches or more
  int64_t tile_points_ = 0, tile_features_ = 0;
  int64_t first_image_ = 0;  // of the round, which these hold:
  float* pack_ = nullptr;
  Real* shared_taps_ = nullptr;
};

}  // namespace

void RunWith(Strategy strategy, const DeformConvJob& job, Host& host) {
  VisitFloating(job.type, [&](auto zero) {
    using T = decltype(zero);
    Convolution<RealFor<T>>(job, TapSampler<T>::Sample, host).Run(strategy == Strategy::kPacked);
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
