// The samplers' inputs, with their points in the recipe's pattern.
#include <algorithm>
#include <numeric>

#include "tests/native/harness/builder.h"
#include "tests/native/harness/points.h"
#include "tests/native/harness/units.h"

namespace ortops::testing {
namespace {

class SamplerBuilder : Builder {
 public:
  explicit SamplerBuilder(const Recipe& recipe)
      : Builder(recipe), units_(recipe), batch_(recipe.shared == Shared::kCoordinates ? 1 : recipe.batch) {}

  Arrays GridSample() { return {Image(recipe_.in), Grid(1)}; }
  Arrays GridSampleGrad() { return {Image(recipe_.out), Image(recipe_.in), Grid(2)}; }

  Arrays FieldWarp() {
    Array coefficients;
    if (choices_.OneIn(2)) {
      coefficients = Zeros(DataType::kFloat64, {rank_, 3});
      for (int k = 0; k < rank_; ++k) {
        const int64_t row = int64_t{3} * k;
        coefficients.Set(row, choices_.Pick({1.0, -1.0, 0.37, 2.0}));
        coefficients.Set(row + 1, choices_.Pick({1.0, 1.0, 0.0, -0.6}));
        coefficients.Set(row + 2, choices_.Pick({0.0, 0.5, -1.3}));
        if (Type(1) != DataType::kUint8) continue;
        // As for a colour table, the bytes span the axis.
        const auto position = [&](double pixel) { return units_.FromPixel(pixel, Length(recipe_.in, k)); };
        coefficients.Set(row, (position(static_cast<double>(Length(recipe_.in, k))) - position(-1)) / 255);
        coefficients.Set(row + 2, position(-1));
      }
    }
    return {Image(recipe_.in), Grid(1, coefficients), coefficients};
  }

  Arrays MatrixWarp() {
    const int64_t rows = rank_ + choices_.Below(2);
    Array matrix = Zeros(Type(1), {batch_, rows, rank_ + 1});
    for (int64_t n = 0; n < matrix.shape[0]; ++n) FillMatrix(matrix, n * rows * (rank_ + 1), rows);
    Spoil(matrix, recipe_.pattern, choices_);
    return {Image(recipe_.in), matrix, Int64Vector(recipe_.out)};
  }

  Arrays WindowSample() {
    Array centers = Points(1, {batch_, recipe_.out[0]});
    Array offsets = Offsets();
    Spoil(choices_.OneIn(3) ? offsets : centers, recipe_.pattern, choices_);
    return {Image(recipe_.in), centers, offsets};
  }

  Arrays LocalCorrelation() {
    Array offsets = choices_.OneIn(2) ? Offsets() : Array{};
    Array points =
        Points(2, offsets.given ? Shape{batch_, recipe_.out[0]} : Shape{batch_, recipe_.out[0], recipe_.out[1]});
    Spoil(offsets.given && choices_.OneIn(3) ? offsets : points, recipe_.pattern, choices_);
    const bool in_features = choices_.OneIn(3);
    return {Noise(ImageShapeOf(ImageBatch(), recipe_.channels, recipe_.in, !recipe_.Flag("planar_image")),
                  recipe_.non_finite_pixels && !in_features),
            Noise(ImageShapeOf(batch_, recipe_.channels, {recipe_.out[0]}, !recipe_.Flag("planar_features")),
                  recipe_.non_finite_pixels && in_features),
            points, offsets};
  }

  Arrays DeformableAttention() {
    const int64_t heads = choices_.Between(1, 3);
    const int64_t levels = choices_.Between(1, 4);
    const bool unequal = choices_.OneIn(2) && recipe_.out[1] > 0;
    Shape counts(levels, recipe_.out[1]);
    for (int64_t level = 0; unequal && level < levels; ++level) counts[level] = choices_.Between(1, counts[level] + 2);
    const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0});
    Shape shape = {batch_, recipe_.out[0], heads, unequal ? total : levels};
    if (!unequal) shape.push_back(recipe_.out[1]);
    const Array weights = Noise(shape, false);
    shape.push_back(rank_);
    Array locations = Zeros(Type(2), shape);
    Array level_sizes = Zeros(DataType::kInt64, {levels, rank_});
    Shape size = recipe_.in;
    int64_t pixels = 0;
    for (int64_t level = 0, first = 0; level < levels; first += counts[level++]) {
      const int64_t groups = batch_ * recipe_.out[0] * heads;
      const int64_t count = counts[level];
      PointMaker points(recipe_.pattern, size, {groups, count}, choices_);
      for (int64_t p = 0; p < groups * count; ++p) {
        SetPoint(locations, p / count * total + first + p % count, points.Next(p), size);
      }
      pixels += Product(size);
      for (int k = 0; k < rank_; ++k) {
        level_sizes.SetBits(level * rank_ + k, size[k]);
        size[k] = DivideUp<int64_t>(size[k], 2);
      }
    }
    Spoil(locations, recipe_.pattern, choices_);
    return {Noise({ImageBatch(), pixels, heads, recipe_.channels}, recipe_.non_finite_pixels), level_sizes, locations,
            weights, unequal ? Int64Vector(counts) : Array{}};
  }

 private:
  void SetPoint(Array& array, int64_t point, const Vector& pixel, const Shape& size) const {
    for (int k = 0; k < rank_; ++k) array.Set(point * rank_ + k, units_.FromPixel(pixel[k], Length(size, k)));
  }

  // `shape` lacks the last axis, which holds the components.
  Array Points(size_t input, Shape shape) {
    const int64_t count = Product(shape);
    PointMaker points(recipe_.pattern, recipe_.in, {Product({shape.begin(), shape.end() - 1}), shape.back()}, choices_);
    shape.push_back(rank_);
    Array array = Zeros(Type(input), shape);
    for (int64_t p = 0; p < count; ++p) SetPoint(array, p, points.Next(p), recipe_.in);
    return array;
  }

  // A grid or a field, such that the points come to lie in the pattern.
  Array Grid(size_t input, const Array& coefficients = {}) {
    const bool interleaved = !recipe_.Flag("planar_grid");
    const bool displacement = recipe_.Flag("displacement");
    const bool reversed = recipe_.Flag("reverse_components");
    Array grid = Zeros(Type(input), ImageShapeOf(batch_, rank_, recipe_.out, interleaved));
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

  UnitSystem units_;
  int64_t batch_;  // of the coordinates
};

}  // namespace

Arrays BuildSamplerInputs(const Recipe& recipe) {
  static const std::map<std::string, Arrays (SamplerBuilder::*)()> kBuilders = {
      {"GridSample", &SamplerBuilder::GridSample},
      {"GridSampleGrad", &SamplerBuilder::GridSampleGrad},
      {"MatrixWarp", &SamplerBuilder::MatrixWarp},
      {"FieldWarp", &SamplerBuilder::FieldWarp},
      {"WindowSample", &SamplerBuilder::WindowSample},
      {"DeformableAttention", &SamplerBuilder::DeformableAttention},
      {"LocalCorrelation", &SamplerBuilder::LocalCorrelation},
  };
  SamplerBuilder builder(recipe);
  return (builder.*kBuilders.at(recipe.op->name))();
}

}  // namespace ortops::testing
