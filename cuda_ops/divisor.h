// Division by a number that the host knows, as a multiplication: a GPU has no instruction to divide integers.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "cuda_ops/launch.h"

namespace ortops::cuda {

template <class Index>
class Divisor {
 public:
  // Granlund and Montgomery's method: multiplier = floor(2^bits * (2^shift - value) / value) + 1.
  explicit Divisor(int64_t value) : value_(static_cast<Index>(value)) {
    const auto divisor = static_cast<uint64_t>(value);
    while ((uint64_t{1} << shift_) < divisor) ++shift_;
    uint64_t rest = (uint64_t{1} << shift_) - divisor;
    for (uint32_t bit = 0; bit < kBits; ++bit) {
      rest *= 2;
      multiplier_ = multiplier_ * 2 + (rest >= divisor ? 1 : 0);
      if (rest >= divisor) rest -= divisor;
    }
    ++multiplier_;
  }

  ORTOPS_PORTABLE Index Value() const { return value_; }

  // Divides `number`, which must not be negative, in place, and returns the remainder.
  ORTOPS_DEVICE Index Peel(Index& number) const {
    const auto bits = static_cast<Unsigned>(number);
    const auto quotient = static_cast<Index>((HighProduct(bits, multiplier_) + bits) >> shift_);
    const Index remainder = number - quotient * value_;
    number = quotient;
    return remainder;
  }

 private:
  using Unsigned = std::make_unsigned_t<Index>;
  static constexpr uint32_t kBits = std::numeric_limits<Unsigned>::digits;

  static ORTOPS_DEVICE Unsigned HighProduct(Unsigned a, Unsigned b) {
#ifdef __CUDACC__
    if constexpr (kIsNarrow<Index>) {
      return __umulhi(a, b);
    } else {
      return __umul64hi(a, b);
    }
#else
    return static_cast<Unsigned>((static_cast<__uint128_t>(a) * b) >> kBits);
#endif
  }

  Index value_;
  Unsigned multiplier_ = 0;
  uint32_t shift_ = 0;
};

}  // namespace ortops::cuda
