// The strategies that tests can force a job through.
#pragma once

#include <type_traits>
#include <variant>
#include <vector>

#include "cpp_ops/cpu/targets.h"

namespace ortops::testing {

// The chosen one, and then the others that can run the job. It is empty for a kind of job that has none.
inline std::vector<cpu::Strategy> StrategiesFor(const Job& job, const cpu::Target& target) {
  std::vector<cpu::Strategy> strategies;
  const auto list = [&](const auto& kind) {
    if constexpr (cpu::kHasStrategies<std::decay_t<decltype(kind)>>) {
      strategies.push_back(cpu::ChooseStrategy(kind, target.lanes));
      for (int i = 0; i <= static_cast<int>(cpu::Strategy::kPermuted); ++i) {
        const auto strategy = static_cast<cpu::Strategy>(i);
        if (strategy != strategies[0] && cpu::CanRun(strategy, kind, target.lanes)) strategies.push_back(strategy);
      }
    }
  };
  std::visit(list, job);
  return strategies;
}

}  // namespace ortops::testing
