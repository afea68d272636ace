// Bad input is an exception inside the library; the adapter turns it into a status.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace ortops {

class InvalidArgument : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

// No iostreams here: they clash when a host links another copy of the standard library.
std::string ToText(double value);
std::string ToText(const std::vector<int64_t>& values);
inline std::string ToText(const std::string& text) { return text; }
inline std::string ToText(const char* text) { return text; }
template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, bool> = true>
std::string ToText(Integer value) {
  return std::to_string(value);
}

template <class... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw InvalidArgument((std::string() + ... + ToText(parts)));
}

template <class... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) Refuse(parts...);
}

}  // namespace ortops
