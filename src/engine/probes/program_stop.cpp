#include "engine/probes/program_stop.hpp"

#include <fmt/ranges.h>

#include "probe/gates.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {

void ProgramStop::reread() {
  debug_launch_.link().write(MemorySpace::kDevice,
                             debug_launch_.control().address() + offsetof(probe::GateReport, assigned), "\1");
  ProbeStop::reread();
}

std::string ProgramStop::announcement() {
  std::string text = ProbeStop::announcement();
  for (const std::string& remark : debug_launch_.take_remarks()) text += remark + "\n";
  return text;
}

std::string ProgramStop::describe_focus() {
  return fmt::format("{}, {}", frames_[kernel_depth_ - 1].function,
                     debug_launch_.iterations().describe(member().iteration));
}

std::vector<KernelThread> ProgramStop::threads() {
  const IterationSpace& programs = debug_launch_.iterations();
  return {{.is_focus = true,
           .iteration = "program " + programs.name(member().iteration),
           .frames = {frames_.begin(), frames_.begin() + static_cast<ptrdiff_t>(kernel_depth_)}}};
}

std::string ProgramStop::survey() {
  const uint64_t partitions = debug_launch_.tables().gated->partitions;
  std::string text = counted(programs(), "program") + "\n";
  for (uint64_t partition = 0; partition < partitions; ++partition) {
    if (partitions > 1)
      text += partition == 0 ? "Default partition:\n" : fmt::format("Worker {}:\n", partition);
    std::map<uint16_t, std::vector<uint64_t>> by_place;
    uint64_t program = 0;
    for (const uint16_t where : debug_launch_.control().read_where(partition * programs(), programs()))
      by_place[where].push_back(program++);
    for (const auto& [where, programs_there] : by_place) {
      const bool is_checked = debug_launch_.tables().is_checked;
      const std::string place = where == probe::kIdle ? "<finished>"
                                : where != probe::kNotStarted
                                    ? debug_launch_.tables().place_of(where - 1).describe()
                                : is_checked ? "<not tracked in a checked launch>"
                                             : "<not started>";
      const bool has_focus =
          where == member().site + 1 &&
          std::binary_search(programs_there.begin(), programs_there.end(), member().iteration);
      text += fmt::format("{} {}: {}, from {}\n", has_focus ? '*' : ' ', place,
                          counted(programs_there.size(), "program"),
                          debug_launch_.iterations().name(programs_there[0]));
    }
  }
  return text;
}

uint64_t ProgramStop::active_threads() {
  const std::vector<uint16_t> standing = debug_launch_.control().read_where(0, programs());
  return debug_launch_.tables().gated->threads * std::ranges::count_if(standing, is_in_kernel);
}

void ProgramStop::focus_native_debugger() {
  native::FocusGpuThread request;
  std::ranges::copy(debug_launch_.iterations().index_of(member().iteration), request.block.begin());
  debug_launch_.link().request(request);
}

bool ProgramStop::focus_thread(uint32_t /*number*/) {
  fail("A program's threads stop together and share its tiles; `program X [Y [Z]]` moves to another program");
}

bool ProgramStop::focus_gpu_thread(const std::vector<int64_t>& /*block*/,
                                   const std::vector<int64_t>& /*thread*/) {
  return focus_thread(0);
}

std::string ProgramStop::how_to_catch(uint64_t iteration) const {
  std::vector<std::string> terms;
  for (const int64_t index : debug_launch_.iterations().index_of(iteration))
    terms.push_back(fmt::format("program_id({}) == {}", terms.size(), index));
  const std::string file = frames_[0].file == frame().file ? "" : base_name(frames_[0].file) + ":";
  return fmt::format("break {}{} if {}", file, frames_[0].line, fmt::join(terms, " and "));
}

std::unique_ptr<KernelStop> stop_at_probe(SharedState& shared, DebugLaunch& launch, OpenStop open,
                                          Arrival arrival) {
  if (launch.tables().gated)
    return std::make_unique<ProgramStop>(shared, launch, std::move(open), std::move(arrival));
  return std::make_unique<ProbeStop>(shared, launch, std::move(open), std::move(arrival));
}

}  // namespace pkdb
