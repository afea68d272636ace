// Two ways for many threads to add into one array. Both start from cleared memory.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "cuda_ops/memory.h"

namespace ortops::cuda {

// The order of the additions, and with it the rounding, changes from run to run.
template <class RealType>
struct AtomicSums {
  using Real = RealType;

  Real* sums;

  template <class Index>
  ORTOPS_DEVICE void Add(Index at, Real term) const {
    AtomicAdd(sums + at, term);
  }
  ORTOPS_DEVICE Real Total(int64_t at) const { return Load(sums + at); }
};

// Integer sums do not depend on their order. A first round over the terms finds each element's largest; the second
// adds them in fixed point, scaled to that peak, so a small element loses nothing to a large one elsewhere.
template <class RealType>
class RepeatableSums {
 public:
  using Real = RealType;

  static size_t Bytes(int64_t count) {
    return static_cast<size_t>(count) * (kWords * sizeof(AtomicBits) + sizeof(uint32_t));
  }

  RepeatableSums(void* memory, int64_t count, int64_t most_terms)
      : words_(static_cast<AtomicBits*>(memory)), peaks_(reinterpret_cast<uint32_t*>(words_ + count * kWords)) {
    for (int64_t room = 1; room < most_terms; room *= 2) --bits_;
  }

  void StartSecondRound() { second_round_ = true; }

  template <class Index>
  ORTOPS_DEVICE void Add(Index at, Real term) const {
    if (!second_round_) return AtomicMax(peaks_ + at, Magnitude(term));
    const uint32_t peak = Load(peaks_ + at);
    AtomicBits* word = words_ + int64_t{at} * kWords;
    if (peak >= kInfinity) {
      if (!std::isfinite(term)) AtomicOr(word, (term < 0 ? 0 : kSawPlus) | (term > 0 ? 0 : kSawMinus));
      return;
    }
    const Real scaled = std::ldexp(term, bits_ - Exponent(peak));
    const Real whole = std::rint(scaled);
    AddWhole(word, whole);
    if constexpr (kWords == 2) AddWhole(word + 1, std::rint(std::ldexp(scaled - whole, bits_)));
  }

  ORTOPS_DEVICE Real Total(int64_t at) const {
    const uint32_t peak = peaks_[at];
    const AtomicBits* word = words_ + at * kWords;
    if (peak >= kInfinity) {
      if (*word == (kSawPlus | kSawMinus)) return NAN;
      return *word == kSawPlus ? INFINITY : -INFINITY;
    }
    auto sum = static_cast<Real>(static_cast<int64_t>(word[0]));
    if constexpr (kWords == 2) sum += std::ldexp(static_cast<Real>(static_cast<int64_t>(word[1])), -bits_);
    return std::ldexp(sum, Exponent(peak) - bits_);
  }

 private:
  static constexpr bool kIsDouble = std::is_same_v<Real, double>;
  static constexpr int kWords = kIsDouble ? 2 : 1;  // a double needs a second word for what the first rounds off
  static constexpr int kSumBits = 62;
  static constexpr uint32_t kExponentShift = kIsDouble ? 20 : 23;
  static constexpr int kMaxExponent = std::numeric_limits<Real>::max_exponent;
  static constexpr uint32_t kInfinity = static_cast<uint32_t>(2 * kMaxExponent - 1) << kExponentShift;
  static constexpr AtomicBits kSawPlus = 1, kSawMinus = 2;  // NaN sets both

  // The top 32 bits of |term|, which are ordered like it.
  static ORTOPS_DEVICE uint32_t Magnitude(Real term) {
    if constexpr (kIsDouble) {
      return static_cast<uint32_t>(SameBits<uint64_t>(term) >> 32U) & 0x7FFFFFFFU;
    } else {
      return SameBits<uint32_t>(term) & 0x7FFFFFFFU;
    }
  }

  // Every term is below 2 to this power.
  static ORTOPS_DEVICE int Exponent(uint32_t peak) {
    return static_cast<int>(peak >> kExponentShift) + 2 - kMaxExponent;
  }

  static ORTOPS_DEVICE void AddWhole(AtomicBits* word, Real whole) {
    AtomicAdd(word, static_cast<AtomicBits>(static_cast<int64_t>(whole)));
  }

  AtomicBits* words_;
  uint32_t* peaks_;
  int bits_ = kSumBits;  // of one term; the rest is room for their number
  bool second_round_ = false;
};

}  // namespace ortops::cuda
