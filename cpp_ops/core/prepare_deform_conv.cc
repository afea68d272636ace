#include <algorithm>
#include <tuple>

#include "cpp_ops/core/image_shape.h"
#include "cpp_ops/core/prepare.h"

namespace ortops {
namespace {

// Returns the attributes, with the kernel's lengths filled in.
Convolving CheckFilters(const Shape& filters, int64_t channels, Convolving at) {
  RequireRank("W", filters, 4);
  Require(!IsEmpty(filters), "W has shape ", filters, ", but must not be empty");
  Require(channels % at.groups == 0 && filters[0] % at.groups == 0 && filters[1] == channels / at.groups,
          "W has shape ", filters, ", but must be [M, C / group, kH, kW], where group is ", at.groups,
          " and divides M and the ", channels, " channels of X");
  Require(channels % at.offset_groups == 0, "offset_group is ", at.offset_groups, ", but must divide the ", channels,
          " channels of X");
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t length = filters[2 + axis];
    Require(length <= INT32_MAX && (at.kernel[axis] == 0 || at.kernel[axis] == length), "W has shape ", filters,
            ", but its last two lengths must be under 2^31, and those of kernel_shape");
    at.kernel[axis] = length;
  }
  return at;
}

// As in ONNX Runtime, the division rounds towards 0, so a kernel that overhangs by less than a stride gives one output.
Shape OutputSize(const Shape& image, const Convolving& at) {
  Shape size(2);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t padded = image[2 + axis] + at.pads[axis] + at.pads[2 + axis];
    size[axis] = (padded - at.dilations[axis] * (at.kernel[axis] - 1) - 1) / at.strides[axis] + 1;
    Require(size[axis] >= 0, "X has shape ", image, ", but with its pads it must hold the dilated kernel");
  }
  return size;
}

}  // namespace

Job PrepareDeformConv(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const auto [image, weights, offsets, bias, mask] = std::tie(inputs[0], inputs[1], inputs[2], inputs[3], inputs[4]);
  RequireRank("X", image.shape, 4);
  const ImageShape in = SplitShape("X", image.shape, false);
  Require(in.spatial[0] <= INT32_MAX && in.spatial[1] <= INT32_MAX / std::max<int64_t>(in.spatial[0], 1),
          "X has shape ", image.shape, ", but a channel must have fewer than 2^31 pixels");
  const Convolving at = CheckFilters(weights.shape, in.channels, attributes.convolving);
  const ImageShape out{in.batch, weights.shape[0], OutputSize(image.shape, at), false};
  const int64_t moved = at.offset_groups * at.kernel[0] * at.kernel[1];
  RequireShape("offset", offsets.shape, {in.batch, 2 * moved, out.spatial[0], out.spatial[1]});
  if (bias.given) RequireShape("B", bias.shape, {out.channels});
  if (mask.given) RequireShape("mask", mask.shape, {in.batch, moved, out.spatial[0], out.spatial[1]});

  void* output = outputs.Make(0, image.type, out.Full()).data;
  if (output == nullptr) return Zero();
  const bool is_blank = IsEmpty(in.spatial);
  ImagePair pair = MakeImagePair(image.type, is_blank ? in.Resized({2, 2}) : in, out);
  // An image without pixels is all padding: one plane of zeros stands for every channel.
  static constexpr double kZeros[4] = {};
  if (is_blank) pair.in.batch_stride = pair.in.channel_stride = 0;
  const void* pixels = is_blank ? kZeros : image.data;
  return DeformConvJob{pair, at, out.channels, pixels, weights.data, offsets.data, bias.data, mask.data, output};
}

}  // namespace ortops
