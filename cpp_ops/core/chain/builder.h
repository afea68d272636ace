// Turns steps into stages. A step joins the open stage if the engine can run it there, and otherwise starts the next.
#pragma once

#include "cpp_ops/core/chain/attributes.h"
#include "cpp_ops/core/chain/stage.h"
#include "cpp_ops/core/chain/target.h"

namespace ortops {

// Of a dense tensor whose axes lie in `order`. They are 0 if it is empty or too large to exist.
Shape StridesOf(const Shape& shape, const Shape& order);
Shape NaturalOrder(size_t rank);

class ChainBuilder {
 public:
  // `strides` are those of `shape` in the image.
  ChainBuilder(const ChainAttributes& attributes, const Tensor& image, Shape shape, const Shape& strides);

  const Shape& CurrentShape() const { return shape_; }
  DataType CurrentType() const { return type_; }

  void Elementwise(const Step& step);
  void Softmax();
  void Gather(Shape channels);
  // Where the output's innermost axis is another, changes the layout now if that is cheaper than after growing.
  void TurnBeforeGrowing(const ResizeTarget& target, const Shape& order);
  // `rounded` and `compared` say what later steps do to the results.
  void Resize(ResizeTarget target, bool rounded, bool compared);
  void Crop(size_t axis, int64_t start, int64_t length);
  void Pad(const Shape& before, const Shape& after, float value);

  // The last stage has no output yet. `order` lists the axes as they lie in it.
  Chain Finish(const Shape& order);

  // The tensors between the stages.
  const std::vector<std::pair<DataType, Shape>>& Intermediates() const { return intermediates_; }

 private:
  void Open(DataType type, const Shape& strides);
  void Close(const Shape& order, DataType type);
  void StartNext() { StartNext(NaturalOrder(shape_.size())); }
  void StartNext(const Shape& order);
  size_t ChannelAxis() const;
  void UseChannels();
  bool CanBeChannels(const StageAxis& axis, size_t place) const;
  bool CanPrecede(const ResizeTarget& target, Arithmetic arithmetic) const;
  bool HasNarrowRows(const ResizeTarget& target, size_t axis) const;
  bool StepsCanMoveBehind(const ResizeTarget& target) const;
  void ResizeAxes(const ResizeTarget& target, Arithmetic arithmetic, bool bits_show);
  void MergeAffineSteps();
  void Extrapolate(Border outside);

  const ChainAttributes& attributes_;
  Shape shape_;
  DataType type_;
  Stage stage_;
  std::optional<Border> outside_, padding_;  // of the open stage
  bool merges_steps_ = false;
  Chain chain_;
  std::vector<std::pair<DataType, Shape>> intermediates_;
};

}  // namespace ortops
