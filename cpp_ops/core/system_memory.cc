#include "cpp_ops/core/system_memory.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace ortops {
namespace {

constexpr const char* kMachine = "the machine's memory";

#ifdef __linux__
constexpr const char* kGroup = "the cgroup's memory limit";

// Empty if it cannot be read.
std::string ReadFile(const std::string& path) {
  std::string text;
  if (std::FILE* file = std::fopen(path.c_str(), "re")) {
    char part[4096];
    for (size_t count = sizeof(part); count == sizeof(part);) {
      count = std::fread(part, 1, sizeof(part), file);
      text.append(part, count);
    }
    static_cast<void>(std::fclose(file));
  }
  return text;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(std::min(end + 1, text.size()))) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

// The number in the first line that starts with `key`.
std::optional<uint64_t> Number(std::string_view text, std::string_view key = "") {
  for (std::string_view line : Split(text, '\n')) {
    if (line.substr(0, key.size()) != key) continue;
    line.remove_prefix(std::min(line.find_first_not_of(" \t", key.size()), line.size()));
    uint64_t number = 0;
    if (std::from_chars(line.data(), line.data() + line.size(), number).ec == std::errc()) return number;
  }
  return std::nullopt;
}

uint64_t Minus(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

bool ListsMemory(std::string_view controllers) {
  const std::vector<std::string_view> names = Split(controllers, ',');
  return std::find(names.begin(), names.end(), "memory") != names.end();
}

// The folders of the process's memory cgroup and of those above it, as far as they are mounted.
std::vector<std::string> FindGroups(const std::string& root) {
  std::vector<std::string> folders;
  const std::string memberships = ReadFile(root + "/proc/self/cgroup");
  const std::string mounts = ReadFile(root + "/proc/self/mountinfo");
  for (const std::string_view membership : Split(memberships, '\n')) {
    const std::vector<std::string_view> parts = Split(membership, ':');  // a number, controllers and a path
    if (parts.size() < 3 || !(parts[1].empty() || ListsMemory(parts[1]))) continue;
    const std::string_view path = membership.substr(parts[0].size() + parts[1].size() + 2);
    for (const std::string_view mount : Split(mounts, '\n')) {
      if (mount.find(parts[1].empty() ? " - cgroup2 " : " - cgroup ") == std::string_view::npos) continue;
      const std::vector<std::string_view> fields = Split(mount, ' ');
      if (fields.size() < 5 || !(parts[1].empty() || ListsMemory(fields.back()))) continue;
      // A container mounts its own group, and may still see that group's whole path.
      const std::string_view top = fields[3] == "/" ? "" : fields[3];
      std::string_view below = path.substr(0, top.size()) == top ? path.substr(top.size()) : "";
      for (; below.size() > 1 && below.front() == '/'; below = below.substr(0, below.rfind('/'))) {
        folders.push_back(root + std::string(fields[4]) + std::string(below));
      }
      folders.push_back(root + std::string(fields[4]));
    }
  }
  return folders;
}

struct Amount {
  uint64_t total, free;
};

struct Group {
  uint64_t limit, used, swap_limit, swap_used;
};

// Caches do not count as used, since the kernel drops them first. A group without a limit below `most` gives nothing.
std::optional<Group> ReadGroup(const std::string& folder, uint64_t most) {
  const auto read = [&](const char* name) { return Number(ReadFile(folder + "/memory." + name)); };
  const std::optional<uint64_t> unified = read("max");
  const std::optional<uint64_t> limit = unified ? unified : read("limit_in_bytes");
  if (!limit || *limit >= most) return std::nullopt;
  const std::string stat = ReadFile(folder + "/memory.stat");
  const auto field = [&](const char* key, uint64_t fallback = 0) { return Number(stat, key).value_or(fallback); };
  if (unified) {
    const uint64_t cached = field("active_file ") + field("inactive_file ") + field("slab_reclaimable ");
    return Group{*limit, Minus(read("current").value_or(0), cached), read("swap.max").value_or(UINT64_MAX),
                 read("swap.current").value_or(0)};
  }
  // Version 1 counts swap together with memory, and tells the limit of parents that are not mounted.
  const uint64_t tightest = std::min(*limit, field("hierarchical_memory_limit ", UINT64_MAX));
  const uint64_t cached =
      field("total_active_file ") + field("total_inactive_file ") + read("kmem.usage_in_bytes").value_or(0);
  return Group{tightest, Minus(read("usage_in_bytes").value_or(0), cached),
               Minus(field("hierarchical_memsw_limit ", UINT64_MAX), tightest), field("total_swap ")};
}

void ReadLinuxMemory(const std::string& root, SystemMemory& memory) {
  const std::string figures = ReadFile(root + "/proc/meminfo") + ReadFile(root + "/proc/self/status");
  const auto bytes = [&](const char* key, uint64_t fallback) {
    const std::optional<uint64_t> kibibytes = Number(figures, key);
    return kibibytes ? *kibibytes * 1024 : fallback;
  };
  const uint64_t physical = bytes("MemTotal:", memory.total.bytes);
  const Amount swap{bytes("SwapTotal:", 0), bytes("SwapFree:", 0)};
  memory = {{physical + swap.total, kMachine},
            {bytes("MemAvailable:", physical) + swap.free, kMachine},
            bytes("VmRSS:", UINT64_MAX)};
  uint64_t most = UINT64_MAX;  // the process's own group may tell of a hidden limit; the figures of large ones are slow
  for (const std::string& folder : FindGroups(root)) {
    const std::optional<Group> group = ReadGroup(folder, std::exchange(most, physical));
    if (!group || group->limit >= physical) continue;
    const uint64_t free_swap = std::min(swap.free, Minus(group->swap_limit, group->swap_used));
    memory.total = Tighter(memory.total, {group->limit + std::min(swap.total, group->swap_limit), kGroup});
    memory.free = Tighter(memory.free, {Minus(group->limit, group->used) + free_swap, kGroup});
  }
}
#endif

}  // namespace

#ifdef _WIN32
// Windows refuses an allocation that it cannot back, so only Linux has to be asked what is free.
SystemMemory ReadSystemMemory(const std::string& /*root*/) {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof(status);
  if (GlobalMemoryStatusEx(&status) == 0) return {};
  return {{status.ullTotalPageFile, kMachine}, {}};
}

MemoryLimit AddressSpaceLimit() { return {}; }
#else
SystemMemory ReadSystemMemory([[maybe_unused]] const std::string& root) {
  SystemMemory memory;
  if (const long pages = sysconf(_SC_PHYS_PAGES); pages > 0) {
    memory.total = {static_cast<uint64_t>(pages) * sysconf(_SC_PAGESIZE), kMachine};
  }
#ifdef __linux__
  ReadLinuxMemory(root, memory);
#endif
  return memory;
}

MemoryLimit AddressSpaceLimit() {
  const auto read = [](auto resource, const char* source) {
    rlimit limit{};
    const bool is_set = getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    return is_set ? MemoryLimit{limit.rlim_cur, source} : MemoryLimit{};
  };
  return Tighter(read(RLIMIT_AS, "the process's address-space limit"), read(RLIMIT_DATA, "the process's data limit"));
}
#endif

uint64_t UntouchedBytes([[maybe_unused]] const void* data, uint64_t bytes) {
#ifdef __linux__
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uint64_t end = address + bytes;
  unsigned char resident[4096];
  for (uint64_t first = address / page * page; data != nullptr && first < end; first += sizeof(resident) * page) {
    const uint64_t pages = std::min<uint64_t>(sizeof(resident), (end - first + page - 1) / page);
    if (mincore(reinterpret_cast<void*>(first), pages * page, resident) != 0) break;  // NOLINT(*-no-int-to-ptr)
    bytes = Minus(bytes, page * std::count_if(resident, resident + pages, [](unsigned flags) { return flags & 1U; }));
  }
#endif
  return bytes;
}

}  // namespace ortops
