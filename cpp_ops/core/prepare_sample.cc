#include <algorithm>

#include "cpp_ops/core/image_shape.h"
#include "cpp_ops/core/prepare.h"

namespace ortops {
namespace {

ImageShape OutputShape(const ImageShape& in, const char* source_name, int64_t source_batch, Shape spatial) {
  return {CommonBatch("X", in.batch, source_name, source_batch), in.channels, std::move(spatial), in.channels_last};
}

// These two return the output's shape.
ImageShape CheckField(const char* name, const Tensor& field, const Tensor& image, const ImageShape& in, bool planar) {
  Require(field.shape.size() == image.shape.size(), name, " has shape ", field.shape, " of rank ", field.shape.size(),
          ", but must have the rank of X, ", image.shape.size());
  ImageShape shape = SplitShape(name, field.shape, !planar);
  Require(shape.channels == in.Rank(), name, " has shape ", field.shape, " with ", shape.channels,
          " coordinates per point, but its ", planar ? "second" : "last", " axis must be ", in.Rank());
  return OutputShape(in, name, shape.batch, std::move(shape.spatial));
}

ImageShape CheckWindows(const char* name, const Tensor& centers, const Tensor& offsets, const ImageShape& in) {
  Require(centers.shape.size() == 3 && centers.shape[2] == in.Rank(), name, " has shape ", centers.shape,
          ", but must be [N, P, ", in.Rank(), "]");
  Require(offsets.shape.size() == 2 && offsets.shape[1] == in.Rank(), "offsets has shape ", offsets.shape,
          ", but must be [K, ", in.Rank(), "]");
  return OutputShape(in, name, centers.shape[0], {centers.shape[1], offsets.shape[0]});
}

// Whether the output is empty, or all padding.
bool GivesZeros(const Attributes& attributes, const ImageShape& in, Buffer output) {
  if (output.data == nullptr) return true;
  RequirePixelsOrZeros("X", in.spatial, attributes.sampling.padding);
  return IsEmpty(in.Full());
}

Sampler MakeSampler(const Attributes& attributes, const Tensor& image, const ImageShape& in, const ImageShape& out,
                    SourceKind kind, const Tensor& coordinates) {
  Sampler sampler{MakeImagePair(image.type, in, out), in.Rank(), attributes.sampling, {}, image.data};
  Source& source = sampler.source;
  source.kind = kind;
  source.type = coordinates.type;
  source.data = coordinates.data;
  source.elements = 1;
  for (const int64_t length : coordinates.shape) source.elements *= length;
  source.batch_stride = coordinates.shape[0] == 1 ? 0 : source.elements / out.batch;
  source.point_stride = attributes.planar_grid ? 1 : sampler.rank;
  source.divisor_guard = attributes.divisor_guard;
  for (int k = 0; k < sampler.rank; ++k) {
    const int64_t slot = attributes.reverse_components ? sampler.rank - 1 - k : k;
    source.component_offset[k] = attributes.planar_grid ? slot * sampler.out.pixels : slot;
    source.to_pixel[k] = MakePixelMap(attributes.units, attributes.sampling.align_corners, sampler.in.size[k]);
    source.base[k] = MakeBaseMap(attributes.units, attributes.sampling.align_corners, sampler.out.size[k]);
  }
  return sampler;
}

// Folds a * field + b * base + c into the maps of one component.
void ApplyCoefficients(double a, double b, double c, PixelMap& to_pixel, BaseMap& base) {
  base = {b * base.step * to_pixel.scale, b * base.first * to_pixel.scale};
  to_pixel = {0, a * to_pixel.scale, (c + to_pixel.before) * to_pixel.scale + to_pixel.after};
}

}  // namespace

Job PrepareGridSample(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& image = inputs[0];
  const Tensor& grid = inputs[1];
  const ImageShape in = SplitShape("X", image.shape, attributes.channels_last);
  const ImageShape out = CheckField("grid", grid, image, in, attributes.planar_grid);
  const Buffer output = outputs.Make(0, image.type, out.Full());
  if (GivesZeros(attributes, in, output)) return Zero(output);
  return SampleJob{MakeSampler(attributes, image, in, out, SourceKind::kGrid, grid), output.data};
}

Job PrepareGridSampleGrad(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& output_grad = inputs[0];
  const Tensor& image = inputs[1];
  const Tensor& grid = inputs[2];
  const ImageShape in = SplitShape("X", image.shape, attributes.channels_last);
  const ImageShape out = CheckField("grid", grid, image, in, attributes.planar_grid);
  RequireSameBatch("X", in.batch, "grid", grid.shape[0]);
  RequireShape("the gradient dY", output_grad.shape, out.Full());
  const Buffer image_grad = outputs.Make(0, image.type, image.shape);
  const Buffer grid_grad = outputs.Make(1, grid.type, grid.shape);
  if (IsEmpty(output_grad.shape) || GivesZeros(attributes, in, image_grad.data != nullptr ? image_grad : grid_grad)) {
    return Zero(image_grad, grid_grad);
  }
  return SampleGradJob{MakeSampler(attributes, image, in, out, SourceKind::kGrid, grid), output_grad.data,
                       image_grad.data, grid_grad.data, attributes.deterministic};
}

Job PrepareFieldWarp(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& image = inputs[0];
  const Tensor& field = inputs[1];
  const Tensor& coefficients = inputs[2];
  const ImageShape in = SplitShape("X", image.shape, attributes.channels_last);
  const ImageShape out = CheckField("field", field, image, in, attributes.planar_grid);
  if (coefficients.given) RequireShape("coefficients", coefficients.shape, {in.Rank(), 3});
  const Buffer output = outputs.Make(0, image.type, out.Full());
  if (GivesZeros(attributes, in, output)) return Zero(output);

  const SourceKind kind = attributes.displacement ? SourceKind::kDisplacement : SourceKind::kGrid;
  SampleJob job{MakeSampler(attributes, image, in, out, kind, field), output.data};
  if (!coefficients.given && !attributes.displacement) return job;  // keeps GridSample's nearest ties
  for (int64_t k = 0; k < job.rank; ++k) {
    double row[3] = {1, 1, 0};
    if (coefficients.given) std::copy_n(static_cast<const double*>(coefficients.data) + 3 * k, 3, row);
    ApplyCoefficients(row[0], row[1], row[2], job.source.to_pixel[k], job.source.base[k]);
  }
  return job;
}

Job PrepareMatrixWarp(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& image = inputs[0];
  const Tensor& matrix = inputs[1];
  const ImageShape in = SplitShape("X", image.shape, attributes.channels_last);
  const int rank = in.Rank();
  const Shape& shape = matrix.shape;
  Require(shape.size() == 3 && (shape[1] == rank || shape[1] == rank + 1) && shape[2] == rank + 1, "matrix has shape ",
          shape, ", but must be [N, ", rank, ", ", rank + 1, "] or [N, ", rank + 1, ", ", rank + 1, "]");
  const ImageShape out = OutputShape(in, "matrix", shape[0], ReadSizes("size", inputs[2], rank));
  RequireNotNegative("size", out.spatial);
  const Buffer output = outputs.Make(0, image.type, out.Full());
  if (GivesZeros(attributes, in, output)) return Zero(output);
  const SourceKind kind = shape[1] == rank ? SourceKind::kAffine : SourceKind::kPerspective;
  return SampleJob{MakeSampler(attributes, image, in, out, kind, matrix), output.data};
}

Job PrepareWindowSample(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& image = inputs[0];
  const Tensor& centers = inputs[1];
  const Tensor& offsets = inputs[2];
  const ImageShape in = SplitShape("X", image.shape, attributes.channels_last);
  const ImageShape out = CheckWindows("centers", centers, offsets, in);
  const Buffer output = outputs.Make(0, image.type, out.Full());
  if (GivesZeros(attributes, in, output)) return Zero(output);
  SampleJob job{MakeSampler(attributes, image, in, out, SourceKind::kWindow, centers), output.data};
  job.source.offsets = offsets.data;
  return job;
}

Job PrepareLocalCorrelation(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& image = inputs[0];
  const Tensor& features = inputs[1];
  const Tensor& points = inputs[2];
  const Tensor& offsets = inputs[3];
  const ImageShape in = SplitShape("X", image.shape, !attributes.planar_image);
  const Shape& shape = points.shape;
  Require(offsets.given || (shape.size() == 4 && shape[3] == in.Rank()), "points has shape ", shape,
          ", but without offsets must be [N, P, K, ", in.Rank(), "]");
  const ImageShape out = offsets.given ? CheckWindows("points", points, offsets, in)
                                       : OutputShape(in, "points", shape[0], {shape[1], shape[2]});
  const ImageShape queries{shape[0], in.channels, {shape[1]}, !attributes.planar_features};
  RequireShape("features", features.shape, queries.Full());
  const Buffer output = outputs.Make(0, image.type, {out.batch, out.spatial[0], out.spatial[1]});
  if (GivesZeros(attributes, in, output)) return Zero(output);
  const SourceKind kind = offsets.given ? SourceKind::kWindow : SourceKind::kGrid;
  CorrelationJob job{MakeSampler(attributes, image, in, out, kind, points), features.data, MakeLayout(queries),
                     attributes.multiply_padding, output.data};
  if (queries.batch == 1) job.queries.batch_stride = 0;
  job.source.offsets = offsets.data;
  return job;
}

}  // namespace ortops
