// Turns planes into pixels of a few channels in float, and back.
#if defined(ORTOPS_CPU_PLANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_PLANES_INL_H_
#undef ORTOPS_CPU_PLANES_INL_H_
#else
#define ORTOPS_CPU_PLANES_INL_H_
#endif

#include "cpp_ops/cpu/simd/gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Lane i of columns[c] is lane c of row(i). Where `kRolled`, a row's code is there only kLanes / 4 times.
template <bool kRolled = false, class Row>
HWY_INLINE void TransposeRows(const Row& row, Vec<float> (&columns)[kLanes]) {
  constexpr int64_t kFours = kLanes / 4;
  Vec<float> fours[4][kFours];
  const auto take = [&](int64_t first) ORTOPS_INLINE_LAMBDA {
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kFours; ++i) fours[first][i] = row(first + 4 * i);
    TransposeFours(fours[first]);
  };
  if constexpr (kRolled) {
    HWY_UNROLL(1)
    for (int64_t first = 0; first < 4; ++first) take(first);
  } else {
    HWY_UNROLL(4)
    for (int64_t first = 0; first < 4; ++first) take(first);
  }
  HWY_UNROLL(4)
  for (int64_t i = 0; i < kFours; ++i) Transpose({fours[0][i], fours[1][i], fours[2][i], fours[3][i]}, columns + 4 * i);
}

// Writes `count` pixels of kWidth floats. Those past the last of the `channels` repeat it.
template <int64_t kWidth, class T>
HWY_NOINLINE void PlanesToPixels(const T* first, int64_t channels, int64_t plane_size, int64_t count,
                                 float* HWY_RESTRICT pixels) {
  constexpr int64_t kParts = kLanes / kWidth;  // of a vector, each with pixels of its own
  const T* planes[kWidth];
  for (int64_t c = 0; c < kWidth; ++c) planes[c] = first + std::min(c, channels - 1) * plane_size;
  const auto load = [&](int64_t c, int64_t pixel) ORTOPS_INLINE_LAMBDA {
    Prefetch(planes[c] + pixel, kPackLeadPixels * int64_t{sizeof(T)});
    return LoadWide(planes[c] + pixel);
  };
  int64_t pixel = 0;
  if constexpr (kWidth == 4) {
    for (; pixel + kLanes <= count; pixel += kLanes) {
      hn::StoreInterleaved4(load(0, pixel), load(1, pixel), load(2, pixel), load(3, pixel), Tag<float>(),
                            pixels + 4 * pixel);
    }
  } else {
    for (Vec<float> values[kLanes]; pixel + kParts * kLanes <= count; pixel += kParts * kLanes) {
      TransposeRows([&](int64_t i) ORTOPS_INLINE_LAMBDA { return load(i % kWidth, pixel + i / kWidth * kLanes); },
                    values);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) {
        float* to = pixels + (pixel + i) * kWidth;
        if constexpr (const hn::Half<Tag<float>> half; kParts == 2) {
          hn::StoreU(hn::LowerHalf(half, values[i]), half, to);
          hn::StoreU(hn::UpperHalf(half, values[i]), half, to + kLanes * kWidth);
        } else {
          hn::StoreU(values[i], Tag<float>(), to);
        }
      }
    }
  }
  if constexpr (kWidth == kLanes) {
    if (Vec<float> values[kLanes]; pixel < count) {
      TransposeRows<true>([&](int64_t c) ORTOPS_INLINE_LAMBDA { return LoadWide(planes[c] + pixel, count - pixel); },
                          values);
      for (int64_t i = 0; i < count - pixel; ++i) hn::StoreU(values[i], Tag<float>(), pixels + (pixel + i) * kWidth);
    }
  } else {
    for (; pixel < count; ++pixel) {
      for (int64_t c = 0; c < kWidth; ++c) pixels[pixel * kWidth + c] = Widen(planes[c][pixel]);
    }
  }
}

// Writes `count` pixels with all their channels, in their own type.
template <class T>
HWY_NOINLINE void TurnPlanes(const T* planes, int64_t channels, int64_t plane_size, int64_t count,
                             T* HWY_RESTRICT pixels) {
  for (int64_t first = 0; first < channels; first += kLanes) {
    const int64_t width = std::min(kLanes, channels - first);
    const T* rows[kLanes];
    for (int64_t c = 0; c < kLanes; ++c) rows[c] = planes + (first + std::min(c, width - 1)) * plane_size;
    for (int64_t pixel = 0; pixel < count; pixel += kLanes) {
      const int64_t length = std::min(kLanes, count - pixel);
      T* to = pixels + pixel * channels + first;
      if constexpr (std::is_same_v<T, double>) {
        for (int64_t i = 0; i < length; ++i) {
          for (int64_t c = 0; c < width; ++c) to[i * channels + c] = rows[c][pixel + i];
        }
      } else {
        const auto load = [&](int64_t c) ORTOPS_INLINE_LAMBDA {
          PrefetchFar(AddressOf(rows[c] + pixel) + kPackLeadPixels * int64_t{sizeof(T)});
          return LoadWide(rows[c] + pixel, length);
        };
        Vec<float> values[kLanes];
        TransposeRows<true>(load, values);
        for (int64_t i = 0; i < length; ++i) StoreNarrow(values[i], to + i * channels, width);
      }
    }
  }
}

template <int64_t kWidth, class T>
HWY_NOINLINE void PixelsToPlanes(const float* pixels, int64_t count, int64_t channels, int64_t plane_size,
                                 T* HWY_RESTRICT first) {
  const int64_t whole = count - count % kLanes;
  for (int64_t pixel = 0; pixel < whole; pixel += kLanes) {
    Vec<float> values[kWidth];
    const float* from = pixels + pixel * kWidth;
    if constexpr (kWidth == 4) {
      hn::LoadInterleaved4(Tag<float>(), from, values[0], values[1], values[2], values[3]);
    } else {
      TransposeRows([&](int64_t i) ORTOPS_INLINE_LAMBDA { return hn::LoadU(Tag<float>(), from + i * kLanes); }, values);
    }
    for (int64_t c = 0; c < channels; ++c) {
      PrefetchFar(AddressOf(first + c * plane_size + pixel) + kPackLeadPixels * int64_t{sizeof(T)});
      StoreNarrow(values[c], first + c * plane_size + pixel);
    }
  }
  for (int64_t pixel = whole; pixel < count; ++pixel) {
    for (int64_t c = 0; c < channels; ++c) first[c * plane_size + pixel] = Narrow<T>(pixels[pixel * kWidth + c]);
  }
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
