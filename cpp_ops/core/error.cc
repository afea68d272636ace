#include "cpp_ops/core/error.h"

#include <cstdio>

namespace ortops {

std::string ToText(double value) {
  char text[32];
  const int length = std::snprintf(text, sizeof(text), "%.9g", value);
  return length > 0 ? text : "?";
}

std::string ToText(const std::vector<int64_t>& values) {
  std::string text;
  for (const int64_t value : values) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

}  // namespace ortops
