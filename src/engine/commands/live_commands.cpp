// The commands that change and try out kernels while the program keeps its data.
#include <fnmatch.h>

#include <algorithm>
#include <cctype>

#include "engine/commands/commands.hpp"
#include "engine/commands/places.hpp"
#include "engine/live/launch_list.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr int64_t kLaunchesListed = 20;

void need_agent(Session& session, const char* command) {
  if (session.target().program().inspects()) fail("`{}` needs a program that pkdb has started", command);
}

void need_kernel_name(const std::string& text) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; };
  for (const std::string& part : split(text, '.')) {
    if (part.empty() || std::isdigit(static_cast<unsigned char>(part[0])) != 0 ||
        !std::ranges::all_of(part, is_part))
      fail("'{}' is not a kernel's name, such as scale, kernels.scale or Solver.step", text);
  }
}

void list_swaps(Session& session) {
  const std::vector<Swap>& rules = session.shared().swaps.all();
  if (rules.empty()) session.console().line("No kernel is swapped.");
  for (const Swap& each : rules)
    session.console().line(fmt::format("Hotswap {}: {}", each.id, describe(each)));
}

void clear_swaps(Session& session, const std::vector<std::string>& numbers) {
  Swaps& swaps = session.shared().swaps;
  if (numbers.empty() && swaps.all().empty()) return list_swaps(session);
  std::vector<Swap> chosen = numbers.empty() ? swaps.all() : std::vector<Swap>();
  for (const std::string& number : numbers) {
    const auto found = std::ranges::find(swaps.all(), parse_integer(number).value_or(0), &Swap::id);
    if (found == swaps.all().end()) fail("There is no hotswap {}; `hotswap` lists them", number);
    chosen.push_back(*found);
  }
  for (const Swap& each : chosen) {
    if (swaps.remove(each.id))
      session.console().line(fmt::format("Cleared hotswap {}: {}", each.id, describe(each)));
  }
}

void place_swap(Session& session, Swap& swap, const std::string& where) {
  const std::optional<int64_t> line = parse_integer(trim(where.substr(where.rfind(':') + 1)));
  if (!line) fail("'{}' is not a call site; give LINE or FILE:LINE", where);
  // In a kernel a bare line is one of the launching file, since a kernel launches nothing.
  std::string full = where;
  if (const KernelStop* const stop = session.target().kernel_stop();
      stop != nullptr && stop->frame().in_kernel && where.find(':') == std::string::npos) {
    const auto launcher = std::ranges::find(stop->frames(), false, &Frame::in_kernel);
    if (launcher != stop->frames().end()) full = launcher->file + ":" + where;
  }
  Place place;
  try {
    place = resolve_place(session, full);
  } catch (const Error& error) {
    fail("'{}' is not a call site: {}", where, error.what());
  }
  if (place.in_kernel) {
    session.console().line(
        fmt::format("Line {} of {} is kernel code; the rule holds only if that launches {}.", *line,
                    base_name(place.file), swap.old));
  }
  swap.file = place.file;
  swap.line = static_cast<int>(*line);
}

void hotswap(Session& session, const std::string& argument) {
  need_agent(session, "hotswap");
  if (argument.empty()) return list_swaps(session);
  const auto [old_name, rest] = split_first_word(argument);
  const auto [new_name, where] = split_first_word(rest);
  // A kernel may well be called clear.
  if (old_name == "clear" && (rest.empty() || parse_integer(new_name)))
    return clear_swaps(session, split_words(rest));
  if (new_name.empty()) fail("Usage: hotswap OLD NEW [LINE | FILE:LINE], hotswap clear [N], or hotswap");
  need_kernel_name(old_name);
  need_kernel_name(new_name);
  Swap swap{.old = old_name, .new_ = new_name};
  if (!where.empty()) place_swap(session, swap, where);
  if (session.target().state() == Target::State::kAtHost)
    session.target().link().ask_agent(questions::CheckSwap{old_name, new_name});
  const Swap& added = session.shared().swaps.add(std::move(swap));
  session.console().line(fmt::format("Hotswap {}: {}", added.id, describe(added)));
}

void reload_kernels(Session& session, const std::string& kernel) {
  need_agent(session, "reload");
  if (!kernel.empty()) need_kernel_name(kernel);
  if (const KernelStop* const stop = session.target().kernel_stop()) {
    // The agent is frozen, and could not say this until the launch has ended.
    for (const Frame& frame : stop->frames()) {
      if (!frame.in_kernel || !frame.file.ends_with(".py")) continue;
      const evaluator::Listing source = session.shared().evaluator.ask(evaluator::Source{frame.file});
      if (source.problem) fail("{}. Nothing is reloaded.", *source.problem);
    }
    session.console().line("This launch keeps its code; the source is reloaded when it ends.");
  }
  session.targets().merge_all_output();
  for (const auto& target : session.targets().all()) target->reload(kernel);
}

void show_launches(Session& session, const std::string& argument) {
  need_agent(session, "launches");
  const int64_t most = argument.empty() ? kLaunchesListed : parse_integer(argument).value_or(0);
  if (most < 1) fail("Usage: launches [COUNT]");
  session.console().write(list_launches(session.target().link().recent_launches(most)));
}

void show_kernels(Session& session, const std::string& pattern) {
  need_agent(session, "kernels");
  const Inventory& inventory = session.target().inventory();
  const Inventory::Census census = inventory.count_launches(session.target().link());
  if (census.kernels.empty()) return session.console().line("No kernel has been defined yet.");
  const std::string glob = pattern.find_first_of("*?[") == std::string::npos ? "*" + pattern + "*" : pattern;
  const auto matches = [&](const std::string& text) { return fnmatch(glob.c_str(), text.c_str(), 0) == 0; };
  std::vector<std::vector<std::string>> rows = {{"Kernel", "Language", "Place", "Launches"}};
  for (const agent::DefinedKernel& kernel : census.kernels) {
    if (!matches(kernel.name) && !matches(base_name(kernel.file))) continue;
    rows.push_back({kernel.name, kernel.language, kernel.line > 0 ? inventory.place_of(kernel) : "-",
                    fmt::format("{}{}", kernel.launches, census.is_exact ? "" : " or more")});
  }
  if (rows.size() == 1) return session.console().line(fmt::format("No kernel matches '{}'.", pattern));
  session.console().write(as_table(rows));
}

// The agent needs the launch's inputs, so the launch is given up and made again.
void with_inputs(Session& session, const std::string& /*argument*/) {
  session.target().travel({.kind = Travel::Kind::kCommand, .text = session.last_command});
}

}  // namespace

CommandGroup live_commands() {
  return {
      "Live code",
      {
          {{"hotswap", "swap_kernels"},
           "[OLD NEW [LINE | FILE:LINE] | clear [N]]",
           "Launch NEW in place of OLD, everywhere or at that call; list the rules; or remove them.",
           hotswap,
           hotswap},
          {{"reload"},
           "[KERNEL]",
           "Take the edited source of every kernel, or of one and its helpers, for the next launches.",
           reload_kernels,
           reload_kernels},
          {{"parallel_launch"},
           "[reduce|scan] KERNEL [SPACE] POLICY [ARG]... ; ...",
           "Run the entries at the same time, each on its own copy of the data, and compare what they "
           "give. ARG is NAME=EXPRESSION or NAME; only mut:ARG is written back to the program.",
           to_agent,
           nullptr},
          {{"compare"},
           "KERNEL[@SPACE]...",
           "Before or during a launch: parallel_launch of its own kernel and of each one named, with its "
           "arguments.",
           to_agent,
           with_inputs},
          {{"diverge"},
           "KERNEL[@SPACE]",
           "Before or during a launch: stop at the first statement at which it differs from that kernel's "
           "launch. @SPACE alone means the same kernel there.",
           to_agent,
           with_inputs},
          {{"verify"},
           "ARRAY = EXPRESSION",
           "Before or during a launch: compare what it will leave in the array with the expression, "
           "evaluated on its inputs, and stop at the store of the worst element.",
           to_agent,
           with_inputs},
          {{"launches"},
           "[COUNT]",
           "List the latest launches: kernel, space, range or grid, and call site.",
           show_launches,
           show_launches},
          {{"kernels"},
           "[PATTERN]",
           "List the kernels defined so far: name, language, place and launches. PATTERN is a part of a "
           "kernel's name or of its file's, or the whole with * and ?.",
           show_kernels,
           show_kernels},
      }};
}

}  // namespace pkdb
