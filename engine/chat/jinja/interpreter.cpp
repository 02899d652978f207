#include "engine/chat/jinja/interpreter.h"

#include <map>
#include <span>
#include <utility>

#include "engine/chat/jinja/builtins.h"
#include "engine/chat/jinja/operators.h"
#include "engine/chat/jinja/printing.h"

namespace lacuna::jinja {
namespace {

enum class Flow { onward, next_item, out_of_loop };

struct Scope {
  Value::Names variables;
  const Scope* outer;
};

Value loop_variable(const Value::List& items, size_t index) {
  Value::Names members{{"index0", Value::of(index)},
                       {"index", Value::of(index + 1)},
                       {"first", index == 0},
                       {"last", index + 1 == items.size()},
                       {"length", Value::of(items.size())},
                       {"revindex", Value::of(items.size() - index)},
                       {"revindex0", Value::of(items.size() - index - 1)}};
  if (index > 0) members.emplace_back("previtem", items[index - 1]);
  if (index + 1 < items.size()) members.emplace_back("nextitem", items[index + 1]);
  return Value::mapping_of(members);
}

class Interpreter {
 public:
  Interpreter(Value::Names variables, uint64_t max_steps)
      : globals_{std::move(variables), nullptr}, max_steps_(max_steps) {}

  MarkedText run(const Node& body) {
    try {
      return capture(body, globals_);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::invalid_argument) throw;
      fail(error.kind(), "line ", line_, ": ", error.what());
    }
  }

 private:
  static constexpr size_t kStepBytes = 64;
  static constexpr size_t kMaxDepth = 2 * kMaxNesting;

  /// Counts one step, and one level of the native stack while it lives.
  class Visit {
   public:
    Visit(Interpreter& interpreter, const Node& node) : depth_(interpreter.depth_) {
      interpreter.line_ = node.line;
      interpreter.charge(0);
      if (++depth_ > kMaxDepth) reject("macros recurse deeper than the limit");
    }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() { --depth_; }

   private:
    size_t& depth_;
  };

  void charge(size_t bytes) {
    steps_ += 1 + bytes / kStepBytes;
    if (steps_ > max_steps_) reject("it takes more than the limit of ", max_steps_, " steps");
  }

  /// For a new value, or one that is about to be searched.
  Value charged(Value value) {
    charge(value.weight());
    return value;
  }

  MarkedText capture(const Node& body, Scope& scope) {
    MarkedText outer = std::exchange(output_, {});
    execute(body, scope);
    return std::exchange(output_, std::move(outer));
  }

  Flow execute(const Node& node, Scope& scope) {
    const Visit visit(*this, node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case NodeKind::print:
        output_.append(to_text(charged(evaluate(parts[0], scope))));
        check_size(output_.size());
        return Flow::onward;
      case NodeKind::branch:
        return execute(parts[evaluate(parts[0], scope).is_true() ? 1 : 2], scope);
      case NodeKind::loop:
        return loop(node, scope);
      case NodeKind::assignment:
        bind(parts[0], evaluate(parts[1], scope), scope);
        return Flow::onward;
      case NodeKind::macro:
        macros_[node.text] = &node;
        assign(scope.variables, node.text, Value::Function{node.text});
        return Flow::onward;
      case NodeKind::jump:
        return node.text == "break" ? Flow::out_of_loop : Flow::next_item;
      default:
        for (const Node& statement : parts) {
          if (const Flow flow = execute(statement, scope); flow != Flow::onward) return flow;
        }
        return Flow::onward;
    }
  }

  Flow loop(const Node& node, Scope& scope) {
    const std::vector<Node>& parts = node.children;
    Value::List items;
    for (Value& item : evaluate(parts[1], scope).items()) {
      Scope inner{{}, &scope};
      bind(parts[0], item, inner);
      if (evaluate(parts[2], inner).is_true()) items.push_back(std::move(item));
    }
    for (size_t index = 0; index < items.size(); ++index) {
      charge(8 * kStepBytes);
      Scope inner{{{"loop", loop_variable(items, index)}}, &scope};
      bind(parts[0], items[index], inner);
      if (execute(parts[3], inner) == Flow::out_of_loop) break;
    }
    return items.empty() ? execute(parts[4], scope) : Flow::onward;
  }

  void bind(const Node& target, Value value, Scope& scope) {
    if (target.kind == NodeKind::variable) {
      assign(scope.variables, target.text, std::move(value));
    } else if (target.kind == NodeKind::item) {
      const Value holder = evaluate(target.children[0], scope);
      if (!holder.is<Value::Namespace>()) reject("only a namespace's attributes can be set");
      assign(namespaces_[holder.get<Value::Namespace>()->index],
             target.children[1].value.text().text(), std::move(value));
    } else {
      Value::List items = value.items();
      if (items.size() != target.children.size()) {
        reject("expected ", target.children.size(), " values to unpack, found ", items.size());
      }
      for (size_t i = 0; i < items.size(); ++i) bind(target.children[i], items[i], scope);
    }
  }

  static Value look_up(const std::string& name, const Scope& innermost) {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const Value* value = find(scope->variables, name)) return *value;
    }
    return is_global_function(name) ? Value(Value::Function{name}) : Value();
  }

  Arguments read_arguments(std::span<const Node> nodes, Scope& scope) {
    Arguments arguments;
    for (const Node& node : nodes) {
      if (node.kind == NodeKind::named) {
        assign(arguments.named, node.text, evaluate(node.children[0], scope));
      } else {
        arguments.positional.push_back(evaluate(node, scope));
      }
    }
    return arguments;
  }

  Value call(const Node& node, Scope& scope) {
    const Value callee = look_up(node.text, scope);
    if (!callee.is<Value::Function>()) refuse("function", node.text);
    const std::string& name = callee.get<Value::Function>()->name;
    Arguments arguments = read_arguments(node.children, scope);
    if (const auto macro = macros_.find(name); macro != macros_.end()) {
      const std::vector<Node>& parts = macro->second->children;
      Scope inner{{}, &globals_};
      for (size_t i = 0; i + 1 < parts.size(); ++i) {
        const Value given = arguments.get(i, parts[i].text);
        assign(inner.variables, parts[i].text,
               given.is<Value::Undefined>() ? evaluate(parts[i].children[0], inner) : given);
      }
      return capture(parts.back(), inner);
    }
    if (name != "namespace") return call_function(name, arguments);
    if (!arguments.positional.empty()) refuse("argument", "a namespace's mapping");
    charge(16 * kStepBytes);
    namespaces_.push_back(std::move(arguments.named));
    return Value::Namespace{namespaces_.size() - 1};
  }

  Value apply(const Node& node, Scope& scope) {
    const Value subject = evaluate(node.children[0], scope);
    const Arguments arguments = read_arguments(std::span(node.children).subspan(1), scope);
    // Templates ask for the length of the conversation in every turn.
    if (node.text != "length" || !subject.is<Value::List>()) charge(subject.weight());
    for (const Value& argument : arguments.positional) charge(argument.weight());
    if (node.kind == NodeKind::test) return apply_test(node.text, subject, arguments);
    return charged(node.kind == NodeKind::filter ? apply_filter(node.text, subject, arguments)
                                                 : call_method(node.text, subject, arguments));
  }

  Value item(const Value& container, const Value& key) {
    if (const auto* holder = container.get<Value::Namespace>()) {
      const Value* member = find(namespaces_[holder->index], key.text().text());
      return member == nullptr ? Value() : *member;
    }
    if (container.is<MarkedText>() && key.is_integer()) charge(container.weight() * kStepBytes);
    return item_of(container, key);
  }

  /// A node whose children are all evaluated, from left to right.
  Value combine(const Node& node, Scope& scope) {
    Value::List values;
    for (const Node& child : node.children) values.push_back(evaluate(child, scope));
    switch (node.kind) {
      case NodeKind::item:
        return item(values[0], values[1]);
      case NodeKind::slice:
        charge(values[0].weight() * (values[0].is<MarkedText>() ? kStepBytes : 1));
        return slice_of(values[0], values[1], values[2], values[3]);
      case NodeKind::operation:
        return charged(apply_operator(node.text, charged(values[0]), charged(values[1])));
      case NodeKind::mapping: {
        Value::Dict members;
        for (size_t i = 0; i < values.size(); i += 2) {
          assign(members, charged(values[i]), values[i + 1]);
        }
        return members;
      }
      default:
        return values;
    }
  }

  Value evaluate(const Node& node, Scope& scope) {
    const Visit visit(*this, node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case NodeKind::literal:
        return node.value;
      case NodeKind::variable:
        return look_up(node.text, scope);
      case NodeKind::call:
        return charged(call(node, scope));
      case NodeKind::method:
      case NodeKind::filter:
      case NodeKind::test:
        return apply(node, scope);
      case NodeKind::negation:
        return !evaluate(parts[0], scope).is_true();
      case NodeKind::choice:
        return evaluate(parts[evaluate(parts[0], scope).is_true() ? 1 : 2], scope);
      case NodeKind::both:
      case NodeKind::either: {
        const Value left = evaluate(parts[0], scope);
        return left.is_true() == (node.kind == NodeKind::both) ? evaluate(parts[1], scope) : left;
      }
      case NodeKind::capture:
        return capture(parts[0], scope);
      default:
        return combine(node, scope);
    }
  }

  Scope globals_;
  std::vector<Value::Names> namespaces_;
  std::map<std::string, const Node*> macros_;
  MarkedText output_;
  uint64_t max_steps_;
  uint64_t steps_ = 0;
  size_t depth_ = 0;
  size_t line_ = 0;
};

}  // namespace

MarkedText render(const Node& body, Value::Names variables, uint64_t max_steps) {
  return Interpreter(std::move(variables), max_steps).run(body);
}

}  // namespace lacuna::jinja
