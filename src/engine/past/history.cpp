#include "engine/past/history.hpp"

#include <algorithm>
#include <set>

#include "engine/commands/syntax.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

std::string leading_name(const std::string& text) {
  return {text.begin(), std::ranges::find_if_not(text, is_name_letter)};
}

std::set<std::string> words_of(std::string expression) {
  std::ranges::replace_if(expression, std::not_fn(is_name_letter), ' ');
  const std::vector<std::string> words = split_words(expression);
  return {words.begin(), words.end()};
}

// All that the expression's value may depend on.
std::vector<std::string> bytes_named(const Leaves& leaves, const std::set<std::string>& names) {
  std::vector<std::string> bytes;
  for (const auto& [name, leaf] : leaves) {
    if (names.contains(leading_name(name))) bytes.push_back(name + "=" + *leaf.bytes);
  }
  return bytes;
}

[[noreturn]] void refuse_array_history(const std::string& expression) {
  fail("{} depends on an array, whose earlier contents are not kept. `watch` stops at each write to one",
       expression);
}

}  // namespace

void need_own_variable(const Frame& frame, const std::string& expression) {
  const std::set<std::string> names = words_of(expression);
  bool has_array = false;
  for (const Json& variable : frame.scope.variables) {
    if (!frame.in_kernel || !names.contains(leading_name(variable.at("name")))) continue;
    const Json& value = variable.at("value");
    if (!values::Array::matches(value) || value.at("flavour") == "list") return;
    has_array = true;
  }
  if (has_array) refuse_array_history(expression);
  fail("{} is no variable of {}{}", expression, frame.function,
       frame.in_kernel ? "" : "'s kernel; `down` selects the kernel's frame");
}

std::string describe_history(SharedState& shared, const std::shared_ptr<const EvaluationContext>& context,
                             const ProbeTables& tables, const Timeline& timeline, const Frame& function,
                             const std::string& expression) {
  const auto is_wanted = [&](const Frame& each) {
    return each.function == function.function && each.file == function.file;
  };
  const auto defined = std::ranges::find_if(tables.functions, [&](const probes::Function& each) {
    return each.name == function.function && each.file == function.file;
  });
  const int first_line = defined != tables.functions.end() ? defined->line : function.line;
  const std::set<std::string> names = words_of(expression);
  std::string lines;
  std::string failure;
  std::vector<std::string> last_bytes;
  std::string last_text;
  int line = first_line;  // of the statement that has run last in this call
  for (size_t at = timeline.forgotten(); at <= timeline.viewed(); ++at) {
    const Moment& moment = timeline.moments()[at];
    const auto frame =
        static_cast<size_t>(std::ranges::find_if(moment.frames, is_wanted) - moment.frames.begin());
    if (frame == moment.frames.size()) {
      line = first_line;
      last_bytes.clear();
      last_text.clear();
      continue;
    }
    const int ran =
        std::exchange(line, frame == 0 && moment.leaving ? first_line : moment.frames[frame].line);
    std::vector<std::string> bytes = bytes_named(moment.leaves[frame], names);
    if (std::exchange(last_bytes, bytes) == bytes) continue;
    const evaluator::Evaluate request{expression,
                                      {moment.frames_in_past()[frame].scope},
                                      evaluator::Style::kRepr,
                                      shared.settings.print_elements};
    const evaluator::Result result = shared.evaluator.ask(request, context).results.at(0);
    if (result.is_present.value_or(false)) refuse_array_history(expression);
    if (result.error) failure = *result.error;
    const std::string text = result.type ? result.text.value_or("") : "";
    // A tile that is shown in part may have changed elsewhere.
    const bool is_same = std::exchange(last_text, text) == text && !names.contains(expression);
    if (text.empty() || is_same) continue;
    lines += fmt::format("line {}: {}{}\n", ran, text,
                         moment.kind == Moment::Kind::kEdit ? " (assigned at the prompt)" : "");
  }
  if (lines.empty() && !failure.empty()) throw Error(failure);
  if (timeline.forgotten() != 0)
    lines.insert(0, fmt::format("The first {} statements are no longer kept.\n", timeline.forgotten()));
  return lines.empty() ? fmt::format("{} has had no value yet in this iteration.\n", expression) : lines;
}

}  // namespace pkdb
