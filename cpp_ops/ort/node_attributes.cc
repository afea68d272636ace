#include "cpp_ops/ort/node_attributes.h"

namespace ortops::ort {

std::optional<int64_t> NodeAttributes::Int(const char* name) const {
  int64_t value = 0;
  if (Succeeded(Api().KernelInfoGetAttribute_int64(info_, name, &value))) return value;
  return RequireAbsent(name, "an integer");
}

std::optional<float> NodeAttributes::Float(const char* name) const {
  float value = 0;
  if (Succeeded(Api().KernelInfoGetAttribute_float(info_, name, &value))) return value;
  return RequireAbsent(name, "a float");
}

std::optional<std::string> NodeAttributes::String(const char* name) const {
  size_t size = 0;  // with the terminator
  if (!Succeeded(Api().KernelInfoGetAttribute_string(info_, name, nullptr, &size))) {
    return RequireAbsent(name, "a string");
  }
  std::string value(size, '\0');
  Check(Api().KernelInfoGetAttribute_string(info_, name, value.data(), &size));
  value.resize(size - 1);
  return value;
}

template <class T, class Get>
std::optional<std::vector<T>> NodeAttributes::List(const char* name, Get get, const char* expected) const {
  size_t size = 0;
  if (!Succeeded(get(info_, name, nullptr, &size)) || size == 0) return RequireAbsent(name, expected);
  std::vector<T> values(size);
  Check(get(info_, name, values.data(), &size));
  return values;
}

std::optional<std::vector<int64_t>> NodeAttributes::Ints(const char* name) const {
  return List<int64_t>(name, Api().KernelInfoGetAttributeArray_int64, "a list of integers");
}

std::optional<std::vector<float>> NodeAttributes::Floats(const char* name) const {
  return List<float>(name, Api().KernelInfoGetAttributeArray_float, "a list of floats");
}

// ONNX Runtime fails alike for an absent attribute and for one of another type, so try the other types.
std::nullopt_t NodeAttributes::RequireAbsent(const char* name, const char* expected) const {
  int64_t integer = 0;
  float real = 0;
  size_t size = 0;
  const bool present = Succeeded(Api().KernelInfoGetAttribute_int64(info_, name, &integer)) ||
                       Succeeded(Api().KernelInfoGetAttribute_float(info_, name, &real)) ||
                       Succeeded(Api().KernelInfoGetAttribute_string(info_, name, nullptr, &size)) ||
                       Succeeded(Api().KernelInfoGetAttributeArray_int64(info_, name, nullptr, &size)) ||
                       Succeeded(Api().KernelInfoGetAttributeArray_float(info_, name, nullptr, &size));
  Require(!present, "the attribute ", name, " has the wrong type: it must be ", expected);
  return std::nullopt;
}

}  // namespace ortops::ort
