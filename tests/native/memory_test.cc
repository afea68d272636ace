// A forward operator needs at most one copy of its input, its axis tables and 1 MiB for each thread.
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <numeric>

#include "tests/native/check.h"

namespace {
thread_local size_t heap_bytes = 0;  // all that this thread has asked for

void* Counted(size_t bytes, size_t alignment) {
  heap_bytes += bytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), bytes) != 0) throw std::bad_alloc();
  return memory;
}
}  // namespace

void* operator new(size_t bytes) { return Counted(bytes, 1); }
void* operator new(size_t bytes, std::align_val_t alignment) { return Counted(bytes, static_cast<size_t>(alignment)); }
void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

namespace ortops::testing {
namespace {

constexpr size_t kMiB = size_t{1} << 20U;
constexpr size_t kTableBytesPerIndex = 32;
constexpr size_t kSmallestHostStack = kMiB / 2;  // macOS gives other threads than the first no more

struct Usage {
  size_t stack, heap, scratch;
};

// Runs `body` on a poisoned stack, and returns how much of it was touched.
size_t StackUse(std::function<void()> body) {
  constexpr size_t kSize = 4 * kMiB;
  const GuardedBuffer stack(kSize, Guard::kBefore);
  const uint8_t poison = stack.Data()[0];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack.Data(), kSize);
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, start, &body) != 0) throw std::runtime_error("no thread could be started");
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  const uint8_t* end = stack.Data() + kSize;
  return end - std::find_if<const uint8_t*>(stack.Data(), end, [&](uint8_t byte) { return byte != poison; });
}

Usage Measure(const Case& call, const cpu::Target& target) {
  Usage usage{};
  TestHost host;
  const auto measured = [&](const Job& job, Host& same_host) {
    usage.stack = StackUse([&] {
      target.run(job, same_host);
      usage.heap = heap_bytes;
    });
  };
  Run(call, measured, host);
  usage.scratch = host.ScratchBytes();
  return usage;
}

void CheckMemory(const Recipe& recipe) {
  const Case call = Build(recipe);
  const int64_t indices = std::accumulate(recipe.out.begin(), recipe.out.end(), int64_t{0});
  const size_t limit = call.inputs[0].bytes.size() + kTableBytesPerIndex * indices + kMiB;
  const bool forward = std::string(call.op->name).find("Grad") == std::string::npos;
  ForEachTarget(call, [&](const cpu::Target& target) {
    const Usage usage = Measure(call, target);
    const std::string text = "uses " + std::to_string(usage.stack) + " bytes of stack, " + std::to_string(usage.heap) +
                             " of heap and " + std::to_string(usage.scratch) + " of scratch";
    Check(usage.stack < kSmallestHostStack, text);
    Check(!forward || usage.stack + usage.heap + usage.scratch <= limit, text + ", above " + std::to_string(limit));
  });
}

ORTOPS_TEST(EveryOverload) {
  for (const Operator& op : Operators()) {
    for (uint64_t seed = 0; seed < Scaled(2 * op.overloads.size()); ++seed) CheckMemory(SeededRecipe(op, seed, 3000));
  }
}

// Memory that grows with the output shows beside a small image, and a widened copy beside a large 8-bit one.
ORTOPS_TEST(LargeTensors) {
  for (const Operator& op : Operators()) {
    const auto narrower = [](const Overload& a, const Overload& b) {
      return SizeOf(a.inputs[0]) < SizeOf(b.inputs[0]);
    };
    const Overload* narrowest = &*std::min_element(op.overloads.begin(), op.overloads.end(), narrower);
    for (uint64_t seed = 0; seed < Scaled(4); ++seed) {
      Choices choices(seed);
      Recipe recipe = DrawRecipe(op, seed < 2 ? op.overloads[0] : *narrowest, choices, 1);
      const auto square = [](size_t rank, int64_t side) {
        return rank == 2 ? Shape{side, side} : Shape{4, side / 4, side};
      };
      const bool large_image = seed % 2 == 1;
      recipe.channels = large_image ? 32 : 1;
      recipe.in = square(recipe.in.size(), large_image ? 160 : 16);
      recipe.out = square(recipe.out.size(), large_image ? 160 : 600);
      if (recipe.Is("DeformableAttention")) recipe.out = {large_image ? 2000 : 20000, 4};
      CheckMemory(recipe);
    }
  }
}

// ONNX Runtime's own kernels take little beside their output.
ORTOPS_TEST(PacksOfLargeImagesStayWithinTheirBudget) {
  for (const std::string name : {"GridSample", "RoiAlign"}) {
    for (const Pattern pattern : {Pattern::kSmooth, Pattern::kRandom}) {
      Recipe recipe = RecipeFor(name, {DataType::kFloat32}, 0);
      if (recipe.op->samples) recipe.attributes["mode"] = std::string("linear");
      if (recipe.op->samples) recipe.attributes["channels_last"] = int64_t{0};
      recipe.pattern = pattern;
      recipe.batch = 1;
      recipe.channels = 16;
      recipe.in = {600, 600};
      recipe.out = {300, 300};
      const Case call = Build(recipe);
      const size_t limit = 10'000'000 + sizeof(float) * recipe.channels * Product(recipe.out) * 3 / 10;
      ForEachTarget(call, [&](const cpu::Target& target) {
        const size_t scratch = Measure(call, target).scratch;
        Check(scratch <= limit, "uses " + std::to_string(scratch) + " bytes of scratch");
      });
    }
  }
}

// Neither the photo's floats nor its resized rows are ever held whole.
ORTOPS_TEST(PreparingAPhotoTakesAFewRows) {
  Case call{RecipeFor("Resize",
                      {DataType::kUint8, DataType::kFloat64, DataType::kFloat64, DataType::kInt64, DataType::kFloat32}),
            {},
            "a photo"};
  call.inputs = {Zeros(DataType::kUint8, {1, 3000, 4000, 3}), {}, {}, Int64Vector({1, 512, 683, 3})};
  for (const char* steps :
       {"Resize Cast:float32 Div", "Cast:float32 Div Resize", "Cast:float32 Greater Cast:float32 Resize"}) {
    for (const int64_t antialias : {0, 1}) {
      call.attributes = {{"mode", std::string("linear")},
                         {"antialias", antialias},
                         {"steps", std::string(steps)},
                         {"constants", std::vector<float>{255}},
                         {"output_axes", Shape{0, 3, 1, 2}}};
      ForEachTarget(call, [&](const cpu::Target& target) {
        const Usage usage = Measure(call, target);
        const size_t bytes = usage.stack + usage.heap + usage.scratch;
        Check(bytes < kMiB, "uses " + std::to_string(bytes) + " bytes");
      });
    }
  }
}

}  // namespace
}  // namespace ortops::testing
