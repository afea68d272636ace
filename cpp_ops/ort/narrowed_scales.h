// Float16 converters narrow every float constant, and spare only the scales of the standard Resize. So the resizes
// also take float16 scales, and `optimize` notes the exact ones in the attribute `__scales`.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cpp_ops/core/operators.h"
#include "cpp_ops/ort/api.h"

namespace ortops::ort {

// The index of the input that holds float32 scales, if there is one.
std::optional<size_t> FindScales(const Operator& op, const Overload& overload);

class NarrowedScales {
 public:
  using Storage = std::array<float, 3>;

  NarrowedScales(std::optional<size_t> index, const OrtKernelInfo* info);

  // Makes the scales among `inputs` float32, and exact again. They may then point into `storage`.
  void Restore(Inputs& inputs, Storage& storage) const;

 private:
  std::optional<size_t> index_;
  std::vector<float> exact_;
};

}  // namespace ortops::ort
