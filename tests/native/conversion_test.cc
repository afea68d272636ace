// Every float16 and bfloat16 value, and every boundary between two, through the scalar and the vector conversions.
#include <cmath>

#include "tests/native/check.h"

namespace ortops::testing {
namespace {

constexpr int kValues = 0x10000;
constexpr int kSign = 0x8000;

struct Format {
  DataType type;
  int fraction_bits, bias;

  int Fractions() const { return static_cast<int>(1U << static_cast<unsigned>(fraction_bits)); }
  int Infinity() const { return (2 * bias + 1) * Fractions(); }

  // IEEE 754's definition, carried on past the largest finite value.
  double Magnitude(int bits) const {
    const int exponent = bits % kSign / Fractions();
    const int fraction = bits % Fractions() + (exponent > 0 ? Fractions() : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  }

  double Decode(int bits) const {
    const double special = bits % kSign == Infinity() ? kInfinity : std::nan("");
    return (bits >= kSign ? -1 : 1) * (bits % kSign < Infinity() ? Magnitude(bits) : special);
  }

  int Encode(float value) const { return type == DataType::kFloat16 ? ToFloat16(value).bits : ToBFloat16(value).bits; }
};

constexpr Format kFormats[] = {{DataType::kFloat16, 10, 15}, {DataType::kBFloat16, 7, 127}};

bool Same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

ORTOPS_TEST(ScalarWidening) {
  for (const Format& format : kFormats) {
    for (int bits = 0; bits < kValues; ++bits) {
      const auto stored = static_cast<uint16_t>(bits);
      const float value = format.type == DataType::kFloat16 ? Widen(Float16{stored}) : Widen(BFloat16{stored});
      if (Same(value, format.Decode(bits)) && std::signbit(value) == (bits >= kSign)) continue;
      Report(std::string(ToText(format.type)) + " bits " + std::to_string(bits) + " give " + ortops::ToText(value));
    }
  }
}

ORTOPS_TEST(ScalarRounding) {
  for (const Format& format : kFormats) {
    const auto check = [&](float magnitude, int bits) {
      if (format.Encode(magnitude) == bits && format.Encode(-magnitude) == bits + kSign) return;
      Report(ortops::ToText(magnitude) + " is not rounded to " + ToText(format.type) + " bits " + std::to_string(bits));
    };
    for (int bits = 0; bits < format.Infinity(); ++bits) {
      const auto middle = static_cast<float>((format.Magnitude(bits) + format.Magnitude(bits + 1)) / 2);
      check(static_cast<float>(format.Magnitude(bits)), bits);
      check(std::nextafter(middle, 0.0F), bits);
      check(middle, bits + bits % 2);
      check(std::nextafter(middle, HUGE_VALF), bits + 1);
    }
    check(std::numeric_limits<float>::max(), format.Infinity());
    check(HUGE_VALF, format.Infinity());
    for (const uint32_t nan : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU, 0xFF800001U, 0xFFFFFFFFU}) {
      Check(std::isnan(format.Decode(format.Encode(SameBits<float>(nan)))), "a NaN is lost");
    }
  }
}

// Image i has two pixels, with the bits i and i + gap. The result is their mean.
Case MeanCase(const std::string& name, const Format& format, bool channels_last, int gap) {
  const bool resize = name == "ResizeTrilinear";
  Case call{RecipeFor(name, {format.type, resize ? DataType::kInt64 : DataType::kFloat32}), {}, "means"};
  call.attributes = {{"channels_last", int64_t{channels_last}}};
  call.inputs[1] = resize ? Int64Vector({1, 1, 1}) : Zeros(DataType::kFloat32, {kValues / 32, 1, 1, 1, 3});
  call.inputs[0] = Zeros(format.type, ImageShapeOf(kValues / 32, 32, {1, 1, 2}, channels_last));
  const ImageView view(call.inputs[0].shape, channels_last);
  for (int bits = 0; bits < kValues; ++bits) {
    call.inputs[0].SetBits(view.At(bits / 32, bits % 32, 0), bits);
    call.inputs[0].SetBits(view.At(bits / 32, bits % 32, 1), bits + gap);
  }
  return call;
}

void CheckMeans(const Case& call, const Format& format, int gap) {
  ForEachTarget(call, [&](const cpu::Target& target) {
    const std::vector<double> means = Values(Run(call, target.run)[0]);
    for (int bits = 0; bits + gap < kValues; ++bits) {
      const double mean = (format.Decode(bits) + format.Decode(bits + gap)) / 2;
      const double expected = std::isfinite(mean) ? format.Decode(bits + bits % 2 * gap) : mean;
      // Taps of weight 0 may turn Inf into NaN.
      if (Same(means[bits], expected) || (std::isinf(expected) && std::isnan(means[bits]))) continue;
      Report("the mean of bits " + std::to_string(bits) + " and " + std::to_string(bits + gap) + " is " +
             ortops::ToText(means[bits]) + ", not " + ortops::ToText(expected));
    }
  });
}

ORTOPS_TEST(KernelsKeepEveryValueAndRoundHalfToEven) {
  for (const Format& format : kFormats) {
    for (const char* name : {"GridSample", "ResizeTrilinear"}) {
      for (const int gap : {0, 1}) {
        for (const bool channels_last : {false, true})
          CheckMeans(MeanCase(name, format, channels_last, gap), format, gap);
      }
    }
  }
}

}  // namespace
}  // namespace ortops::testing
