#include "engine/ranks/reception.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr size_t kSecretBytes = 16;
constexpr size_t kMostCallers = 4096;
constexpr int kFewDescriptors = 512;
constexpr size_t kLongestSocketFolder = 80;
// For a launcher that does not tell its ranks how many they are.
constexpr auto kWaitForMore = std::chrono::seconds(1);

std::string new_secret() {
  std::string bytes(kSecretBytes, '\0');
  if (getrandom(bytes.data(), bytes.size(), 0) != static_cast<ssize_t>(bytes.size())) fail_errno("getrandom");
  return to_hex(bytes);
}

// In a time that does not depend on where they differ.
bool same_secret(const std::string& shown, const std::string& secret) {
  int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference |= shown.at(i) ^ secret[i];
  return difference == 0;
}

// Other nodes must be able to read the contact file, and a cluster shares its home folders.
std::string contact_parent(bool local_only) {
  const char* const named = std::getenv(local_only ? "TMPDIR" : "HOME");
  std::error_code unusable;
  const std::string path = named != nullptr ? std::filesystem::canonical(named, unusable).string() : "";
  return path.empty() || (local_only && path.size() > kLongestSocketFolder) ? "/tmp" : path;
}

void allow_a_link_for_every_rank() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace

Reception::Reception(const Program& program)
    : local_only_(program.listen.empty()),
      contact_{.rank_secret = new_secret(), .engine_secret = new_secret()} {
  if (program.launcher.empty()) {
    listen_for_children();
    return;
  }
  const std::string& folder = folder_.emplace(contact_parent(local_only_)).path;
  listen(local_only_ ? SocketAddress{folder + "/socket"} : parse_tcp_address(program.listen));
  const Fd file(open(contact_file().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), dump_json(contact_))) fail_errno("cannot write " + contact_file());
}

void Reception::listen(SocketAddress where) {
  listener_ = listen_on(where);
  contact_ = {where.path, where.host, where.port, contact_.rank_secret, contact_.engine_secret};
}

// An abstract socket leaves nothing behind, however pkdb ends.
void Reception::listen_for_children() {
  if (local_only_) listen({"@pkdb-engine-" + new_secret()});
}

void Reception::add_fds(std::vector<int>& fds) const {
  fds.push_back(listener_.get());
  for (const Caller& caller : callers_) fds.push_back(std::max(caller.socket.get(), caller.link.fd()));
}

void Reception::admit(const Deadline& deadline) {
  std::vector<int> fds;
  add_fds(fds);
  if (!wait_readable(fds, deadline)) return;
  // Not sooner: the launcher would hand the limit on to the program.
  if (folder_) allow_a_link_for_every_rank();
  while (Fd socket = accept_from(listener_)) {
    if (socket.get() > kFewDescriptors) allow_a_link_for_every_rank();
    callers_.push_back({std::move(socket)});
    if (callers_.size() > kMostCallers) callers_.pop_front();
  }
  callers_.remove_if([this](Caller& caller) { return hear(caller); });
}

bool Reception::hear(Caller& caller) {
  if (caller.socket) {
    std::string piece(contact_.rank_secret.size() - caller.shown.size(), '\0');
    const ssize_t count = recv(caller.socket.get(), piece.data(), piece.size(), MSG_DONTWAIT);
    if (count <= 0) return count == 0 || (errno != EAGAIN && errno != EINTR);
    caller.shown.append(piece, 0, static_cast<size_t>(count));
    if (caller.shown.size() < contact_.rank_secret.size()) return false;
    if (!same_secret(caller.shown, contact_.rank_secret)) return true;
    caller.link = Link(std::move(caller.socket));
  }
  const std::optional<Json> greeting = caller.link.poll();
  if (!greeting) return !caller.link.open();
  if (!folder_ && !ranks::JoinAsChild::matches(*greeting)) return true;
  no_more_at_ = after(kWaitForMore);
  match(greeting->get<ranks::Greeting>(), [&](const auto& join) { welcome(std::move(caller.link), join); });
  return true;
}

void Reception::welcome(Link link, ranks::JoinAsSupervisor join) {
  link.send(ranks::Welcome{contact_.engine_secret, join.ticket});
  ranks_.at(join.ticket).supervisor = std::move(link);
}

void Reception::welcome(Link link, const ranks::Join& join) {
  const uint64_t number = join.rank.value_or(ranks_.size());
  if (ranks_.contains(number)) fail("the launcher has started two processes as rank {}", number);
  // torchrun starts one node's share of a job, and no other node can reach a Unix socket.
  expected_ = (local_only_ && join.local_size ? join.local_size : join.size).value_or(expected_);
  link.send(ranks::Welcome{contact_.engine_secret, number});
  ranks_[number] = {number, join.host, std::move(link)};
}

void Reception::welcome(Link link, ranks::JoinAsChild join) {
  link.send(ranks::Welcome{contact_.engine_secret});
  children_.push_back({.family = join.family, .pid = join.pid, .supervisor = std::move(link)});
}

size_t Reception::joined() const {
  return std::count_if(ranks_.begin(), ranks_.end(),
                       [](const auto& each) { return each.second.supervisor.open(); });
}

bool Reception::complete() const {
  return joined() == ranks_.size() && (expected_ != 0 ? joined() >= expected_ : passed(no_more_at_));
}

std::string Reception::describe_progress() const {
  if (expected_ == 0) return "pkdb was waiting for its ranks";
  return fmt::format("{} of {} had joined", joined(), counted(expected_, "rank"));
}

std::vector<JoinedRank> Reception::take_ranks() {
  std::vector<JoinedRank> ranks;
  for (auto& entry : ranks_) ranks.push_back(std::move(entry.second));
  folder_.reset();
  callers_.clear();
  listen_for_children();
  return ranks;
}

std::vector<JoinedChild> Reception::take_children() {
  admit(Clock::now());
  return std::exchange(children_, {});
}

}  // namespace pkdb
