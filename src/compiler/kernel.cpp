// Binds a launch's arguments to the workunit's parameters, and writes the code that calls it.
#include <algorithm>

#include "compiler/translator.hpp"
#include "support/text.hpp"

namespace pkdb::compiler {
namespace {

// Stacks leave out every frame whose file is not Python.
constexpr std::string_view kGlueLine = "\n#line 1 \"pkdb-glue.cpp\"\n";

bool is_field(const Argument& argument) {
  return (*argument.node)["name"].text.starts_with("self.");
}

Type given_type(const Node& node) {
  const Dtype dtype = dtype_named(node["dtype"].text);
  if (!node["rank"]) return Type::number(dtype);
  return {Type::Kind::View,          dtype,
          node["rank"].number(),     node["unit_axis"].number(),
          node["read_only"].present, node["atomic"].present};
}

size_t word_count(const Node& node) {
  if (node["refusal"]) return 0;
  const Type type = given_type(node);
  return type.is(Type::Kind::View) ? 1 + 2 * type.rank : is_complex(type.dtype) ? 2 : 1;
}

std::string fail_unless(const std::string& condition, const std::string& message) {
  return fmt::format("  if (!({})) {{ call->error = {}; return; }}\n", condition, string_literal(message));
}

}  // namespace

Translation translate(std::string_view request) {
  const Node tree = parse_request(request);
  return Translator(tree).translate();
}

Translator::Translator(const Node& request) : request_(request), real_(dtype_named(request["real"].text)) {
  size_t offset = 0;
  for (const Node& node : request["arguments"].items) {
    arguments_.emplace(node["name"].text, Argument{&node, {}, offset});
    offset += word_count(node);
  }
  // pk.real is whatever the arrays annotated with it hold.
  const auto learn_real = [&](const std::string& name, const Node& annotation) {
    const auto found = arguments_.find(name);
    if (found == arguments_.end() || annotation.kind != "view" || annotation["dtype"].text != "real") return;
    const Node& given = *found->second.node;
    if (given["rank"]) real_ = dtype_named(given["dtype"].text);
  };
  for (const Node& node : request["arguments"].items) learn_real(node["name"].text, node["annotation"]);
  for (const Node& node : request["functions"].items.at(0)["tree"]["parameters"].items) {
    learn_real(node["name"].text, node["annotation"]);
  }
}

// The parameters that the policy fills: the indices or the team member, the accumulator, and a scan's flag.
std::vector<Parameter> Translator::policy_parameters(const Node& workunit, size_t first) {
  const std::string& operation = request_["operation"].text;
  const bool teams = request_["policy"].text == "team";
  const size_t rank = teams ? 1 : request_["rank"].number();
  const size_t count = rank + (operation == "for" ? 0 : operation == "reduce" ? 1 : 2);
  const std::string expected =
      fmt::format("parallel_{} passes {} {}{}", operation, workunit["name"].text,
                  teams       ? "a team member"
                  : rank == 1 ? "an index"
                              : fmt::format("{} indices", rank),
                  operation == "for"      ? ""
                  : operation == "reduce" ? " and an accumulator"
                                          : ", an accumulator and a final-pass flag");
  const std::vector<Node>& nodes = parameter_nodes(workunit);
  if (nodes.size() < first + count) refuse(workunit, "{}, but it has too few parameters", expected);

  std::vector<Parameter> parameters;
  for (size_t i = 0; i < count; ++i) {
    const Node& node = nodes[first + i];
    const std::string& name = node["name"].text;
    const Node& annotation = node["annotation"];
    const bool is_team = teams && i == 0;
    const char* fitting = is_team ? "team" : i == rank ? "accumulator" : "number";
    const bool fits = !annotation || annotation["refusal"] || annotation.kind == fitting ||
                      (i == rank && annotation.kind == "number");
    if (arguments_.contains(name)) refuse(node, "{}, so the launch cannot also give {}", expected, name);
    if (!fits)
      refuse(node, "{}, but its parameter {} is annotated {}", expected, name, annotation["text"].text);
    const Dtype usual = i < rank ? Dtype::Int32 : i == rank ? Dtype::Float64 : Dtype::Bool;
    const Type type =
        annotated_type(annotation, is_team ? Type{Type::Kind::Team} : Type::number(usual), node, name);
    if (i != rank && is_complex(type.dtype)) refuse(node, "{} cannot be complex", name);
    parameters.push_back({name, i == rank ? accumulator_type(type, node) : type, is_team || i == rank});
  }
  return parameters;
}

// Faults here are the launch's, so they are reported there.
Type Translator::argument_type(Argument& argument, const Node& annotation) {
  const Node& node = *argument.node;
  const std::string& name = node["name"].text;
  if (node["refusal"]) throw Refusal(name + " " + node["refusal"].text, "", 0);
  const Type given = given_type(node);
  if (annotation.kind == "list" && given.is(Type::Kind::View)) {
    throw Refusal(
        fmt::format(
            "{0} is annotated {1}, which as a parameter needs stock PyKokkos; annotate it `{0}: pk.View{2}D`",
            name, annotation["text"].text, given.rank),
        "", 0);
  }
  Type type;
  try {
    type = annotated_type(annotation, given, annotation, name);
  } catch (const Refusal& refusal) {
    if (annotation["refusal"]) throw;
    throw Refusal(refusal.what(), "", 0);
  }
  if (type.is(Type::Kind::Number) && is_integer(type.dtype) && type.dtype != Dtype::Bool &&
      !is_integer(given.dtype)) {
    throw Refusal(fmt::format("{} is annotated {}, but its value is {}", name, annotation["text"].text,
                              describe(given)),
                  "", 0);
  }
  argument.type = type;
  argument.member = fresh_name(name.substr(name.find('.') + 1));
  return type;
}

Value Translator::field(const Node& attribute, bool used) {
  const auto found = arguments_.find("self." + attribute["attr"].text);
  if (found == arguments_.end()) {
    refuse(attribute, "the functor has no field {} that holds a number or an array", attribute["attr"].text);
  }
  Argument& argument = found->second;
  const Node& annotation = (*argument.node)["annotation"];
  if (used && annotation["refusal"]) refuse(attribute, "{}", annotation["refusal"].text);
  if (!used && !argument.type) {
    // Only a probe wants it, so a mismatch with its annotation must not fail a program that runs without one.
    try {
      argument_type(argument, annotation);
    } catch (const Refusal&) {
      argument_type(argument, {});
    }
  }
  const Type type = argument.type ? *argument.type : argument_type(argument, annotation);
  argument.used = argument.used || used;
  return {type, expression(attribute["value"]).code + "." + argument.member};
}

std::string Translator::read_argument(const Argument& argument) const {
  const Type& type = argument.type.value();
  const std::string place = (is_field(argument) ? "body.fields." : "body.") + argument.member;
  const std::string words = fmt::format("call->arguments + {}", argument.offset);
  if (type.is(Type::Kind::View)) return fmt::format("  pkrt::read_view({}, {});\n", place, words);
  const Type given = given_type(*argument.node);
  const Value value{given, fmt::format("pkrt::read_number<{}>({})", cpp_name(given.dtype), words)};
  std::string code;
  if (argument.used && is_integer(type.dtype) && type.dtype != Dtype::Bool && type != given) {
    code = fail_unless(fmt::format("pkrt::fits<{}>({})", cpp_name(type.dtype), value.code),
                       fmt::format("the value of {} does not fit its annotation, which means {}; use a wider "
                                   "type, such as pk.int64",
                                   (*argument.node)["name"].text, name_of(type.dtype)));
  }
  return code + fmt::format("  {} = {};\n", place, convert(value, type.dtype, *argument.node));
}

// `parameters` are the workunit's, without self.
std::string Translator::entry(const std::string& function, const std::vector<Parameter>& parameters,
                              size_t from_policy) {
  const std::string& operation = request_["operation"].text;
  const bool teams = request_["policy"].text == "team";
  const size_t rank = teams ? 1 : request_["rank"].number();
  std::string members;
  std::string reads;
  for (const auto& [name, argument] : arguments_) {
    if (!argument.type) continue;
    if (!is_field(argument)) members += "  " + declaration(*argument.type, argument.member) + ";\n";
    reads += read_argument(argument);
  }

  std::vector<std::string> passed;
  if (request_["method"]) passed.emplace_back("self");
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (i >= from_policy) {
      passed.push_back(arguments_.at(parameter.name).member);
    } else if (i >= rank || teams) {
      passed.emplace_back(i < rank ? "at" : i == rank ? "sum" : "final_pass");
    } else {
      const std::string type = cpp_name(parameter.type.dtype);
      passed.push_back(fmt::format("static_cast<{}>(at[{}])", type, i));
      if (!is_integer(parameter.type.dtype)) continue;
      // The loop itself counts up to the end, so in the usual int32 the end must fit too.
      reads += fail_unless(
          fmt::format("call->policy[{1}] >= call->policy[{2}] || (pkrt::fits<{0}>(call->policy[{1}]) && "
                      "pkrt::fits<{0}>(call->policy[{2}] - {3}))",
                      type, i, rank + i, parameter.type.dtype == Dtype::Int32 ? 0 : 1),
          fmt::format("the range does not fit in {0}, which is {1}; annotate it `{0}: pk.int64`",
                      parameter.name, describe(parameter.type)));
    }
  }

  const bool batched =
      request_["functions"].items.at(0)["tree"]["takes_caller"].present;  // a checked variant
  if (batched) passed.emplace_back("caller");

  const bool narrow = !teams && parameters[rank - 1].type.dtype == Dtype::Int32;
  const std::string kind = operation == "for" ? "For" : operation == "reduce" ? "Reduce" : "Scan";
  return fmt::format(
      "struct Body {{\n"
      "  using Index = {index};\n"
      "  using Reducer = pkrt::{reducer}<{number}>;\n"
      "  using Sum = Reducer::Value;\n"
      "  using Rows = {rows};\n"
      "  Fields fields;\n"
      "{members}"
      "  {head}PKRT_KERNEL_CODE void operator()({at}, Sum& sum, bool final_pass{more}) const {{\n"
      "    Fields self = fields;\n"
      "    {function}({passed});\n"
      "  }}\n"
      "}};\n"
      "}}\n}}\n"
      "extern \"C\" __attribute__((visibility(\"default\"))) void {entry}(pkrt::Call* call) {{\n"
      "  {entry}_code::Body body{{}};\n"
      "{reads}"
      "  pkrt::{launch}(body, *call);\n"
      "}}\n",
      fmt::arg("index", cpp_name(narrow ? Dtype::Int32 : Dtype::Int64)),
      fmt::arg("rows", batched ? "::pkdb::probe::Batches" : "void"),
      fmt::arg("head", batched ? "template <class Caller> " : ""),
      fmt::arg("more", batched ? ", Caller caller" : " = false"),
      fmt::arg("reducer", request_["reducer"].text),
      fmt::arg("number", cpp_name(operation == "for" ? Dtype::Int32 : parameters[rank].type.dtype)),

      fmt::arg("members", members), fmt::arg("at", teams ? "pkrt::Team& at" : "const pkrt::int64* at"),
      fmt::arg("function", function), fmt::arg("passed", listed(passed)),
      fmt::arg("entry", request_["entry"].text), fmt::arg("reads", reads),
      fmt::arg("launch", teams ? fmt::format("launch_teams<pkrt::Operation::{}>", kind)
                               : fmt::format("launch_range<pkrt::Operation::{}, {}>", kind, rank)));
}

Translation Translator::translate() {
  const Node& function = request_["functions"].items.at(0);
  const Node& workunit = function["tree"];
  const std::string& kernel = workunit["name"].text;
  frame_.file = function["file"].text;
  if (workunit["returns"] && workunit["returns"].kind != "none") {
    refuse(workunit, "a workunit returns nothing; it gives its results through arrays or its accumulator");
  }

  const size_t first = request_["method"] ? 1 : 0;
  const std::vector<Node>& nodes = parameter_nodes(workunit);
  std::vector<Parameter> parameters = policy_parameters(workunit, first);
  const size_t from_policy = parameters.size();
  for (const auto& [name, argument] : arguments_) {
    const auto named = [&name = name](const Node& node) { return node["name"].text == name; };
    if (!is_field(argument) && std::none_of(nodes.begin() + static_cast<long>(first), nodes.end(), named)) {
      throw Refusal(fmt::format("{} has no parameter {}", kernel, name), "", 0);
    }
  }
  for (size_t i = first + from_policy; i < nodes.size(); ++i) {
    const std::string& name = nodes[i]["name"].text;
    const Node& annotation = nodes[i]["annotation"];
    if (annotation.kind == "accumulator") {
      throw Refusal(
          fmt::format("{}'s accumulator {} is not where parallel_{} would pass one; check the kind of "
                      "launch and the policy's rank",
                      kernel, name, request_["operation"].text),
          "", 0);
    }
    const auto found = arguments_.find(name);
    if (found == arguments_.end())
      throw Refusal(fmt::format("{0} needs an argument {1}=...", kernel, name), "", 0);
    found->second.used = true;
    parameters.push_back({name, argument_type(found->second, annotation)});
  }

  std::vector<Parameter> with_self = parameters;
  if (first == 1) with_self.insert(with_self.begin(), {nodes[0]["name"].text, {Type::Kind::Functor}, true});
  const std::string name = instantiate(function, with_self);

  Translation translation;
  std::string fields;
  for (const auto& [argument_name, argument] : arguments_) {
    if (argument.used) translation.used.push_back(argument_name);
    if (argument.type && is_field(argument))
      fields += "  " + declaration(*argument.type, argument.member) + ";\n";
  }
  translation.source = fmt::format(
      "#include \"compiler/runtime/runtime.hpp\"\n{0}{1}namespace {{\nnamespace {2}_code {{\nstruct Fields "
      "{{\n{3}}};"
      "{4}{5}{1}{6}",
      request_["prelude"].text, kGlueLine, request_["entry"].text, fields, prototypes_, definitions_,
      entry(name, parameters, from_policy));
  if (request_["operation"].text != "for") {
    translation.sum =
        name_of(parameters[from_policy - (request_["operation"].text == "scan" ? 2 : 1)].type.dtype);
  }
  translation.prints = prints_;
  return translation;
}

}  // namespace pkdb::compiler
