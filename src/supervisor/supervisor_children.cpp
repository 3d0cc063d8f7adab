// The supervisor's part in the program's descendants: it admits those that ask, and tells of the rest.
#include "supervisor/supervisor.hpp"

namespace pkdb {

Done Supervisor::answer(const supervisor::AdmitChildren& request) {
  door_.emplace(request.engine, request.family);
  return {};
}

bool Supervisor::hear_of_children(const Json& message) {
  if (agent::Exiting::matches(message)) {
    is_exiting_ = true;
    watch_descendants();
  } else if (door_ && agent::OpenDoor::matches(message)) {
    const auto request = message.get<agent::OpenDoor>();
    door_->open(request.name, request.token);
  } else if (door_ && agent::WatchChildren::matches(message)) {
    watch_descendants();
    descendants_.reset();
    if (message.get<agent::WatchChildren>().on) descendants_.emplace(pid_, door_->name());
    watch_descendants();
  }
  return agent::OpenDoor::matches(message) || agent::WatchChildren::matches(message);
}

void Supervisor::report_unchecked(const std::string& what, const std::string& detail) {
  descendants_.reset();
  engine_.send(supervisor::Notice{fmt::format("pkdb: {} is not checked: {:.200}", what, detail)});
  engine_.send(supervisor::Relayed{agent::Unseen{what}});
}

void Supervisor::watch_descendants() {
  if (!descendants_ || !door_) return;
  std::optional<std::string> detail = descendants_->look();
  if (door_->take_refusal() && !detail) detail = "it is another user's, or in a container of its own";
  if (detail) report_unchecked("whatever runs in a child process that pkdb has not reached", *detail);
}

// The run ends with the program, as it would without pkdb. Workers that end with their parent take a moment.
void Supervisor::await_orphans() {
  constexpr auto kTimeToFollowParent = std::chrono::seconds(5);
  if (!descendants_ || !is_exiting_ || is_guest_) return;
  copy_.end();
  for (const Deadline deadline = after(kTimeToFollowParent); descendants_ && !has_hung_up(engine_.fd());) {
    watch_descendants();
    const std::optional<std::string> orphan =
        descendants_ ? descendants_->one_with_framework() : std::nullopt;
    if (!orphan) return;
    if (passed(deadline)) report_unchecked("whatever a child process runs after the program's end", *orphan);
    wait_readable({}, after(std::chrono::milliseconds(10)));
  }
}

}  // namespace pkdb
