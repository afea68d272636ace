// One call of one operator, with everything that a node and its inputs would say.
#pragma once

#include <array>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "cpp_ops/core/operators.h"
#include "tests/native/harness/array.h"

namespace ortops::testing {

struct Node {
  const Operator* op = nullptr;
  const Overload* overload = nullptr;
  std::map<std::string, std::variant<int64_t, float, std::string, Shape, std::vector<float>>> attributes;
  std::array<bool, 2> wanted = {true, true};  // outputs

  bool Is(const std::string& name) const { return name == op->name; }
  bool IsResize() const { return std::string(op->name).rfind("Resize", 0) == 0; }
  bool Reduces() const { return Is("ResizeArgMax") || Is("ResizeSoftmaxSum"); }
  // An absent attribute reads as false, 0 or empty, so generated nodes spell all theirs out.
  bool Flag(const std::string& name) const;
  int64_t Integer(const std::string& name) const;
  double Number(const std::string& name) const;
  std::string Text(const std::string& name) const;
  Shape Integers(const std::string& name) const;
  std::vector<float> Numbers(const std::string& name) const;
};

struct Case : Node {
  std::array<Array, kMaxInputs> inputs;
  std::string origin;  // how to make it again
};

using Results = std::vector<Array>;  // one for each output

const Operator& FindOperator(const std::string& name);
std::string Describe(const Case& call);

// What a session does when it is created. Throws InvalidArgument.
Attributes ReadAttributes(const Node& node);

}  // namespace ortops::testing
