// Products of channels-last pixels with a query's features.
#if defined(ORTOPS_CPU_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PRODUCTS_INL_H_
#undef ORTOPS_CPU_PRODUCTS_INL_H_
#else
#define ORTOPS_CPU_PRODUCTS_INL_H_
#endif

#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Some pixels, mostly without repeats, and their products with one feature vector.
template <class Real>
class Products {
 public:
  void Clear() { count_ = 0; }

  // Gives each pixel's place. Without a branch, because whether one is new cannot be predicted.
  HWY_INLINE void Add(const int32_t* pixels, int64_t count, uint16_t* places) {
    uint32_t listed = count_;
    for (int64_t i = 0; i < count; ++i) {
      constexpr uint32_t kGoldenRatio = 2654435761U;
      uint16_t& guess = guesses_[static_cast<uint32_t>(pixels[i]) * kGoldenRatio >> (32U - kGuessBits)];
      pixels_[listed] = pixels[i];
      const uint32_t earlier = std::min<uint32_t>(guess, listed);
      const uint32_t place = pixels_[earlier] == pixels[i] ? earlier : listed;
      places[i] = guess = static_cast<uint16_t>(place);
      listed += place == listed ? 1 : 0;
    }
    count_ = listed;
  }

  template <class T>
  HWY_NOINLINE void Multiply(const T* image, int64_t pixel_stride, const T* features, int64_t channels) {
    constexpr int kTogether = 4;  // pixels that share a load of the features
    const Tag<Real> d;
    std::fill_n(pixels_ + count_, kTogether, pixels_[0]);
    for (uint32_t first = 0; first < count_; first += kTogether) {
      Vec<Real> sums[kTogether];
      const T* pixels[kTogether];
      for (int k = 0; k < kTogether; ++k) sums[k] = hn::Zero(d), pixels[k] = image + pixels_[first + k] * pixel_stride;
      const auto add = [&](int64_t c, int64_t count) ORTOPS_INLINE_LAMBDA {
        const Vec<Real> feature = LoadWide(features + c, count);
        for (int k = 0; k < kTogether; ++k) sums[k] = hn::MulAdd(feature, LoadWide(pixels[k] + c, count), sums[k]);
      };
      int64_t c = 0;
      for (; c + kLanesOf<Real> <= channels; c += kLanesOf<Real>) add(c, kLanesOf<Real>);
      if (c < channels) add(c, channels - c);
      for (int k = 0; k < kTogether; ++k) products_[first + k] = hn::ReduceSum(d, sums[k]);
    }
  }

  Real operator[](uint16_t place) const { return products_[place]; }

 private:
  static constexpr uint32_t kGuessBits = 10;
  uint16_t guesses_[1U << kGuessBits] = {};  // where a pixel with that hash was last put
  int32_t pixels_[kCorrelationTaps + 4];
  Real products_[kCorrelationTaps + 4];
  uint32_t count_ = 0;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
