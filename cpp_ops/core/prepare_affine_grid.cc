#include <algorithm>

#include "cpp_ops/core/image_shape.h"
#include "cpp_ops/core/prepare.h"

namespace ortops {
namespace {

AffineGridShape MakeShape(const Attributes& attributes, DataType type, const ImageShape& grid) {
  AffineGridShape shape{type, grid.Rank(), grid.batch, {1, 1, 1}, {}};
  std::copy(grid.spatial.rbegin(), grid.spatial.rend(), shape.size);
  for (int k = 0; k < kMaxRank; ++k) {
    shape.base[k] = MakeBaseMap(Units::kNormalized, attributes.sampling.align_corners, shape.size[k]);
  }
  return shape;
}

}  // namespace

Job PrepareAffineGrid(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& theta = inputs[0];
  const Shape& shape = theta.shape;
  Require(shape.size() == 3 && (shape[1] == 2 || shape[1] == 3) && shape[2] == shape[1] + 1, "theta has shape ", shape,
          ", but must be [N, 2, 3] or [N, 3, 4]");
  const int64_t rank = shape[1];
  const Shape size = ReadSizes("size", inputs[1], rank + 2);
  RequireSameBatch("theta", shape[0], "size", size[0]);
  const ImageShape grid{size[0], rank, {size.begin() + 2, size.end()}, true};
  RequireNotNegative("size", grid.spatial);
  void* output = outputs.Make(0, theta.type, grid.Full()).data;
  if (output == nullptr) return Zero();
  return AffineGridJob{MakeShape(attributes, theta.type, grid), theta.data, output};
}

Job PrepareAffineGridGrad(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& grid_grad = inputs[0];
  const ImageShape grid = SplitShape("the gradient dgrid", grid_grad.shape, true);
  Require(grid.channels == grid.Rank(), "the gradient dgrid has shape ", grid_grad.shape, " with ", grid.channels,
          " coordinates per point, but its last axis must be ", grid.Rank());
  const Buffer output = outputs.Make(0, grid_grad.type, {grid.batch, grid.channels, grid.channels + 1});
  if (output.data == nullptr || IsEmpty(grid_grad.shape)) return Zero(output);
  return AffineGridGradJob{MakeShape(attributes, grid_grad.type, grid), grid_grad.data, output.data};
}

}  // namespace ortops
