// The limits of a made-up Linux, whose /proc and /sys are a temporary folder.
#include "cpp_ops/core/memory_guard.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/native/check.h"

namespace ortops::testing {
namespace {

#ifdef __linux__
constexpr uint64_t kMiB = uint64_t{1} << 20U;

std::string Bytes(uint64_t mebibytes) { return std::to_string(mebibytes * kMiB) + "\n"; }

class Machine {
 public:
  explicit Machine(uint64_t free = 800, uint64_t swap = 0) {
    const auto line = [](const char* key, uint64_t size) { return key + std::to_string(size * 1024) + " kB\n"; };
    Write("proc/meminfo", line("MemTotal:  ", 1000) + line("MemFree: ", 1) + line("MemAvailable:   ", free) +
                              line("SwapTotal: ", swap) + line("SwapFree: ", swap / 2));
  }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() {
    std::error_code ignored;
    std::filesystem::remove_all(root, ignored);
  }

  void Write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }

  void Expect(uint64_t total, uint64_t free, const std::string& source) const {
    const SystemMemory memory = ReadSystemMemory(root);
    Check(memory.total.bytes == total * kMiB, "the total is " + std::to_string(memory.total.bytes / kMiB) + " MiB");
    Check(memory.free.bytes == free * kMiB, std::to_string(memory.free.bytes / kMiB) + " MiB are free");
    Check(std::strstr(memory.total.source, source.c_str()) != nullptr, std::string("names ") + memory.total.source);
  }

  const std::filesystem::path root = std::filesystem::temp_directory_path() / ("ortops-" + std::to_string(getpid()));
};

ORTOPS_TEST(TheMachineAlone) {
  Machine().Expect(1000, 800, "machine");
  Machine(800, 100).Expect(1100, 850, "machine");
  const SystemMemory without_files = ReadSystemMemory("/nowhere");
  Check(without_files.total.bytes > 0 && without_files.total.bytes < UINT64_MAX, "no limit without /proc");
}

ORTOPS_TEST(CgroupsOfVersion2) {
  const Machine machine(800, 100);
  machine.Write("proc/self/cgroup", "0::/pod/a:b\n");
  machine.Write("proc/self/mountinfo",
                "1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 / /cg rw shared:4 - cgroup2 none rw\n");
  machine.Write("cg/pod/a:b/memory.max", "max\n");
  machine.Expect(1100, 850, "machine");
  machine.Write("cg/pod/memory.max", Bytes(400));
  machine.Write("cg/pod/memory.current", Bytes(390));
  machine.Write("cg/pod/memory.stat", "file 1\ninactive_file " + Bytes(30) + "active_file " + Bytes(20));
  machine.Expect(500, 110, "cgroup");
  machine.Write("cg/pod/memory.swap.max", "0\n");
  machine.Expect(400, 60, "cgroup");
  machine.Write("cg/pod/a:b/memory.max", Bytes(200));
  machine.Write("cg/pod/a:b/memory.swap.max", Bytes(10));
  machine.Expect(210, 60, "cgroup");
}

ORTOPS_TEST(CgroupsOfVersion1InAContainer) {
  const Machine machine(800, 100);
  machine.Write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/1/job\n0::/\n");
  machine.Write("proc/self/mountinfo",
                "2 1 0:8 / /cpu rw - cgroup cgroup rw,cpu\n3 1 0:9 /docker/1 /cg rw - cgroup cgroup rw,memory\n");
  machine.Write("cpu/memory.limit_in_bytes", Bytes(1));
  for (const char* group : {"cg", "cg/job"})
    machine.Write(group + std::string("/memory.limit_in_bytes"), "9223372036854771712\n");
  machine.Expect(1100, 850, "machine");
  machine.Write("cg/job/memory.usage_in_bytes", Bytes(250));
  machine.Write("cg/job/memory.stat", "hierarchical_memory_limit " + Bytes(300) + "hierarchical_memsw_limit " +
                                          Bytes(320) + "inactive_file 1\ntotal_inactive_file " + Bytes(40));
  machine.Expect(320, 110, "cgroup");
  machine.Write("cg/memory.limit_in_bytes", Bytes(20));
  machine.Expect(120, 70, "cgroup");
}

template <class Body>
std::string Refusal(const Body& body) {
  try {
    body();
  } catch (const OutOfMemory& error) {
    return error.what();
  }
  return "";
}

ORTOPS_TEST(OnlyWhatIsStillToBeTouchedNeedsFreeMemory) {
  const Machine machine(16);
  MemoryGuard guard(machine.root);
  const std::string too_large = Refusal([&] { guard.RequireCapacity("it", 1000 * kMiB + 1); });
  Check(too_large.find("above the limit of 1048576000 set by the machine's memory") != std::string::npos, too_large);
  Report(Refusal([&] { guard.RequireCapacity("it", 1000 * kMiB); }));

  machine.Write("proc/self/status", "Name:\tserver\nVmRSS:\t  102400 kB\n");
  Check(!Refusal([&] { MemoryGuard(machine.root).RequireCapacity("it", 117 * kMiB); }).empty(), "it cannot be reused");
  Report(Refusal([&] { MemoryGuard(machine.root).RequireCapacity("it", 116 * kMiB); }));

  constexpr uint64_t kSize = 40 * kMiB;
  auto* data = static_cast<char*>(mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const auto claim = [&](uint64_t first, uint64_t count) {
    return Refusal([&] { MemoryGuard::Claim(guard, "it", data + first * kMiB, count * kMiB); });
  };
  Report(claim(0, 15));
  Check(claim(0, 16).find("limit of 15728640 set by what is left of the machine's") != std::string::npos, claim(0, 16));
  {
    const MemoryGuard::Claim other_run(guard, "it", data, 10 * kMiB);
    Check(!claim(20, 10).empty(), "two runs are promised the same memory");
    std::memset(data, 1, 10 * kMiB);
    Report(claim(20, 10));
  }
  std::memset(data, 1, 30 * kMiB);
  Report(claim(0, 40));
  munmap(data, kSize);
}
#endif

class HostWithoutMemory final : public Host {
 public:
  void* Scratch(size_t /*bytes*/) override {
    asked = true;
    throw OutOfMemory("no scratch space");
  }
  void ParallelFor(size_t count, void (*task)(void*, size_t), void* state) override {
    for (size_t i = 0; i < count; ++i) task(state, i);
  }
  void* Stream() override { return nullptr; }

  bool asked = false;
};

ORTOPS_TEST(KernelsDoWithoutPacksThatDoNotFit) {
  for (const char* name : {"GridSample", "GridSampleGrad", "RoiAlign"}) {
    Recipe recipe = RecipeFor(name, {DataType::kFloat32});
    if (recipe.op->samples)
      recipe.attributes = {{"mode", std::string("linear")}, {"padding_mode", std::string("zeros")}};
    recipe.wanted = {true, true};
    recipe.batch = 1;
    recipe.channels = 16;
    recipe.in = recipe.out = {16, 16};
    const Case call = Build(recipe);
    ForEachTarget(call, [&](const cpu::Target& target) {
      HostWithoutMemory host;
      Report(Compare(call, Reference(call), Run(call, [&](const Job& job, Host&) { target.run(job, host); })));
      Check(host.asked, "the case is not packed");
    });
  }
}

}  // namespace
}  // namespace ortops::testing
