#include "tests/native/harness/points.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ortops::testing {
namespace {

Vector Lengths(const Shape& shape) {
  Vector lengths = {1, 1, 1};
  std::transform(shape.rbegin(), shape.rend(), lengths.begin(), [](int64_t n) { return static_cast<double>(n); });
  return lengths;
}

void Rotate(Vector& first, Vector& second, double angle) {
  for (int k = 0; k < kMaxRank; ++k) {
    const double rotated = std::cos(angle) * first[k] - std::sin(angle) * second[k];
    second[k] = std::sin(angle) * first[k] + std::cos(angle) * second[k];
    first[k] = rotated;
  }
}

}  // namespace

PointMaker::PointMaker(Pattern pattern, const Shape& in, const Shape& out, Choices& choices)
    : pattern_(pattern),
      choices_(choices),
      in_(Lengths(in)),
      out_(Lengths(out)),
      wobble_(choices.Pick({0.0, 0.4, 3.0})),
      run_length_(choices.Pick({3, 7, 9, 16})) {
  const double zoom = pattern == Pattern::kFar ? 7 : choices.Pick({0.3, 0.8, 1.0, 1.1, -1.0});
  const bool unit_steps = pattern == Pattern::kShifted || pattern == Pattern::kTies || choices.OneIn(4);
  for (int k = 0; k < kMaxRank; ++k) {
    matrix_[k][k] = unit_steps ? 1 : zoom * in_[k] / out_[k];
    shift_[k] = choices.Uniform(-1, 1) * std::min(in_[k] / 2, 3.0);
    if (pattern == Pattern::kTies) shift_[k] = std::round(2 * shift_[k]) / 2;
  }
  if (pattern != Pattern::kRotated) return;
  const double any = choices.Uniform(-3.2, 3.2);
  Rotate(matrix_[0], matrix_[1], choices.Pick({any, any, any / 20, std::acos(0.0)}));
  if (in.size() == 3) Rotate(matrix_[0], matrix_[2], any * choices.Pick({0.0, 0.1, 0.7}));
}

Vector PointMaker::Straight(const Vector& index) const {
  Vector pixel{};
  for (int k = 0; k < kMaxRank; ++k) {
    pixel[k] = (in_[k] - 1) / 2 + shift_[k];
    for (int j = 0; j < kMaxRank; ++j) pixel[k] += matrix_[k][j] * (index[j] - (out_[j] - 1) / 2);
  }
  return pixel;
}

Vector PointMaker::Next(int64_t point) {
  const auto width = static_cast<int64_t>(out_[0]);
  const auto height = static_cast<int64_t>(out_[1]);
  const int64_t row = point / width;
  const int64_t slice = row / height;
  const Vector index = {static_cast<double>(point % width), static_cast<double>(row % height),
                        static_cast<double>(slice)};
  Vector pixel = Straight(index);
  for (int k = 0; k < kMaxRank; ++k) {
    const double last = in_[k] - 1;
    switch (pattern_) {
      case Pattern::kSmooth:
      case Pattern::kWild:
        pixel[k] += wobble_ * std::sin(0.21 * index[0] + 0.13 * index[1] + 0.17 * index[2] + k);
        break;
      case Pattern::kRandom:
        pixel[k] = choices_.Uniform(-2.5, last + 2.5);
        break;
      case Pattern::kInside:
        pixel[k] = last > 2 ? choices_.Uniform(1, last - 1) : choices_.Uniform(0, last);
        break;
      case Pattern::kWindows:
        if (point % run_length_ == 0) run_start_[k] = choices_.Uniform(-4, last + 1);
        pixel[k] = run_start_[k] + (k == 0 ? static_cast<double>(point % run_length_) : 0);
        break;
      case Pattern::kTies:
        if (wobble_ > 0) pixel[k] = std::round(2 * choices_.Uniform(-3, last + 3)) / 2;
        break;
      case Pattern::kFar:
        pixel[k] = choices_.Uniform(-4, 5) * in_[k];
        break;
      default:
        break;
    }
  }
  return pixel;
}

void Spoil(Array& coordinates, Pattern pattern, Choices& choices) {
  if (pattern != Pattern::kWild && pattern != Pattern::kRawBits) return;
  using Limits = std::numeric_limits<double>;
  const int64_t rarity = choices.Pick({1, 5, 40});
  for (int64_t i = 0; i < coordinates.Count(); ++i) {
    if (!choices.OneIn(rarity)) continue;
    if (pattern == Pattern::kRawBits) {
      coordinates.SetBits(i, choices.Bits());
    } else {
      const double magnitude = choices.Pick({Limits::quiet_NaN(), Limits::infinity(), Limits::max(), 3e38, 1e30, 0x1p63,
                                             0x1p32, 0x1p31, 1e8, 1e7, 65504.0, 1e-42, 0.0, 1.0});
      coordinates.Set(i, choices.OneIn(2) ? magnitude : -magnitude);
    }
  }
}

}  // namespace ortops::testing
