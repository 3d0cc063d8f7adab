// The supervisor's part in stops: hearing of a parked kernel, and reaching the program's memory.
#include "supervisor/supervisor.hpp"

namespace pkdb {
namespace {

// Twice this, as hexadecimal text, must fit in a message.
constexpr size_t kLargestRead = kMaxMessageBytes / 2 - 1024;

Space space_of(MemorySpace space) {
  return space == MemorySpace::kHost     ? Space::kHost
         : space == MemorySpace::kShared ? Space::kShared
                                         : Space::kDevice;
}

// With no debugger and no debug launch, as at a hang that gdb could not look at.
HostMemory running_program(pid_t pid, Space space) {
  if (space != Space::kHost) fail("this array is on a GPU, and no native debugger holds the program");
  return HostMemory(pid);
}

}  // namespace

void Supervisor::watch_launches() {
  for (auto& [socket, orders] : reporter_.take_launches())
    launches_.emplace_back(std::move(socket), orders, [this] { attend_while_waiting(); });
  for (MailboxLink& launch : launches_) {
    if (launch.poll()) {
      pass_on_agent_messages();  // What the agent said before the stop must arrive before it.
      engine_.send(supervisor::Parked{});
    }
  }
  launches_.remove_if([](const MailboxLink& launch) { return !launch.open(); });
}

void Supervisor::attend_while_waiting() {
  watch_debugger();
  if (debugger_ && debugger_->frozen()) fail("the native debugger has stopped the program");
  if (has_hung_up(engine_.fd()) || !process_alive(pid_)) fail("the program has ended");
}

MailboxLink* Supervisor::parked_launch() {
  const auto found = std::find_if(launches_.rbegin(), launches_.rend(), std::mem_fn(&MailboxLink::is_parked));
  return found != launches_.rend() ? &*found : nullptr;
}

// The service of a launch that has only just been heard has yet to connect.
MailboxLink* Supervisor::served_launch(uint64_t orders) {
  for (const Deadline deadline = after(std::chrono::seconds(2));; watch_reporter()) {
    watch_launches();
    const auto launch = std::ranges::find(launches_, orders, &MailboxLink::orders);
    if (launch != launches_.end()) return &*launch;
    const bool runs = agent_.open() && !(debugger_ && debugger_->frozen()) && process_alive(pid_);
    if (!runs || !board_ || !board_->is_heard() || passed(deadline)) return nullptr;
    wait_readable(reporter_.fds(), after(std::chrono::milliseconds(1)));
  }
}

supervisor::Board Supervisor::answer(supervisor::HearBoard) {
  return board_ ? board_->hear() : supervisor::Board{};
}

void Supervisor::thaw() {
  if (std::exchange(is_frozen_briefly_, false)) answer(supervisor::Resume{});
}

// A launch's service is frozen with the rest of the program, so a debugger that holds it comes first.
Transport* Supervisor::transport(MailboxLink* launch) {
  thaw();
  if (debugger_ && debugger_->frozen()) return &*debugger_;
  return launch;
}

BytesRead Supervisor::answer(const Read& request) {
  const Space space = space_of(request.space);
  Transport* const way = transport(parked_launch());
  std::string bytes;
  for (const auto& [address, size] : request.ranges) {
    if (size > kLargestRead - bytes.size()) fail("at most {} bytes can be read at once", kLargestRead);
    if (size == 0) continue;
    bytes +=
        way != nullptr ? way->read(space, address, size) : running_program(pid_, space).read(address, size);
  }
  return {{std::move(bytes)}};
}

Done Supervisor::answer(const Write& request) {
  const Space space = space_of(request.space);
  const std::string& bytes = request.bytes.data;
  Transport* const way = transport(parked_launch());
  way != nullptr ? way->write(space, request.address, bytes)
                 : running_program(pid_, space).write(request.address, bytes);
  copy_.note_write(request);
  return {};
}

supervisor::Written Supervisor::answer(const supervisor::WriteOrders& request) {
  MailboxLink* const launch = served_launch(request.orders);
  // Only while the launch lasts, since its memory then becomes another's.
  if (launch == nullptr) return {false};
  Transport* const way = transport(launch);
  try {
    for (size_t left = request.pieces.size(); const auto& [offset, bytes] : request.pieces) {
      if (--left != 0 && way == launch) {
        launch->write_ahead(space_of(request.space), request.orders + offset, bytes.data);
      } else {
        way->write(space_of(request.space), request.orders + offset, bytes.data);
      }
    }
  } catch (const Error&) {
    if (launch->open()) throw;
  }
  return {launch->open()};
}

Done Supervisor::answer(supervisor::GoOn) {
  copy_.outdate();
  thaw();
  if (MailboxLink* const launch = parked_launch()) launch->resume();
  return {};
}

}  // namespace pkdb
