// The editor's lists of breakpoints, kept as entries of the engine's one table.
#include "dap/adapter.hpp"
#include "engine/commands/commands.hpp"
#include "engine/commands/places.hpp"
#include "support/text.hpp"

namespace pkdb::dap {
namespace {

struct HitRule {
  int64_t ignored = 0;
  int64_t period = 0;  // as in Wish
};

HitRule parse_hit_condition(const std::string& typed) {
  const std::string_view text = trim(typed);
  if (text.empty()) return {};
  const size_t digits = std::min(text.find_first_of("0123456789"), text.size());
  const std::string_view test = trim(text.substr(0, digits));
  const int64_t count = parse_integer(text.substr(digits)).value_or(-1);
  if (test == ">" && count >= 0) return {count, 0};
  if (test == ">=" && count >= 1) return {count - 1, 0};
  if (test == "%" && count >= 1) return {count - 1, count};
  if ((test.empty() || test == "=" || test == "==") && count >= 1) return {count - 1, -1};
  fail("A hit condition is N, == N, >= N, > N or % N, not '{}'", text);
}

Evaluator& evaluator_for_places(Adapter& adapter) {
  if (adapter.session) return adapter.session->shared().evaluator;
  if (!adapter.early_evaluator) adapter.early_evaluator = std::make_unique<Evaluator>(adapter.installation);
  return *adapter.early_evaluator;
}

Place place_of_wish(Adapter& adapter, const Wish& wish) {
  if (wish.list == kFunctionList) return resolve_place(adapter.running_session(), wish.asked.text("name"));
  const int line = wish.asked.number("line") + 1 - adapter.first_line;
  const evaluator::Place place = evaluator_for_places(adapter).ask(evaluator::FindPlace{wish.list, line});
  return {place.file, place.line, "", place.kernel};
}

void grant(Adapter& adapter, Wish& wish) {
  wish.told = {{"id", wish.id}, {"verified", false}};
  try {
    const HitRule rule = parse_hit_condition(wish.asked.text("hitCondition", ""));
    const std::string condition(trim(wish.asked.text("condition", "")));
    wish.asked.text("logMessage", "");  // Its type is checked now, not at a stop.
    if (!condition.empty()) evaluator_for_places(adapter).ask(evaluator::Syntax{condition});
    Breakpoint* added = nullptr;
    if (wish.list == kDataList) {
      if (wish.asked.text("accessType", "write") != "write") fail("Only writes can be watched");
      added = &add_watchpoint(adapter.running_session(), wish.asked.text("dataId"), condition);
    } else {
      const Place place = place_of_wish(adapter, wish);
      wish.told["line"] = place.line - 1 + adapter.first_line;
      wish.told["source"] = {{"path", wish.list == kFunctionList ? place.file : wish.list}};
      if (adapter.session) {
        added = &adapter.session->shared().breakpoints.add({.file = place.file,
                                                            .line = place.line,
                                                            .function = place.function,
                                                            .in_kernel = place.in_kernel});
      }
    }
    if (added != nullptr) {
      added->condition = condition;
      added->ignore = rule.ignored;
      wish.engine_id = added->id;
    }
    wish.period = rule.period;
    wish.told["verified"] = true;
  } catch (const Error& error) {
    wish.told["message"] = error.what();
  }
}

// One that is asked for again keeps its id and its count of hits.
Json replace_list(Adapter& adapter, const std::string& list, const std::vector<Arguments>& asked) {
  const auto others = std::stable_partition(adapter.wishes.begin(), adapter.wishes.end(),
                                            [&](const Wish& each) { return each.list == list; });
  std::vector<Wish> old(adapter.wishes.begin(), others);
  adapter.wishes.erase(adapter.wishes.begin(), others);
  Breakpoints* const table = adapter.session ? &adapter.session->shared().breakpoints : nullptr;
  Json told = Json::array();
  for (const Arguments& each : asked) {
    const auto same = std::find_if(old.begin(), old.end(), [&](const Wish& wish) {
      return wish.asked.json() == each.json() && table != nullptr && table->find(wish.engine_id) != nullptr;
    });
    Wish wish = same != old.end() ? *same : Wish{.id = ++adapter.last_wish, .list = list, .asked = each};
    if (same != old.end()) {
      old.erase(same);
    } else {
      grant(adapter, wish);
    }
    told.push_back(wish.told);
    adapter.wishes.push_back(std::move(wish));
  }
  if (table == nullptr) return {{"breakpoints", told}};
  for (const Wish& wish : old) table->remove(wish.engine_id);
  for (const auto& target : adapter.session->targets().all()) {
    if (target->is_under_way() && !target->ignores_interrupt()) target->run_on();
  }
  return {{"breakpoints", told}};
}

Json set_breakpoints(Adapter& adapter, const Arguments& arguments) {
  return replace_list(adapter, arguments.object("source").text("path"), arguments.objects("breakpoints"));
}

Json set_function_breakpoints(Adapter& adapter, const Arguments& arguments) {
  return replace_list(adapter, kFunctionList, arguments.objects("breakpoints"));
}

Json set_data_breakpoints(Adapter& adapter, const Arguments& arguments) {
  return replace_list(adapter, kDataList, arguments.objects("breakpoints"));
}

Json data_breakpoint_info(Adapter& adapter, const Arguments& arguments) {
  std::string element = arguments.text("name");
  if (const int reference = arguments.number("variablesReference", 0); reference != 0) {
    const Handle& parent = adapter.handle(reference);
    if (parent.children.contains(element)) element = parent.children.at(element);
    // The element will be looked up in the selected frame.
    adapter.session->targets().select(adapter.target_of(parent));
    select_frame(adapter.target_of(parent), parent.frame);
    adapter.console_frame = 0;
  }
  if (!element.ends_with(']'))
    return {{"dataId", nullptr}, {"description", "Only an array's element can be watched"}};
  return {{"dataId", element}, {"description", element}, {"accessTypes", Json::array({"write"})}};
}

Json set_exception_breakpoints(Adapter& adapter, const Arguments& arguments) {
  const std::vector<std::string> filters = arguments.texts("filters");
  adapter.stops_on_uncaught = std::count(filters.begin(), filters.end(), "uncaught") != 0;
  return nullptr;
}

}  // namespace

void place_early_wishes(Adapter& adapter) {
  for (Wish& wish : adapter.wishes) {
    const Json before = wish.told;
    grant(adapter, wish);
    if (wish.told != before)
      adapter.events_after_response.emplace_back("breakpoint",
                                                 Json{{"reason", "changed"}, {"breakpoint", wish.told}});
  }
}

Handlers breakpoint_requests() {
  return {{"setBreakpoints", set_breakpoints},
          {"setFunctionBreakpoints", set_function_breakpoints},
          {"setDataBreakpoints", set_data_breakpoints},
          {"dataBreakpointInfo", data_breakpoint_info},
          {"setExceptionBreakpoints", set_exception_breakpoints}};
}

}  // namespace pkdb::dap
