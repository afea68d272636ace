// Fills in the inputs that a recipe asks for.
#include <algorithm>
#include <limits>

#include "tests/native/harness/points.h"
#include "tests/native/harness/recipe.h"
#include "tests/native/harness/units.h"

namespace ortops::testing {
namespace {

using Arrays = std::array<Array, kMaxInputs>;

class Builder {
 public:
  explicit Builder(const Recipe& recipe)
      : recipe_(recipe), choices_(recipe.seed), units_(recipe), rank_(static_cast<int>(recipe.in.size())) {}

  Arrays GridSample() { return {Image(recipe_.in), Grid(1)}; }
  Arrays GridSampleGrad() { return {Image(recipe_.out), Image(recipe_.in), Grid(2)}; }

  Arrays FieldWarp() {
    Array coefficients;
    if (choices_.OneIn(2)) {
      coefficients = Zeros(DataType::kFloat64, {rank_, 3});
      for (int64_t k = 0; k < rank_; ++k) {
        coefficients.Set(3 * k, choices_.Pick({1.0, -1.0, 0.37, 2.0}));
        coefficients.Set(3 * k + 1, choices_.Pick({1.0, 1.0, 0.0, -0.6}));
        coefficients.Set(3 * k + 2, choices_.Pick({0.0, 0.5, -1.3}));
      }
    }
    return {Image(recipe_.in), Grid(1, coefficients), coefficients};
  }

  Arrays MatrixWarp() {
    const int64_t rows = rank_ + choices_.Below(2);
    Array matrix = Zeros(Type(1), {choices_.OneIn(3) ? 1 : recipe_.batch, rows, rank_ + 1});
    for (int64_t n = 0; n < matrix.shape[0]; ++n) FillMatrix(matrix, n * rows * (rank_ + 1), rows);
    Spoil(matrix, recipe_.pattern, choices_);
    return {Image(recipe_.in), matrix, Int64Vector(recipe_.out)};
  }

  Arrays WindowSample() {
    Array centers = Zeros(Type(1), {recipe_.batch, recipe_.out[0], rank_});
    PointMaker points(recipe_.pattern, recipe_.in, {recipe_.batch, recipe_.out[0]}, choices_);
    for (int64_t p = 0; p < recipe_.batch * recipe_.out[0]; ++p) SetPoint(centers, p, points.Next(p), recipe_.in);
    Array offsets = Offsets();
    Spoil(choices_.OneIn(3) ? offsets : centers, recipe_.pattern, choices_);
    return {Image(recipe_.in), centers, offsets};
  }

  Arrays DeformableAttention() {
    const int64_t heads = choices_.Between(1, 3);
    const int64_t levels = choices_.Between(1, 4);
    const int64_t per_level = recipe_.out[1];
    const Shape points_shape = {recipe_.batch, recipe_.out[0], heads, levels, per_level};
    Array locations = Zeros(Type(2), {recipe_.batch, recipe_.out[0], heads, levels, per_level, rank_});
    Array level_sizes = Zeros(DataType::kInt64, {levels, rank_});
    Shape size = recipe_.in;
    int64_t pixels = 0;
    for (int64_t level = 0; level < levels; ++level) {
      const int64_t groups = recipe_.batch * recipe_.out[0] * heads;
      PointMaker points(recipe_.pattern, size, {groups, per_level}, choices_);
      for (int64_t p = 0; p < groups * per_level; ++p) {
        SetPoint(locations, (p / per_level * levels + level) * per_level + p % per_level, points.Next(p), size);
      }
      pixels += Product(size);
      for (int k = 0; k < rank_; ++k) {
        level_sizes.SetBits(level * rank_ + k, size[k]);
        size[k] = DivideUp<int64_t>(size[k], 2);
      }
    }
    Spoil(locations, recipe_.pattern, choices_);
    return {Noise({recipe_.batch, pixels, heads, recipe_.channels}, recipe_.non_finite_pixels), level_sizes, locations,
            Noise(points_shape, false)};
  }

  Arrays AffineGrid() {
    return {Noise({recipe_.batch, rank_, rank_ + 1}, false),
            Int64Vector(ImageShapeOf(recipe_.batch, recipe_.channels, recipe_.out, false))};
  }
  Arrays AffineGridGrad() { return {Noise(ImageShapeOf(recipe_.batch, rank_, recipe_.out, true), false)}; }

  Arrays ResizeNearest() { return {Image(recipe_.in), Target(1)}; }
  Arrays ResizeTrilinear() { return {Image(recipe_.in), Target(1), CoordinateScales(1)}; }
  Arrays ResizeTrilinearGrad() { return {Image(recipe_.out), Int64Vector(recipe_.in), Target(2), CoordinateScales(2)}; }

 private:
  DataType Type(size_t input) const { return recipe_.overload->inputs[input]; }
  static int64_t Length(const Shape& size, int k) { return size[size.size() - 1 - k]; }

  Array Noise(const Shape& shape, bool non_finite) {
    Array array = Zeros(Type(0), shape);
    const int64_t count = array.Count();
    const bool integer = array.type == DataType::kUint8 || IsLabelType(array.type);
    for (int64_t i = 0; i < count; ++i) {
      integer ? array.SetBits(i, choices_.Bits()) : array.Set(i, choices_.Uniform(-2, 2));
    }
    if (integer || !non_finite || count == 0) return array;
    using Limits = std::numeric_limits<double>;
    for (int64_t left = 1 + count / choices_.Pick({30, 300}); left > 0; --left) {
      const int64_t at = choices_.Below(count);
      array.Set(at, choices_.Pick({Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}));
    }
    // Masked lanes tend to read the first pixel.
    if (choices_.OneIn(2)) array.Set(0, Limits::quiet_NaN());
    return array;
  }

  Array Image(const Shape& spatial) {
    return Noise(ImageShapeOf(recipe_.batch, recipe_.channels, spatial, recipe_.Flag("channels_last")),
                 recipe_.non_finite_pixels);
  }

  void SetPoint(Array& array, int64_t point, const Vector& pixel, const Shape& size) const {
    for (int k = 0; k < rank_; ++k) array.Set(point * rank_ + k, units_.FromPixel(pixel[k], Length(size, k)));
  }

  // A grid or a field, such that the points come to lie in the pattern.
  Array Grid(size_t input, const Array& coefficients = {}) {
    const bool interleaved = !recipe_.Flag("planar_grid");
    const bool displacement = recipe_.Flag("displacement");
    const bool reversed = recipe_.Flag("reverse_components");
    Array grid = Zeros(Type(input), ImageShapeOf(recipe_.batch, rank_, recipe_.out, interleaved));
    const ImageView view(grid.shape, interleaved);
    for (int64_t n = 0; n < view.batch; ++n) {
      PointMaker points(recipe_.pattern, recipe_.in, recipe_.out, choices_);
      for (int64_t p = 0; p < view.pixels; ++p) {
        const Vector pixel = points.Next(p);
        for (int k = 0; k < rank_; ++k) {
          const double base = displacement ? units_.Base(view.Index(p, k), view.Length(k)) : 0;
          const double position = units_.FromPixel(pixel[k], Length(recipe_.in, k));
          const auto coefficient = [&](int column) { return coefficients.Get(3 * k + column); };
          grid.Set(view.At(n, reversed ? rank_ - 1 - k : k, p),
                   coefficients.given ? (position - coefficient(1) * base - coefficient(2)) / coefficient(0)
                                      : position - base);
        }
      }
    }
    Spoil(grid, recipe_.pattern, choices_);
    return grid;
  }

  void FillMatrix(Array& matrix, int64_t first, int64_t rows) {
    const PointMaker points(recipe_.pattern, recipe_.in, recipe_.out, choices_);
    const auto position = [&](int unit_axis, int k) {
      Vector index{};
      for (int j = 0; j < rank_; ++j) index[j] = units_.ToPixel(j == unit_axis ? 1 : 0, Length(recipe_.out, j));
      return units_.FromPixel(points.Straight(index)[k], Length(recipe_.in, k));
    };
    const double tilt = choices_.Pick({0.0, 0.1, 2.0});  // the last puts the horizon inside the output
    for (int k = 0; k < rows; ++k) {
      const int64_t row = first + int64_t{k} * (rank_ + 1);
      for (int j = 0; j < rank_; ++j) {
        const double extent = units_.InPixels() ? static_cast<double>(Length(recipe_.out, j)) : 1;
        matrix.Set(row + j, k < rank_ ? position(j, k) - position(-1, k) : choices_.Uniform(-tilt, tilt) / extent);
      }
      matrix.Set(row + rank_, k < rank_ ? position(-1, k) : 1);
    }
  }

  // A square window with x or y running fastest, or scattered offsets.
  Array Offsets() {
    Array offsets = Zeros(Type(2), {recipe_.out[1], rank_});
    int64_t side = 1;
    while (side * side < recipe_.out[1]) ++side;
    const int64_t radius = side / 2;
    const int64_t fastest = choices_.Below(2);
    const double step = choices_.Pick({1.0, 1.0, 1.0, 0.5, 2.0});
    const bool scattered = choices_.OneIn(4);
    for (int64_t i = 0; i < recipe_.out[1]; ++i) {
      for (int k = 0; k < rank_; ++k) {
        const int64_t place = (k == fastest ? i % side : i / side) - radius;
        const double pixels = scattered ? choices_.Uniform(-5, 5) : step * static_cast<double>(place);
        offsets.Set(i * rank_ + k, pixels / std::max(units_.PixelsPerUnit(Length(recipe_.in, k)), 0.5));
      }
    }
    return offsets;
  }

  double Ratio(int k, double extra) const {
    return (static_cast<double>(recipe_.out[k]) + extra) / static_cast<double>(recipe_.in[k]);
  }

  Array Target(size_t input) {
    if (Type(input) == DataType::kInt64) return Int64Vector(recipe_.out);
    Array scales = Zeros(Type(input), {kMaxRank});
    for (int k = 0; k < kMaxRank; ++k) {
      // Only a ratio that the type holds exactly is sure to give the length back.
      const bool exact = 64 * recipe_.out[k] % recipe_.in[k] == 0 && !choices_.OneIn(4);
      scales.Set(k, Ratio(k, exact ? 0 : choices_.Uniform(0.3, 0.7)));
    }
    return scales;
  }

  Array CoordinateScales(size_t target) {
    if (Type(target) != DataType::kInt64 || choices_.OneIn(2)) return {};
    Array scales = Zeros(DataType::kFloat64, {kMaxRank});
    for (int k = 0; k < kMaxRank; ++k) scales.Set(k, Ratio(k, 0.4) * choices_.Pick({0.0, 1.0, 1.0, 0.1, 9.0}));
    return scales;
  }

  const Recipe& recipe_;
  Choices choices_;
  UnitSystem units_;
  int rank_;
};

}  // namespace

Case Build(const Recipe& recipe) {
  static const std::map<std::string, Arrays (Builder::*)()> kBuilders = {
      {"GridSample", &Builder::GridSample},           {"GridSampleGrad", &Builder::GridSampleGrad},
      {"MatrixWarp", &Builder::MatrixWarp},           {"FieldWarp", &Builder::FieldWarp},
      {"WindowSample", &Builder::WindowSample},       {"DeformableAttention", &Builder::DeformableAttention},
      {"AffineGrid", &Builder::AffineGrid},           {"AffineGridGrad", &Builder::AffineGridGrad},
      {"ResizeTrilinear", &Builder::ResizeTrilinear}, {"ResizeTrilinearGrad", &Builder::ResizeTrilinearGrad},
      {"ResizeNearest", &Builder::ResizeNearest}};
  Builder builder(recipe);
  const std::string origin = "seed " + std::to_string(recipe.seed) + ", pattern " +
                             std::to_string(static_cast<int>(recipe.pattern)) +
                             (recipe.non_finite_pixels ? ", non-finite pixels" : "");
  return {recipe, (builder.*kBuilders.at(recipe.op->name))(), origin};
}

}  // namespace ortops::testing
