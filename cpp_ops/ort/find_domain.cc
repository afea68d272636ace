// The C API does not list the domains of options, and CloneSessionOptions drops them. A trial session would tell, but
// it would start the options' profiler and log at their level. So the list is read from memory, at the place where it
// shows in options of our own.
#include "cpp_ops/ort/find_domain.h"

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace ortops::ort {
namespace {

constexpr size_t kMostOptionsBytes = 2048;
constexpr size_t kStringBytes = 32;  // a std::string holds a name as short as ours within itself
constexpr size_t kCopies = 1009;     // a length that nothing else in new options has

// How every standard library starts a std::vector.
struct List {
  const OrtCustomOpDomain* const* begin;
  const OrtCustomOpDomain* const* end;
};

struct Offsets {
  size_t list;  // in options
  size_t name;  // in a domain
};

List ListAt(const OrtSessionOptions* options, size_t offset) {
  List list{};
  std::memcpy(&list, reinterpret_cast<const char*>(options) + offset, sizeof(list));
  return list;
}

size_t FindName(const OrtCustomOpDomain* domain) {
  const std::string_view terminated(kDomain, std::strlen(kDomain) + 1);
  return std::string_view(reinterpret_cast<const char*>(domain), kStringBytes).find(terminated);
}

std::optional<Offsets> FindOffsets() {
  OrtCustomOpDomain* domain = nullptr;
  Check(Api().CreateCustomOpDomain(kDomain, &domain));
  const Owned<OrtCustomOpDomain> owned_domain(domain);
  OrtSessionOptions* options = nullptr;
  Check(Api().CreateSessionOptions(&options));
  const Owned<OrtSessionOptions> owned_options(options);
  for (size_t i = 0; i < kCopies; ++i) Check(Api().AddCustomOpDomain(options, domain));

  const size_t name = FindName(domain);
  for (size_t offset = 0; name != std::string_view::npos && offset < kMostOptionsBytes; offset += sizeof(void*)) {
    const List list = ListAt(options, offset);
    const uintptr_t bytes = reinterpret_cast<uintptr_t>(list.end) - reinterpret_cast<uintptr_t>(list.begin);
    if (bytes == kCopies * sizeof(void*) && *list.begin == domain) return Offsets{offset, name};
  }
  return std::nullopt;
}

}  // namespace

const OrtCustomOpDomain* FindDomain(const OrtSessionOptions* options) {
  static const std::optional<Offsets> offsets = FindOffsets();
  if (!offsets) return nullptr;
  const List list = ListAt(options, offsets->list);
  for (const auto* each = list.begin; each != list.end; ++each) {
    if (FindName(*each) == offsets->name) return *each;
  }
  return nullptr;
}

}  // namespace ortops::ort
