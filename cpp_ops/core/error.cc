#include "cpp_ops/core/error.h"

#include <cstdio>

namespace ortops {

std::string ToText(double value) {
  char text[32];
  const int length = std::snprintf(text, sizeof(text), "%.9g", value);
  return length > 0 ? text : "?";
}

}  // namespace ortops
