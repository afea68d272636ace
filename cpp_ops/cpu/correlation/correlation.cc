// Cuts LocalCorrelation into passes over some images and some of their channels. A planar image is either read where it
// lies, or each pass copies its part into channels-last pixels.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/correlation/correlation.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/correlation/pass-inl.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/scalar/scalar.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// Where points meet the same cache lines again, all read a few planes before the next ones displace those.
int64_t PlanesPerPass(const CorrelationJob& job) {
  const int64_t fitting = kWarmPackBytes / (job.in.pixels * static_cast<int64_t>(SizeOf(job.type)));
  const bool rereads = fitting < job.channels && job.in.pixels <= kRereadPixelsPerPoint * job.out.pixels;
  return rereads ? std::max(fitting, IsScattered(job) ? 1 : kStreamedPlanes) : job.channels;
}

int64_t ChannelsPerPass(const CorrelationJob& job, bool packs) {
  if (!packs && !job.channels_last) return std::min(PlanesPerPass(job), job.channels);
  const int64_t turned = kTurnedFeatureBytes / static_cast<int64_t>(SizeOf(job.type));
  return std::min(turned, packs ? PackedChannels(job, kLanes) : job.channels);
}

// Lets the pass read a channels-last copy of its images.
template <class T>
void Pack(CorrelationPass& pass, T* copy, Host& host) {
  const int64_t images = SharesImage(pass) ? 1 : pass.images;
  const int64_t pixels = pass.in.pixels;
  const int64_t run = std::min(pixels, kTurnedPixels);
  const int64_t runs = DivideUp(pixels, run);
  ParallelEach(host, images * runs, kSampleTaskElements / run / pass.channels, [&](int64_t item) HWY_ATTR {
    const int64_t n = item / runs;
    const int64_t first = item % runs * run;
    TurnPlanes(static_cast<const T*>(pass.image) + pass.in.At(n, 0, first), pass.channels, pixels,
               std::min(run, pixels - first), copy + (n * pixels + first) * pass.channels);
  });
  pass.image = copy;
  pass.channels_last = true;
  pass.in.batch_stride = SharesImage(pass) ? 0 : pixels * pass.channels;
  pass.in.pixel_stride = pass.channels;
  pass.in.channel_stride = 1;
}

}  // namespace

void RunWith(Strategy strategy, const CorrelationJob& job, Host& host) {
  if (strategy == Strategy::kScalar) return RunScalar(job, host);
  const bool packs = strategy == Strategy::kPacked;
  const auto size = static_cast<int64_t>(SizeOf(job.type));
  const int64_t group = ChannelsPerPass(job, packs);
  const bool adds_up = group < job.channels;
  const int64_t bytes = job.in.pixels * group * size;
  const bool takes_all = SharesImage(job) || !(packs || adds_up);
  const int64_t images = takes_all ? job.batch : std::clamp<int64_t>(kWarmPackBytes / bytes, 1, job.batch);
  void* copy = packs ? host.Scratch((SharesImage(job) ? 1 : images) * bytes) : nullptr;
  void* sums = adds_up ? host.Scratch(images * job.out.pixels * std::max<size_t>(size, sizeof(float))) : nullptr;
  for (int64_t n = 0; n < job.batch; n += images) {
    for (int64_t c = 0; c < job.channels; c += group) {
      CorrelationPass pass{job, n, std::min(images, job.batch - n), sums, c == 0, c + group >= job.channels};
      pass.channels = std::min(group, job.channels - c);
      pass.image = static_cast<const char*>(job.image) + job.in.At(n, c) * size;
      pass.features = static_cast<const char*>(job.features) + job.queries.At(0, c) * size;
      if (packs) VisitFloating(job.type, [&](auto zero) { Pack(pass, static_cast<decltype(zero)*>(copy), host); });
      pass.channels_last ? CorrelateChannelsLast(pass, host) : CorrelatePlanar(pass, host);
    }
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
