// A node's attributes, read through ONNX Runtime.
#pragma once

#include "cpp_ops/core/attributes.h"
#include "cpp_ops/ort/api.h"

namespace ortops::ort {

class NodeAttributes final : public AttributeReader {
 public:
  explicit NodeAttributes(const OrtKernelInfo* info) : info_(info) {}

  std::optional<int64_t> Int(const char* name) const override;
  std::optional<float> Float(const char* name) const override;
  std::optional<std::string> String(const char* name) const override;
  std::optional<std::vector<int64_t>> Ints(const char* name) const override;
  std::optional<std::vector<float>> Floats(const char* name) const override;

 private:
  template <class T, class Get>
  std::optional<std::vector<T>> List(const char* name, Get get, const char* expected) const;
  std::nullopt_t RequireAbsent(const char* name, const char* expected) const;

  const OrtKernelInfo* info_;
};

}  // namespace ortops::ort
