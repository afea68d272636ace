// Where generated cases get their decisions: a seed, or a fuzzer's bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>

namespace ortops::testing {

// The standard distributions differ between libraries, so a seed would not name the same case everywhere.
class Choices {
 public:
  explicit Choices(uint64_t seed) : engine_(seed) {}
  // Each decision takes as few bytes as it needs, so that one mutation changes one decision. Then zeros follow.
  Choices(const uint8_t* bytes, size_t count) : Choices(0) {
    scripted_ = true;
    next_ = bytes;
    end_ = bytes + count;
  }

  uint64_t Bits(size_t bytes = 8) {
    if (!scripted_) return engine_() >> (64 - 8 * bytes);
    uint64_t bits = 0;
    for (size_t i = 0; i < bytes && next_ != end_; ++i) bits |= uint64_t{*next_++} << (8 * i);
    return bits;
  }
  int64_t Below(int64_t count) {
    const size_t bytes = scripted_ && count <= 65536 ? (count <= 256 ? 1 : 2) : 8;
    return static_cast<int64_t>(Bits(bytes) % static_cast<uint64_t>(count));
  }
  int64_t Between(int64_t low, int64_t high) { return low + Below(high - low + 1); }
  bool OneIn(int64_t count) { return Below(count) == count - 1; }
  double Uniform(double low, double high) { return low + (high - low) * static_cast<double>(Bits(6)) * 0x1p-48; }
  template <class T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[Below(static_cast<int64_t>(options.size()))];
  }

 private:
  std::mt19937_64 engine_;
  bool scripted_ = false;
  const uint8_t* next_ = nullptr;
  const uint8_t* end_ = nullptr;
};

}  // namespace ortops::testing
