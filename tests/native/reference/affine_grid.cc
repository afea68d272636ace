#include "tests/native/harness/units.h"
#include "tests/native/reference/reference.h"

namespace ortops::testing {
namespace {

// The grid is linear in theta: calls visit(grid element, theta element, factor) for each term.
template <class Visitor>
void ForEachTerm(const Case& call, const ImageView& grid, const Visitor& visit) {
  const UnitSystem units(call);
  const int rank = grid.Rank();
  for (int64_t p = 0; p < grid.pixels; ++p) {
    for (int j = 0; j <= rank; ++j) {
      const double base = j < rank ? units.Base(grid.Index(p, j), grid.Length(j)) : 1;
      for (int64_t row = 0; row < grid.batch * rank; ++row) {
        visit(grid.At(row / rank, row % rank, p), row * (rank + 1) + j, base);
      }
    }
  }
}

void AddTerm(Range& sum, double base, const Array& array, int64_t index) {
  const double value = array.Get(index);
  sum.Add(base, Range::Of(value));
  sum.Widen(UnitTolerance(array.type) * std::fabs(value));
}

}  // namespace

Expected AffineGridReference(const Case& call) {
  const Array& theta = call.inputs[0];
  const std::vector<double> size = Values(call.inputs[1]);
  const Shape shape = ImageShapeOf(theta.shape[0], theta.shape[1], {size.begin() + 2, size.end()}, true);
  std::vector<Range> ranges(Product(shape));
  ForEachTerm(call, {shape, true},
              [&](int64_t to, int64_t from, double base) { AddTerm(ranges[to], base, theta, from); });
  return {{shape, std::move(ranges)}};
}

Expected AffineGridGradReference(const Case& call) {
  const Array& gradient = call.inputs[0];
  const ImageView grid(gradient.shape, true);
  const Shape shape = {grid.batch, grid.Rank(), grid.Rank() + 1};
  std::vector<Range> ranges(Product(shape));
  ForEachTerm(call, grid, [&](int64_t from, int64_t to, double base) { AddTerm(ranges[to], base, gradient, from); });
  return {{shape, std::move(ranges)}};
}

}  // namespace ortops::testing
