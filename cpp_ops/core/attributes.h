// The attributes of all operators, checked.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ortops {

enum class Mode : uint8_t { kLinear, kNearest, kCubic };
enum class Padding : uint8_t { kZeros, kBorder, kReflection };
enum class Units : uint8_t { kNormalized, kPixels, kFraction };
enum class Transformation : uint8_t {
  kHalfPixel,
  kAlignCorners,
  kPytorchHalfPixel,
  kAsymmetric,
  kHalfPixelSymmetric,
  kTfHalfPixel,  // these two are for Resize alone
  kCropAndResize
};
enum class Rounding : uint8_t { kPreferFloor, kPreferCeil, kFloor, kCeil };

struct Sampling {
  Mode mode = Mode::kLinear;
  Padding padding = Padding::kZeros;
  bool align_corners = false;
};

struct RegionSampling {
  bool half_pixel = true;
  int32_t ratio = 0;
  float scale = 1;
};

struct CubicResizing {
  float a = -0.75F;
  bool exclude_outside = false;
};

// Its arrays are ordered like a shape.
struct Convolving {
  std::array<int64_t, 2> kernel{}, strides{1, 1}, dilations{1, 1};  // a kernel length of 0 stands for any
  std::array<int64_t, 4> pads{};                                    // before both axes, then after them
  int64_t groups = 1, offset_groups = 1;
};

struct ChainAttributes;

// An operator reads those that it has; the others keep these values.
struct Attributes {
  Sampling sampling;
  Units units = Units::kNormalized;
  Transformation transformation = Transformation::kHalfPixel;
  Rounding rounding = Rounding::kPreferFloor;
  bool channels_last = false;
  bool planar_grid = false, planar_image = false, planar_features = false;
  bool multiply_padding = false;
  bool displacement = false;
  bool reverse_components = false;
  bool deterministic = false;
  float divisor_guard = 0;
  CubicResizing cubic;
  int64_t axis = 1;
  bool select_last_index = false;
  bool behind_softmax = false;
  bool keepdims = false;
  RegionSampling region;
  int64_t output_height = 1, output_width = 1;
  Convolving convolving;
  std::shared_ptr<ChainAttributes> chain;  // Resize's further ones
};

// A node's attributes. A getter returns nothing for an absent one, and refuses one of another type.
class AttributeReader {
 public:
  AttributeReader() = default;
  AttributeReader(const AttributeReader&) = delete;
  AttributeReader& operator=(const AttributeReader&) = delete;
  virtual ~AttributeReader() = default;

  virtual std::optional<int64_t> Int(const char* name) const = 0;
  virtual std::optional<float> Float(const char* name) const = 0;
  virtual std::optional<std::string> String(const char* name) const = 0;
  virtual std::optional<std::vector<int64_t>> Ints(const char* name) const = 0;
  virtual std::optional<std::vector<float>> Floats(const char* name) const = 0;
};

Attributes ReadGridSample(const AttributeReader& node);
Attributes ReadGridSampleGrad(const AttributeReader& node);
Attributes ReadMatrixWarp(const AttributeReader& node);
Attributes ReadFieldWarp(const AttributeReader& node);
Attributes ReadWindowSample(const AttributeReader& node);
Attributes ReadDeformableAttention(const AttributeReader& node);
Attributes ReadAffineGrid(const AttributeReader& node);
Attributes ReadResizeChain(const AttributeReader& node);
Attributes ReadResizeTrilinear(const AttributeReader& node);
Attributes ReadResizeNearest(const AttributeReader& node);
Attributes ReadResize2D(const AttributeReader& node);
Attributes ReadResizeArgMax(const AttributeReader& node);
Attributes ReadResizeSoftmaxSum(const AttributeReader& node);
Attributes ReadRoiAlign(const AttributeReader& node);
Attributes ReadDeformConv(const AttributeReader& node);
Attributes ReadLocalCorrelation(const AttributeReader& node);

}  // namespace ortops
