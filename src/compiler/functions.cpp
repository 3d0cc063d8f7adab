// Function definitions, and calls of the user's functions.
#include <algorithm>
#include <utility>

#include "compiler/translator.hpp"
#include "support/text.hpp"

namespace pkdb::compiler {

const std::vector<Node>& Translator::parameter_nodes(const Node& definition) const {
  if (definition["variadic"]) refuse(definition, "a kernel's function cannot take *args or **kwargs");
  return definition["parameters"].items;
}

Type Translator::result_type(const Node& definition) const {
  const Node& annotation = definition["returns"];
  if (!annotation || annotation.kind == "none") return {};
  if (annotation.kind != "number" && !annotation["refusal"]) {
    refuse(definition, "a kernel's function can return a number or nothing, not {}", annotation["text"].text);
  }
  return Type::number(element_type(annotation));
}

// Opens the function's scope.
std::string Translator::parameter_list(const std::vector<Parameter>& parameters) {
  frame_.scopes.push_back({{}, true});
  std::vector<std::string> declarations;
  for (const Parameter& parameter : parameters) {
    Variable& variable = declare(parameter.name, parameter.type);
    variable.inferred = parameter.inferred;
    declarations.push_back(declaration(parameter.type, (parameter.by_reference ? "&" : "") + variable.code));
  }
  return "(" + listed(declarations) + ")";
}

std::string Translator::function_body(const Node& definition) {
  const int outer_line = line_;
  std::string code = " {" + statements(definition["body"]);
  code += at_line(line_);
  // Falling off the end would be undefined in C++.
  if (frame_.result.is(Type::Kind::Number)) code += "return " + cpp_name(frame_.result.dtype) + "(); ";
  line_ = outer_line;
  return code + "}";
}

std::string Translator::instantiate(const Node& function, const std::vector<Parameter>& parameters) {
  std::string key = function["index"].text;
  for (const Parameter& parameter : parameters) {
    key += fmt::format(";{}{}{}", declaration(parameter.type, ""), parameter.type.read_only,
                       parameter.type.atomic);
  }
  if (const auto known = instances_.find(key); known != instances_.end()) return known->second;

  const Node& definition = function["tree"];
  std::string name = fresh_name(definition["name"].text);
  instances_[key] = name;
  Frame caller = std::exchange(frame_, {function["file"].text});
  frame_.result = result_type(definition);
  std::string head =
      "PKRT_KERNEL_CODE inline " + declaration(frame_.result, name) + parameter_list(parameters);
  if (definition["takes_caller"]) {  // in a checked variant
    head.insert(head.size() - 1, parameters.empty() ? "Caller pkdb_caller" : ", Caller pkdb_caller");
    head.insert(0, "template <class Caller> ");
  }
  prototypes_ += at_line(definition.line) + head + ";";
  const std::string body = function_body(definition);
  definitions_ += at_line(definition.line) + head + body;
  frame_ = std::move(caller);
  return name;
}

const Node& Translator::nested_definition(const Node& name) const {
  if (name.kind == "Lambda") refuse(name, "{}", name["refusal"].text);
  const Variable* found = name.kind == "Name" ? find(name["id"].text) : nullptr;
  if (found == nullptr || found->definition == nullptr) {
    refuse(name, "{} must be a function defined with def inside this kernel, before this line",
           spelling(name));
  }
  return *found->definition;
}

std::string Translator::lambda(const Node& name, const std::vector<Parameter>& parameters) {
  const Node& definition = nested_definition(name);
  if (!open_lambdas_.insert(&definition).second) {
    refuse(name, "the nested function {} cannot call itself; make it a @pk.function", spelling(name));
  }
  const Frame user = frame_;
  // It sees the variables that its enclosing function has by now, and not those of a sibling that uses it.
  size_t visible = frame_.scopes.size();
  while (!frame_.scopes[visible - 1].variables.contains(name["id"].text)) --visible;
  while (visible < frame_.scopes.size() && !frame_.scopes[visible].starts_function) ++visible;
  frame_.scopes.resize(visible);

  frame_.result = result_type(definition);
  std::string code = at_line(definition.line) + "[&]" + parameter_list(parameters);
  code += " -> " + declaration(frame_.result, "");
  code += function_body(definition);
  frame_ = user;
  open_lambdas_.erase(&definition);
  return code + at_line(line_);
}

// Matches the call's arguments to the parameters that `codes` does not cover yet, and appends their code.
std::vector<Parameter> Translator::match_call(const Node& call, const Node& definition,
                                              const std::string& file, std::vector<std::string>& codes) {
  const std::string& name = definition["name"].text;
  const std::string caller_file = std::exchange(frame_.file, file);
  const std::vector<Node>& nodes = parameter_nodes(definition);
  for (const Node& node : nodes) {
    const Node& refusal = node["annotation"]["refusal"];
    if (refusal) refuse(node, "{}", refusal.text);
  }
  frame_.file = caller_file;

  const size_t first = codes.size();
  const std::vector<Node>& positional = call["args"].items;
  if (first + positional.size() > nodes.size()) {
    refuse(call, "{} takes {}, but is given {}", name, counted(nodes.size() - first, "argument"),
           positional.size());
  }
  std::vector<const Node*> given(nodes.size());
  for (size_t i = 0; i < positional.size(); ++i) given[first + i] = &positional[i];
  for (const Node& keyword : call["keywords"].items) {
    const auto found = std::find_if(nodes.begin(), nodes.end(), [&](const Node& node) {
      return node["name"].text == keyword["arg"].text;
    });
    if (!keyword["arg"]) refuse(call, "unpacking with ** is not supported in a kernel");
    if (found == nodes.end()) refuse(call, "{} has no parameter {}", name, keyword["arg"].text);
    const Node*& slot = given[found - nodes.begin()];
    if (slot != nullptr) refuse(call, "{} is given {} twice", name, keyword["arg"].text);
    slot = &keyword["value"];
  }

  std::vector<Parameter> parameters;
  for (size_t i = first; i < nodes.size(); ++i) {
    const std::string& parameter = nodes[i]["name"].text;
    const Node& annotation = nodes[i]["annotation"];
    if (given[i] == nullptr) {
      refuse(call, "{} needs a value for {}{}", name, parameter,
             nodes[i]["default"] ? ": default values are not supported in a kernel" : "");
    }
    const Value value = expression(*given[i]);
    if (value.type.is(Type::Kind::Nothing)) refuse(*given[i], "{} has no value", spelling(*given[i]));
    Type type =
        annotated_type(annotation, value.type, call, fmt::format("{}'s parameter {}", name, parameter));
    const bool accumulator = annotation.kind == "accumulator" && !type.is(Type::Kind::Record);
    if (accumulator && (!value.assignable || value.type != type)) {
      refuse(call, "{}'s parameter {} needs a variable that is {}", name, parameter, describe(type));
    }
    const bool is_number = type.is(Type::Kind::Number);
    if (is_number) type = Type::number(type.dtype);
    codes.push_back(is_number && !accumulator ? convert(value, type.dtype, call) : value.code);
    parameters.push_back(
        {parameter, type, accumulator || !(is_number || type.is(Type::Kind::View)), !annotation});
  }
  return parameters;
}

Value Translator::call_function(const Node& call) {
  const Node& symbol = call["func"]["global"];
  const Node& function = request_["functions"].items.at(symbol["function"].number());
  const Node& definition = function["tree"];
  std::vector<std::string> codes;
  std::vector<Parameter> parameters;
  if (symbol["method"]) {
    if (definition["parameters"].items.empty())
      refuse(call, "the method {} lacks self", spelling(call["func"]));
    const Value self = expression(call["func"]["value"]);
    if (!self.type.is(Type::Kind::Functor)) refuse_global(call["func"]);
    codes.push_back(self.code);
    parameters.push_back({definition["parameters"].items[0]["name"].text, self.type, true});
  }
  for (Parameter& parameter : match_call(call, definition, function["file"].text, codes)) {
    parameters.push_back(std::move(parameter));
  }
  const std::string name = instantiate(function, parameters);
  if (definition["takes_caller"]) codes.emplace_back("PKDB_PASSED");
  return {result_type(definition), name + "(" + listed(codes) + ")"};
}

Value Translator::call_nested(const Node& call) {
  const Node& definition = nested_definition(call["func"]);
  std::vector<std::string> codes;
  const std::vector<Parameter> parameters = match_call(call, definition, frame_.file, codes);
  return {result_type(definition), "(" + lambda(call["func"], parameters) + ")(" + listed(codes) + ")"};
}

}  // namespace pkdb::compiler
