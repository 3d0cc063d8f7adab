#include "debuginfo/mbarrier.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "debuginfo/call_arguments.hpp"
#include "debuginfo/sources.hpp"

namespace pkdb::debuginfo {
namespace {

// Each count is stored negated, in two's complement.
uint32_t negated_field(uint64_t word, unsigned lowest, unsigned width) {
  return static_cast<uint32_t>((0 - (word >> lowest)) & ((uint64_t{1} << width) - 1));
}

}  // namespace

std::optional<Mbarrier> decode_mbarrier(uint64_t word, int architecture) {
  const uint32_t expected = negated_field(word, 1, 20);
  const uint32_t pending = negated_field(word, 43, 20);
  if (architecture != 90 || expected == 0 || pending > expected) return std::nullopt;
  const auto bytes = static_cast<int32_t>(negated_field(word, 21, 21));
  return Mbarrier{static_cast<unsigned>(word >> 63), expected - pending, expected,
                  bytes < (1 << 20) ? bytes : bytes - (1 << 21)};
}

std::string describe_mbarrier(uint64_t word, int architecture) {
  const auto state = decode_mbarrier(word, architecture);
  if (!state) return fmt::format("raw word {:#018x}{}", word, architecture == 90 ? " (not initialised)" : "");
  return fmt::format("phase {}, {} of {} arrivals, {} bytes outstanding", state->phase, state->arrived,
                     state->expected, state->bytes_outstanding);
}

std::optional<std::string> barrier_name(const Stack& stack) {
  Sources sources;
  std::optional<std::string> name;
  // What to look for in each frame's statement: at first the wait itself, then the call of the last frame.
  std::vector<std::string> callees{"wait", "mbarrier_wait"};
  std::string parameter = "mbarrier";
  size_t index = 0;
  for (const Frame& frame : user_frames(stack)) {
    const PythonSource* source = sources.python(frame.file);
    const PythonStatement* statement = source != nullptr ? source->statement_at(frame.line) : nullptr;
    if (statement == nullptr) break;
    std::optional<Arguments> arguments;
    for (const std::string& callee : callees) {
      if (!arguments) arguments = arguments_of(statement->text, callee);
    }
    const auto argument = arguments ? argument_for(*arguments, index, parameter) : std::nullopt;
    if (!argument) break;
    name = argument;

    const PythonFunction* function = source->function_at(frame.line);
    if (function == nullptr || is_rebound(*source, *function, *name)) break;
    const std::vector<std::string>& parameters = function->parameters;
    const auto found = std::find(parameters.begin(), parameters.end(), *name);
    if (found == parameters.end()) break;
    callees = {function->name};
    parameter = *name;
    index = found - parameters.begin() - (parameters[0] == "self" ? 1 : 0);
  }
  return name;
}

}  // namespace pkdb::debuginfo
