// The translator's state. Its methods are spread over this folder's files, one part of the language each.
//
// Scopes are C++'s and follow Python's indentation: a name lives from its first assignment to the end of that
// block. Each declaration gets a C++ name of its own, so a Python name can be anything. A @pk.function is
// translated once for each list of argument types, and a nested function where it is used, as a lambda.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/compiler.hpp"
#include "compiler/syntax.hpp"
#include "compiler/types.hpp"

namespace pkdb::compiler {

// A translated expression.
struct Value {
  Type type;
  std::string code;
  bool assignable = false;
};

struct Variable {
  Type type;
  std::string code;
  bool inferred = false;             // its type is that of its first value
  const Node* definition = nullptr;  // of a nested function
};

struct Scope {
  std::map<std::string, Variable> variables;
  bool starts_function = false;
};

// The function whose body is being translated.
struct Frame {
  std::string file;
  std::vector<Scope> scopes;
  Type result;
};

struct Parameter {
  std::string name;
  Type type;
  bool by_reference = false;
  bool inferred = false;
};

// An argument of the launch, or a field of the functor ("self.x").
struct Argument {
  const Node* node;
  std::string member;        // its name in the generated structs
  size_t offset = 0;         // in the launch's words
  std::optional<Type> type;  // set once the kernel needs it
  bool used = false;         // by the user's code, and not only by a probe
};

// `text` as a C++ string literal.
std::string string_literal(std::string_view text);
// Comma-separated.
std::string listed(const std::vector<std::string>& items);

class Translator {
 public:
  explicit Translator(const Node& request);
  Translation translate();

 private:
  template <class... Args>
  [[noreturn]] void refuse(const Node& at, fmt::format_string<Args...> text, Args&&... args) const {
    throw Refusal(fmt::format(text, std::forward<Args>(args)...), frame_.file, at.line);
  }

  // kernel.cpp: the launch's arguments, and the code round the workunit.
  std::vector<Parameter> policy_parameters(const Node& workunit, size_t first);
  Type argument_type(Argument& argument, const Node& annotation);
  Value field(const Node& attribute, bool used);
  std::string read_argument(const Argument& argument) const;
  std::string entry(const std::string& function, const std::vector<Parameter>& parameters,
                    size_t from_policy);

  // reducers.cpp
  Type accumulator_type(const Type& number, const Node& parameter) const;
  Value record_field(const Value& record, const Node& attribute) const;
  [[noreturn]] void refuse_whole_record(const Node& record) const;

  // scopes.cpp: names, annotations and lines.
  std::string fresh_name(std::string_view name);
  const Variable* find(const std::string& name) const;
  Variable& declare(const std::string& name, const Type& type);
  Value variable(const Node& name);
  [[noreturn]] void refuse_global(const Node& node) const;
  Dtype element_type(const Node& annotation) const;
  Type annotated_type(const Node& annotation, const Type& given, const Node& at,
                      const std::string& name) const;
  std::string at_line(int line) const;

  // functions.cpp: definitions, and calls of the user's functions.
  const std::vector<Node>& parameter_nodes(const Node& definition) const;
  Type result_type(const Node& definition) const;
  std::string parameter_list(const std::vector<Parameter>& parameters);
  std::string function_body(const Node& definition);
  std::string instantiate(const Node& function, const std::vector<Parameter>& parameters);
  std::string lambda(const Node& name, const std::vector<Parameter>& parameters);
  const Node& nested_definition(const Node& name) const;
  std::vector<Parameter> match_call(const Node& call, const Node& definition, const std::string& file,
                                    std::vector<std::string>& codes);
  Value call_function(const Node& call);
  Value call_nested(const Node& call);

  // statements.cpp
  std::string statements(const Node& list);
  std::string block(const Node& list);
  std::string statement(const Node& node);
  std::string for_loop(const Node& node);
  std::string return_statement(const Node& node);
  std::string verbatim(const Node& node);

  // assignments.cpp
  std::string define(const Node& target, const Value& value, const Node& annotation);
  std::string define_list(const Node& target, const Node& list, const Node& annotation);
  std::string list_items(const Node& list, size_t depth, Type& type, std::vector<Value>& leaves);
  std::string annotated_assignment(const Node& node);
  std::string assignment(const Node& node);
  std::string assign(const Node& target, const Value& value);
  std::string augmented_assignment(const Node& node);
  Value writable(const Node& target);
  void check_narrowing(const Node& target, Dtype from) const;

  // expressions.cpp
  Value expression(const Node& node);
  Value number(const Node& node);
  Value real(const Node& node);
  std::string integer(const Node& node, std::string_view role);
  std::string truth(const Node& node);
  std::string convert(const Value& value, Dtype to, const Node& at) const;
  Value constant(const Node& node) const;
  Value attribute(const Node& node);
  Value subscript(const Node& node);
  Value index_view(Value view, const std::vector<const Node*>& indices, const Node& at);
  Value subview(Value view, const std::vector<const Node*>& indices);

  // operators.cpp
  Value binary(const std::string& op, const Value& left, const Value& right, const Node& at) const;
  Value unary(const Node& node);
  Value comparison(const Node& node);
  Value logical(const Node& node);
  Value conditional(const Node& node);

  // calls.cpp: everything callable that the user did not write.
  Value call(const Node& node);
  const std::vector<Node>& operands(const Node& call, size_t least, size_t most) const;
  Value method(const Node& call);
  Value cast(const Node& call, Dtype to);
  std::optional<Value> arithmetic_function(const Node& call, const std::string& name);
  std::optional<Value> math_function(const Node& call, const std::string& name);
  std::optional<Value> atomic_function(const Node& call, const std::string& name);
  Value atomic_update(const Value& element, const std::string& op, const Value& operand,
                      const Node& at) const;

  // printf.cpp
  Value printf_call(const Node& call);

  // teams.cpp
  std::string team_of(const Node& node);
  Value nested_launch(const Node& call, const std::string& operation);
  Value single(const Node& call);
  std::string define_scratch(const Node& target, const Node& call, const Node& annotation);

  const Node& request_;
  std::map<std::string, Argument> arguments_;
  Dtype real_;  // what pk.real means
  Frame frame_;
  std::map<std::string, std::string> instances_;  // a function and its parameter types, to its C++ name
  std::set<const Node*> open_lambdas_;
  std::string prototypes_;
  std::string definitions_;
  int names_made_ = 0;
  int line_ = 0;  // of the statement being translated
  bool prints_ = false;
};

}  // namespace pkdb::compiler
