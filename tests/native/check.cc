#include "tests/native/check.h"

#ifndef _WIN32
#include <unistd.h>
#endif

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "tests/native/strategies.h"

namespace ortops::testing {
namespace {

constexpr int kFailuresShown = 12;  // for each test

int failures = 0;
char context[1024];

std::map<std::string, void (*)()>& Tests() {
  static std::map<std::string, void (*)()> tests;
  return tests;
}

// A guard page says nothing about the case that touched it.
#ifdef _WIN32
void NameCrash(int /*signal*/) {
  std::fprintf(stderr, "CRASHED in %s", context);
  std::_Exit(EXIT_FAILURE);
}

void NameCrashes() {
  for (const int signal : {SIGSEGV, SIGILL, SIGFPE, SIGABRT}) std::signal(signal, NameCrash);
}
#else
struct sigaction previous_handlers[NSIG];

// Returning lets the signal take its course.
void NameCrash(int signal) {
  sigaction(signal, &previous_handlers[signal], nullptr);
  const char label[] = "CRASHED in ";
  if (write(STDERR_FILENO, label, sizeof(label) - 1) > 0 && write(STDERR_FILENO, context, std::strlen(context)) < 0) {
    _exit(EXIT_FAILURE);
  }
}

void NameCrashes() {
  struct sigaction action{};
  action.sa_handler = NameCrash;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
    sigaction(signal, &action, &previous_handlers[signal]);
}
#endif

bool Passes(const std::string& name, void (*test)()) {
  failures = 0;
  SetContext(name);
  try {
    test();
  } catch (const std::exception& error) {
    Report(std::string("threw: ") + error.what());
  }
  std::printf("%s: %s\n", name.c_str(), failures == 0 ? "ok" : (std::to_string(failures) + " failures").c_str());
  return failures == 0;
}

const std::map<cpu::Strategy, std::string>& Strategies() {
  static const std::map<cpu::Strategy, std::string> kNames = {
      {cpu::Strategy::kScalar, "scalar"},          {cpu::Strategy::kChannelsLast, "channels-last"},
      {cpu::Strategy::kFixedPoint, "fixed point"}, {cpu::Strategy::kStencils, "stencils"},
      {cpu::Strategy::kSquares, "squares"},        {cpu::Strategy::kGathered, "gathered"},
      {cpu::Strategy::kPacked, "packed"},          {cpu::Strategy::kInterleaved, "interleaved"},
      {cpu::Strategy::kStepped, "stepped"},        {cpu::Strategy::kShuffled, "shuffled"},
      {cpu::Strategy::kRolling, "rolling"},        {cpu::Strategy::kPermuted, "permuted"}};
  return kNames;
}

// The planar samplers from kGathered on add in one order, except cubic squares, and so do RoiAlign's two.
bool SharesBits(const Job& job, cpu::Strategy strategy) {
  const auto* sampler = std::get_if<SampleJob>(&job);
  if (sampler == nullptr) return std::holds_alternative<RoiAlignJob>(job);
  return strategy == cpu::Strategy::kSquares ? sampler->sampling.mode != Mode::kCubic
                                             : strategy >= cpu::Strategy::kGathered;
}

}  // namespace

bool Register(const char* name, void (*test)()) noexcept { return Tests().emplace(name, test).second; }

void Report(const std::string& problem) {
  if (!problem.empty() && ++failures <= kFailuresShown) std::printf("FAILED in %s  %s\n", context, problem.c_str());
}

void Check(bool condition, const std::string& problem) {
  if (!condition) Report(problem);
}

void SetContext(const std::string& text) { std::snprintf(context, sizeof(context), "%s\n", text.c_str()); }

uint64_t Scaled(uint64_t count) {
  const char* effort = std::getenv("ORTOPS_TEST_EFFORT");
  return effort == nullptr ? count : std::max<uint64_t>(1, count * std::stoull(effort) / 100);
}

Results CheckKernel(const Case& call, const Expected& expected, const Kernel& kernel) {
  Results results = Run(call, kernel);
  Report(Compare(call, expected, results));
  Report(CompareBits(results, Run(call, kernel, {Guard::kBefore, 3, true})));
  return results;
}

void CheckEverywhere(const Case& call) {
  const Expected expected = Reference(call);
  ForEachTarget(call, [&](const cpu::Target& target) {
    std::vector<cpu::Strategy> strategies;
    std::vector<bool> same_bits;
    const Results results = CheckKernel(call, expected, [&](const Job& job, Host& host) {
      strategies = StrategiesFor(job, target);
      same_bits.clear();
      for (const auto strategy : strategies)
        same_bits.push_back(SharesBits(job, strategy) && SharesBits(job, strategies[0]));
      target.run(job, host);
    });
    for (size_t i = 1; i < strategies.size(); ++i) {
      const bool scalar = strategies[i] == cpu::Strategy::kScalar;  // the same code on every target
      if (scalar && &target != &cpu::SupportedTargets().front()) continue;
      SetContext(std::string(target.name) + ", forced " + NameOf(strategies[i]) + ", " + Describe(call));
      const Kernel forced = Forced(target, strategies[i]);
      if (same_bits[i]) {
        Report(CompareBits(results, Run(call, forced)));
      } else if (scalar) {
        Report(Compare(call, expected, Run(call, forced)));
      } else {
        CheckKernel(call, expected, forced);
      }
    }
  });
}

Kernel Forced(const cpu::Target& target, cpu::Strategy strategy) {
  return [&target, strategy](const Job& job, Host& host) { target.run_with(strategy, job, host); };
}

std::string NameOf(cpu::Strategy strategy) { return Strategies().at(strategy); }

Recipe RecipeFor(const std::string& name, std::initializer_list<DataType> types, uint64_t seed) {
  const Operator& op = FindOperator(name);
  for (const Overload& overload : op.overloads) {
    Choices choices(seed);
    if (std::equal(types.begin(), types.end(), overload.inputs.begin())) return DrawRecipe(op, overload, choices, 2000);
  }
  throw std::invalid_argument(name + " has no such overload");
}

}  // namespace ortops::testing

// Runs the tests that are named, or all.
int main(int count, char** arguments) {
  using namespace ortops::testing;
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  NameCrashes();
  for (const auto& target : ortops::cpu::SupportedTargets()) std::printf("target: %s\n", target.name);

  int ran = 0;
  bool passed = true;
  for (const auto& [name, test] : Tests()) {
    if (count > 1 && std::find(arguments + 1, arguments + count, name) == arguments + count) continue;
    passed = Passes(name, test) && passed;
    ++ran;
  }
  if (ran >= std::max(count - 1, 1)) return passed ? EXIT_SUCCESS : EXIT_FAILURE;
  std::printf("A test that was asked for does not exist.\n");
  return EXIT_FAILURE;
}
