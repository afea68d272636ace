#include "tests/native/harness/case.h"

#include <optional>
#include <stdexcept>

namespace ortops::testing {
namespace {

class NodeReader final : public AttributeReader {
 public:
  explicit NodeReader(const Node& node) : node_(node) {}
  std::optional<int64_t> Int(const char* name) const override { return Find<int64_t>(name); }
  std::optional<float> Float(const char* name) const override { return Find<float>(name); }
  std::optional<std::string> String(const char* name) const override { return Find<std::string>(name); }
  std::optional<Shape> Ints(const char* name) const override { return Find<Shape>(name); }
  std::optional<std::vector<float>> Floats(const char* name) const override { return Find<std::vector<float>>(name); }

 private:
  template <class T>
  std::optional<T> Find(const char* name) const {
    const auto found = node_.attributes.find(name);
    if (found == node_.attributes.end()) return std::nullopt;
    Require(std::holds_alternative<T>(found->second), name, " has the wrong type");
    return std::get<T>(found->second);
  }

  const Node& node_;
};

template <class T>
std::string Spelled(const T& value) {
  return ortops::ToText(value);
}

std::string Spelled(const std::vector<float>& numbers) {
  std::string text;
  for (const float number : numbers) text += ortops::ToText(number) + ",";
  return text;
}

}  // namespace

bool Node::Flag(const std::string& name) const { return Integer(name) != 0; }

int64_t Node::Integer(const std::string& name) const { return NodeReader(*this).Int(name.c_str()).value_or(0); }

double Node::Number(const std::string& name) const { return NodeReader(*this).Float(name.c_str()).value_or(0); }

std::string Node::Text(const std::string& name) const { return NodeReader(*this).String(name.c_str()).value_or(""); }

Shape Node::Integers(const std::string& name) const { return NodeReader(*this).Ints(name.c_str()).value_or(Shape{}); }

std::vector<float> Node::Numbers(const std::string& name) const {
  return NodeReader(*this).Floats(name.c_str()).value_or(std::vector<float>{});
}

const Operator& FindOperator(const std::string& name) {
  for (const Operator& op : Operators()) {
    if (name == op.name) return op;
  }
  throw std::invalid_argument("no operator is named " + name);
}

std::string Describe(const Case& call) {
  std::string text = std::string(call.op->name) + " (" + call.origin + ")";
  for (size_t i = 0; i < call.op->inputs.size(); ++i) {
    const Array& input = call.inputs[i];
    if (!input.given) continue;
    text += std::string(" ") + call.op->inputs[i].name + "=" + ToText(input.type) + ToText(input.shape);
    if (!call.op->inputs[i].on_host) continue;
    for (int64_t k = 0; k < input.Count(); ++k) text += (k == 0 ? ":" : ",") + ortops::ToText(input.Get(k));
  }
  for (const auto& [name, value] : call.attributes) {
    text += " " + name + "=" + std::visit([](const auto& held) { return Spelled(held); }, value);
  }
  for (size_t i = 0; i < call.wanted.size(); ++i) {
    if (!call.wanted[i]) text += " without output " + std::to_string(i);
  }
  return text;
}

Attributes ReadAttributes(const Node& node) { return CheckAttributes(*node.op, *node.overload, NodeReader(node)); }

}  // namespace ortops::testing
