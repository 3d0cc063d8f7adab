#include "debuginfo/call_arguments.hpp"

#include <algorithm>

#include "debuginfo/sources.hpp"
#include "support/text.hpp"

namespace pkdb::debuginfo {

std::optional<Arguments> arguments_of(std::string_view statement, std::string_view function) {
  const size_t at = find_name(statement, function);
  if (at == std::string_view::npos || find_name(statement, function, at + 1) != std::string_view::npos)
    return {};
  std::string_view rest = trim(statement.substr(at + function.size()));
  if (rest.starts_with(',')) rest = trim(rest.substr(1));
  return rest.starts_with('(') ? std::optional(bracketed_items(rest)) : std::nullopt;
}

std::optional<std::string> argument_for(const Arguments& arguments, size_t index,
                                        std::string_view parameter) {
  std::optional<std::string> found;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view text = arguments[i];
    if (text.starts_with('*')) break;
    const size_t end = std::find_if_not(text.begin(), text.end(), is_name_character) - text.begin();
    const std::string_view rest = trim(text.substr(end));
    const bool keyword = rest.starts_with('=') && !rest.starts_with("==");
    if (keyword && text.substr(0, end) == parameter) return std::string(trim(rest.substr(1)));
    if (!keyword && i == index) found = text;
  }
  return found;
}

bool is_rebound(const PythonSource& source, const PythonFunction& function, const std::string& name) {
  const std::vector<const PythonStatement*> body = source.body_of(function);
  return std::any_of(body.begin(), body.end(), [&](const PythonStatement* statement) {
    const std::string_view targets =
        std::string_view(statement->text).substr(0, statement->text.find_first_of("=("));
    const size_t at = find_name(targets, name);
    return statement->text[targets.size()] == '=' && at != std::string_view::npos &&
           !targets.substr(at + name.size()).starts_with('[');
  });
}

std::map<std::string, std::string> passed_names(const Frame& callee, const Frame& caller) {
  Sources sources;
  const PythonSource* const inner = sources.python(callee.file);
  const PythonSource* const outer = sources.python(caller.file);
  if (inner == nullptr || outer == nullptr) return {};
  const PythonFunction* const called = inner->function_at(callee.line);
  const PythonFunction* const calling = outer->function_at(caller.line);
  const PythonStatement* const call = outer->statement_at(caller.line);
  if (called == nullptr || calling == nullptr || call == nullptr) return {};
  const std::optional<Arguments> arguments = arguments_of(call->text, called->name);
  const std::vector<std::string>& parameters = called->parameters;
  const size_t first = !parameters.empty() && parameters[0] == "self" ? 1 : 0;
  std::map<std::string, std::string> passed;
  for (size_t i = first; arguments && i < parameters.size(); ++i) {
    const std::optional<std::string> text = argument_for(*arguments, i - first, parameters[i]);
    if (text && !is_rebound(*outer, *calling, *text) && !is_rebound(*inner, *called, parameters[i]))
      passed[parameters[i]] = *text;
  }
  return passed;
}

}  // namespace pkdb::debuginfo
