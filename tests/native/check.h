// What the test programs share: a list of tests, and the checks that every case goes through.
#pragma once

#include <cstdint>
#include <string>

#include "cpp_ops/cpu/targets.h"
#include "tests/native/harness/recipe.h"
#include "tests/native/harness/run.h"
#include "tests/native/reference/reference.h"

namespace ortops::testing {

bool Register(const char* name, void (*test)()) noexcept;

#define ORTOPS_TEST(name)                                   \
  void name();                                              \
  const bool k##name##Registered = Register(#name, (name)); \
  void name()

// Both record a failure and go on. An empty `problem` is none.
void Report(const std::string& problem);
void Check(bool condition, const std::string& problem);

// Names what is running, for failures and crashes.
void SetContext(const std::string& context);

// `count` at full effort. ORTOPS_TEST_EFFORT is a percentage: lower for emulators, higher for a long search.
uint64_t Scaled(uint64_t count);

// Calls body(target) for each instruction set that this machine runs.
template <class Body>
void ForEachTarget(const Case& call, const Body& body) {
  const std::string description = Describe(call);
  for (const cpu::Target& target : cpu::SupportedTargets()) {
    SetContext(std::string(target.name) + " " + description);
    body(target);
  }
}

// Wants the reference's result, and the same bits from another schedule. Returns that result.
Results CheckKernel(const Case& call, const Expected& expected, const Kernel& kernel);

// CheckKernel on each target. A job is also forced through every other strategy that can run it.
void CheckEverywhere(const Case& call);

Kernel Forced(const cpu::Target& target, cpu::Strategy strategy);
std::string NameOf(cpu::Strategy strategy);

// A recipe with these types for its first inputs; its attributes are drawn from `seed`.
Recipe RecipeFor(const std::string& name, std::initializer_list<DataType> types, uint64_t seed = 0);

}  // namespace ortops::testing
