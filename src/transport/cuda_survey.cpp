#include "transport/cuda_survey.hpp"

#include <charconv>

#include "support/text.hpp"
#include "transport/cuda_gdb.hpp"

namespace pkdb {
namespace {

constexpr size_t kMostKernels = 16;
constexpr size_t kParameterWords = 48;

// The number that `text` starts with, as in "0x7f00 <gather+240>" and "-8".
std::optional<uint64_t> leading_number(std::string_view text) {
  const bool negative = text.starts_with('-');
  text.remove_prefix(negative ? 1 : 0);
  const bool hexadecimal = text.starts_with("0x");
  text.remove_prefix(hexadecimal ? 2 : 0);
  uint64_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number, hexadecimal ? 16 : 10).ec != std::errc()) return {};
  return negative ? 0 - number : number;
}

std::string text_field(const Json& row, const char* key) {
  const auto found = row.find(key);
  return found != row.end() && found->is_string() ? found->get<std::string>() : "";
}

std::optional<uint64_t> number_field(const Json& row, const char* key) {
  return leading_number(text_field(row, key));
}

// "(16,1,1)"
std::optional<Extent> triple_field(const Json& row, const char* key) {
  const std::string text = text_field(row, key);
  const std::vector<std::string> parts = split(text.empty() ? text : text.substr(1), ',');
  Extent triple{};
  for (size_t i = 0; i < triple.size(); ++i) {
    const auto number = i < parts.size() ? leading_number(parts[i]) : std::nullopt;
    if (!number) return std::nullopt;
    triple[i] = *number;
  }
  return triple;
}

std::optional<uint64_t> value_of(MiSession& mi, const std::string& expression) {
  return number_field(mi.attempt("-data-evaluate-expression " + mi_quote(expression)).fields, "value");
}

// What stands between the last `before` in `text` and the next `end`.
std::string between(const std::string& text, std::string_view before, char end) {
  const size_t at = text.rfind(before);
  if (at == std::string::npos) return "";
  const size_t first = at + before.size();
  return text.substr(first, text.find(end, first) - first);
}

// cuda-gdb merges neighbouring threads that share an address into one row, across blocks too.
std::vector<native::Run> thread_runs(MiSession& mi, uint64_t kernel, const Extent& grid,
                                     const Extent& block) {
  std::vector<native::Run> runs;
  Json rows = table_rows(mi, fmt::format("-cuda-info-threads kernel {}", kernel));
  if (rows.empty() && !mi.attempt(MiSession::console(fmt::format("cuda kernel {}", kernel))).failed)
    rows = table_rows(mi, "-cuda-info-threads");
  for (const Json& row : rows) {
    const auto first_block = triple_field(row, "from_blockIdx");
    const auto first_thread = triple_field(row, "from_threadIdx");
    const auto count = number_field(row, "count");
    const auto address = number_field(row, row.contains("virtual_pc") ? "virtual_pc" : "pc");
    if (!first_block || !first_thread || count.value_or(0) == 0 || !address) continue;
    runs.push_back(
        {number_in(grid, *first_block) * volume(block) + number_in(block, *first_thread), *count, *address});
  }
  return runs;
}

std::optional<native::GpuThread> current_focus(MiSession& mi) {
  const Json focus = mi.attempt("-cuda-focus-query kernel block thread").fields.value("CudaFocus", Json());
  const auto kernel = number_field(focus, "kernel");
  const auto block = triple_field(focus, "blockIdx");
  const auto thread = triple_field(focus, "threadIdx");
  if (!kernel || !block || !thread) return std::nullopt;
  return native::GpuThread{*kernel, *block, *thread};
}

// cuda-gdb focuses on a thread that has faulted. If the warp has exited since, only what it printed tells.
std::optional<native::GpuException> current_fault(MiSession& mi, bool has_focus) {
  const std::string said = mi.said();
  std::string name;
  for (const Json& lane : has_focus ? table_rows(mi, "-cuda-info-lanes") : Json::array()) {
    if (name.empty() && text_field(lane, "exception") != "None") name = text_field(lane, "exception");
  }
  const bool in_focus = !name.empty();
  if (name.empty()) name = between(said, "\nCUDA Exception: ", '\n');
  if (name.empty()) name = between(said, "exception_name=\"", '"');
  if (const size_t at = said.rfind("signal-name=\"CUDA_EXCEPTION"); name.empty() && at != std::string::npos)
    name = between(said.substr(at, said.find('\n', at) - at), "signal-meaning=\"", '"');
  if (name.empty() && said.find("\nAssertion failed.\n") != std::string::npos) name = "Warp Assert";
  if (name.empty()) return std::nullopt;

  std::optional<uint64_t> address = has_focus ? value_of(mi, "$errorpc") : std::nullopt;
  if (address.value_or(0) == 0) address = leading_number(between(said, "was triggered at PC ", '\n'));
  if (address.value_or(0) == 0) address = leading_number(between(said, ",pc=\"", '"'));
  return native::GpuException{name, in_focus, address.value_or(0)};
}

std::vector<uint64_t> current_frames(MiSession& mi) {
  std::vector<uint64_t> frames;
  for (const Json& frame : mi.list_frames("0 31").fields.value("stack", Json::array())) {
    if (const auto address = number_field(frame, "addr")) frames.push_back(*address);
  }
  return frames;
}

}  // namespace

native::Survey survey_cuda(MiSession& mi, bool with_threads) {
  native::Survey survey{.focus = current_focus(mi)};
  survey.fault = current_fault(mi, survey.focus.has_value());
  for (const Json& row : table_rows(mi, "-cuda-info-kernels")) {
    const auto id = number_field(row, "kernel");
    const auto grid = triple_field(row, "gridDim");
    const auto block = triple_field(row, "blockDim");
    const std::string status = text_field(row, "status");
    if (!id || !grid || !block || status == "Pending" || status == "Terminated") continue;
    if (volume(*grid) == 0 || volume(*block) == 0) continue;
    if (survey.kernels.size() == kMostKernels) break;
    const std::string call = text_field(row, "invocation");
    survey.kernels.push_back({*id, text_field(row, "device") + "/" + text_field(row, "grid"),
                              call.substr(0, call.find('(', 1)), *grid, *block});
    if (with_threads) survey.kernels.back().runs = thread_runs(mi, *id, *grid, *block);
  }
  return survey;
}

native::Code locate_cuda_code(MiSession& mi, uint64_t address) {
  // "pipeline(int*) + 384 in section .text._Z8pipelinePi of /tmp/cuda-dbg/7/session1/elf.1.2.o.3hmQ7n"
  const std::string answer =
      mi.attempt(MiSession::console(fmt::format("info symbol {:#x}", address))).console;
  const std::string line = answer.substr(0, answer.find('\n'));
  const std::string_view marker = " in section ";
  const size_t section_at = line.find(marker);
  if (section_at == std::string::npos) return {};
  const std::string place = line.substr(0, section_at);
  const std::string rest = line.substr(section_at + marker.size());
  const std::string section = rest.substr(0, rest.find(' '));
  const size_t file_at = rest.find(" of ");
  const uint64_t start = address - leading_number(between(place, " + ", '\n')).value_or(0);
  native::Code code{.start = start,
                    .name = place.substr(0, place.rfind(" + ")),
                    .symbol = section.starts_with(".text.") ? section.substr(6) : "",
                    .module = file_at == std::string::npos ? "" : rest.substr(file_at + 4)};
  // `Line 16 of "/home/me/gather.py" starts at address ...`
  const std::string source = mi.attempt(MiSession::console(fmt::format("info line *{:#x}", address))).console;
  if (source.starts_with("Line ")) {
    code.line = static_cast<int>(leading_number(source.substr(5)).value_or(0));
    code.file = between(source.substr(0, source.find("\" ")), " of \"", '\n');
  }
  return code;
}

native::ThreadState inspect_cuda_thread(MiSession& mi, const native::InspectThread& request) {
  if (request.focus) {
    const auto& [kernel, block, thread] = *request.focus;
    const std::string focus = fmt::format("cuda kernel {} block ({},{},{}) thread ({},{},{})", kernel,
                                          block[0], block[1], block[2], thread[0], thread[1], thread[2]);
    if (mi.attempt(MiSession::console(focus)).failed) return {};
  }
  native::ThreadState found;
  if (request.frames) found.frames = current_frames(mi);
  for (const std::string& name : request.registers) {
    if (const auto value = value_of(mi, "$" + name)) found.registers[name] = *value & UINT32_MAX;
  }
  if (request.shared)
    found.shared = value_of(mi, fmt::format("*(@shared unsigned long*){}", *request.shared));
  if (request.cluster) {
    // "{x = 4, y = 1, z = 1}", or zeros for a kernel without clusters.
    const std::string size = text_field(mi.attempt("-data-evaluate-expression clusterDim").fields, "value");
    const auto along = [&](const char* axis) { return leading_number(between(size, axis, '}')).value_or(0); };
    found.cluster = {along("x = "), along("y = "), along("z = ")};
  }
  // Their size is not known, and a read that goes past the end fails as a whole.
  for (size_t count = 0; request.parameters && count < kParameterWords; ++count) {
    const auto word =
        value_of(mi, fmt::format("*(@parameter unsigned long*){}", *request.parameters + 8 * count));
    if (!word) break;
    found.parameters.push_back(*word);
  }
  return found;
}

}  // namespace pkdb
