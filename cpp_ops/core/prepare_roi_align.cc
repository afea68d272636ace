#include "cpp_ops/core/image_shape.h"
#include "cpp_ops/core/prepare.h"

namespace ortops {

Job PrepareRoiAlign(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& image = inputs[0];
  const Tensor& rois = inputs[1];
  RequireRank("X", image.shape, 4);
  const ImageShape in = SplitShape("X", image.shape, false);
  Require(rois.shape.size() == 2 && rois.shape[1] == 4, "rois has shape ", rois.shape, ", but must be [R, 4]");
  const int64_t regions = rois.shape[0];
  RequireShape("batch_indices", inputs[2].shape, {regions});
  const auto* indices = static_cast<const int64_t*>(inputs[2].data);
  const ImageShape out{regions, in.channels, {attributes.output_height, attributes.output_width}, false};
  const Buffer output = outputs.Make(0, image.type, out.Full());
  if (output.data == nullptr || IsEmpty(in.spatial)) return Zero(output);
  Require(in.batch > 0, "X has shape ", image.shape, ", but must have an image for the regions to lie in");
  return RoiAlignJob{image.type,        in.batch,   in.channels, regions, MakeLayout(in), MakeLayout(out),
                     attributes.region, image.data, rois.data,   indices, output.data};
}

}  // namespace ortops
