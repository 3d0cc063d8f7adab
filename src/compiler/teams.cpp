// Inside a team: nested ranges, `single` and scratch views.
#include "compiler/translator.hpp"
#include "support/text.hpp"

namespace pkdb::compiler {
namespace {

constexpr size_t kMaxNestedRank = 4;

const std::string& called_builtin(const Node& call) {
  return call["func"]["global"]["builtin"].text;
}

}  // namespace

std::string Translator::team_of(const Node& node) {
  const Value team = expression(node);
  if (!team.type.is(Type::Kind::Team)) {
    refuse(node, "the team member of a TeamPolicy is needed here, but {} is {}", spelling(node),
           describe(team.type));
  }
  return team.code;
}

Value Translator::nested_launch(const Node& call, const std::string& operation) {
  const std::vector<Node>& given = operands(call, 2, operation == "for" ? 2 : 3);
  const std::string& policy = called_builtin(given[0]);
  const bool multidimensional = policy == "TeamThreadMDRange" && operation != "scan";
  if (!multidimensional && policy != "TeamThreadRange" && policy != "ThreadVectorRange") {
    refuse(call, "inside a kernel, parallel_{} runs over a pk.TeamThreadRange or a pk.ThreadVectorRange",
           operation);
  }
  const std::vector<Node>& bounds = operands(given[0], 2, multidimensional ? 1 + kMaxNestedRank : 3);
  const std::string over = fmt::format(
      "pkrt::{}{{{}}}", policy == "ThreadVectorRange" ? "OverLanes" : "OverThreads", team_of(bounds[0]));
  const auto bound = [&](size_t i) { return "pkrt::int64(" + integer(bounds[i], "a range's bound") + ")"; };
  std::vector<std::string> spans;
  if (!multidimensional && bounds.size() == 3) {
    const std::string begin = bound(1);
    spans.push_back("{" + begin + ", " + bound(2) + "}");
  } else {
    for (size_t i = 1; i < bounds.size(); ++i) spans.push_back("{0, " + bound(i) + "}");
  }
  const size_t rank = spans.size();
  const std::string box = fmt::format("pkrt::Box<{}>{{{{{}}}}}", rank, listed(spans));

  const Node& definition = nested_definition(given[1]);
  const std::vector<Node>& nodes = parameter_nodes(definition);
  const size_t wanted = rank + (operation == "for" ? 0 : operation == "reduce" ? 1 : 2);
  if (nodes.size() != wanted || definition["returns"].kind == "number") {
    refuse(call, "this parallel_{} needs a function that takes {} and returns nothing, unlike {}", operation,
           counted(wanted, "parameter"), spelling(given[1]));
  }
  std::vector<Parameter> parameters;
  for (size_t i = 0; i < wanted; ++i) {
    const Dtype usual = i < rank ? Dtype::Int32 : i == rank ? Dtype::Float64 : Dtype::Bool;
    const std::string& name = nodes[i]["name"].text;
    const Node& annotation = nodes[i]["annotation"];
    if (annotation.kind == "accumulator" && i != rank) {
      refuse(call, "{} is not where this parallel_{} passes an accumulator", name, operation);
    }
    parameters.push_back({name, annotated_type(annotation, Type::number(usual), nodes[i], name), i == rank});
    if (i != rank && is_complex(parameters[i].type.dtype)) refuse(nodes[i], "{} cannot be complex", name);
  }
  if (operation == "for")
    return {{}, fmt::format("pkrt::nested_for({}, {}, {})", over, box, lambda(given[1], parameters))};

  const Type sum = parameters[rank].type;
  const std::string initial =
      given.size() == 3 ? convert(number(given[2]), sum.dtype, call) : cpp_name(sum.dtype) + "()";
  return {sum, fmt::format("pkrt::nested_{}<{}>({}, {}, {}, {})", operation, cpp_name(sum.dtype), over, box,
                           initial, lambda(given[1], parameters))};
}

Value Translator::single(const Node& call) {
  const std::vector<Node>& given = operands(call, 2, 2);
  const std::string& scope = called_builtin(given[0]);
  if (scope != "PerTeam" && scope != "PerThread") {
    refuse(call, "the first argument of single must be pk.PerTeam(...) or pk.PerThread(...)");
  }
  const std::string team = team_of(operands(given[0], 1, 1)[0]);
  if (!parameter_nodes(nested_definition(given[1])).empty()) {
    refuse(call, "single needs a function with no parameters, unlike {}", spelling(given[1]));
  }
  return {{},
          fmt::format("pkrt::once_per_{}({}, {})", scope == "PerTeam" ? "team" : "thread", team,
                      lambda(given[1], {}))};
}

std::string Translator::define_scratch(const Node& target, const Node& call, const Node& annotation) {
  const std::string& name = target["id"].text;
  const Node& made = call["type"];  // the callee, read as an annotation
  if (made["refusal"]) refuse(call, "{}", made["refusal"].text);
  const Node& typed = made["dtype"] ? made : annotation;
  if (!typed["dtype"] || !made["rank"]) {
    refuse(call, "{0} needs a rank and an element type, as in `{0}: pk.ScratchView1D[float] = ...`", name);
  }
  const int rank = made["rank"].number();
  const Type type =
      annotated_type(annotation, {Type::Kind::View, element_type(typed), rank, rank - 1}, target, name);

  // As in Kokkos, a view made with no extents is empty.
  const std::vector<Node>& given =
      call["args"].items.size() == 1 ? operands(call, 1, 1) : operands(call, 1 + rank, 1 + rank);
  const std::string& memory = given[0]["func"]["attr"].text;
  if (given[0].kind != "Call" || (memory != "team_scratch" && memory != "thread_scratch")) {
    refuse(call, "the first argument of a scratch view must be team_scratch(LEVEL) or thread_scratch(LEVEL)");
  }
  const std::string team = team_of(given[0]["func"]["value"]);
  const Node& level_node = operands(given[0], 1, 1)[0];
  const std::string level = integer(level_node, "a scratch level");
  if (level_node.kind == "Constant" && level != "0" && level != "1")
    refuse(call, "the scratch level is 0 or 1");
  std::vector<std::string> extents;
  for (size_t i = 1; i < given.size(); ++i)
    extents.push_back("pkrt::int64(" + integer(given[i], "an extent") + ")");

  const std::string view = declare(name, type).code;
  const std::string complaint = fmt::format(
      "the scratch view {} does not fit in the scratch memory of this launch; reserve enough with the "
      "policy's set_scratch_size",
      name);
  return fmt::format(
      "{} = {{nullptr, {{{}}}, {{}}}}; if (!pkrt::place({}, {}.{}[{} != 0])) {{ {}.fail({}, {}, {}); "
      "return{}; }}",
      declaration(type, view), listed(extents), view, team, memory, level, team, string_literal(frame_.file),
      line_, string_literal(complaint), frame_.result.is(Type::Kind::Number) ? " {}" : "");
}

}  // namespace pkdb::compiler
