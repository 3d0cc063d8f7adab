#include "engine/ranks/reception.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>

#include "support/error.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr size_t kSecretBytes = 16;
constexpr size_t kMostCallers = 4096;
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

Reception::PrivateFolder::PrivateFolder(const std::string& parent) : path(parent + "/.pkdb-XXXXXX") {
  if (mkdtemp(path.data()) == nullptr) fail_errno("cannot make a folder in " + parent);
}

Reception::PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

Reception::Reception(const std::string& address)
    : folder_(contact_parent(address.empty())),
      local_only_(address.empty()),
      rank_secret_(new_secret()),
      engine_secret_(new_secret()) {
  SocketAddress where = local_only_ ? SocketAddress{folder_.path + "/socket"} : parse_tcp_address(address);
  listener_ = listen_on(where);
  const ranks::Contact contact{where.path, where.host, where.port, rank_secret_, engine_secret_};
  const Fd file(open(contact_file().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), dump_json(contact))) fail_errno("cannot write " + contact_file());
}

void Reception::admit(const Deadline& deadline) {
  std::vector<int> fds = {listener_.get()};
  for (const Caller& caller : callers_) fds.push_back(std::max(caller.socket.get(), caller.link.fd()));
  if (!wait_readable(fds, deadline)) return;
  allow_a_link_for_every_rank();  // Not sooner: the launcher would hand the limit on to the program.
  while (Fd socket = accept_from(listener_)) {
    callers_.push_back({std::move(socket)});
    if (callers_.size() > kMostCallers) callers_.pop_front();
  }
  callers_.remove_if([this](Caller& caller) { return hear(caller); });
}

bool Reception::hear(Caller& caller) {
  if (caller.socket) {
    std::string piece(rank_secret_.size() - caller.shown.size(), '\0');
    const ssize_t count = recv(caller.socket.get(), piece.data(), piece.size(), MSG_DONTWAIT);
    if (count <= 0) return count == 0 || (errno != EAGAIN && errno != EINTR);
    caller.shown.append(piece, 0, static_cast<size_t>(count));
    if (caller.shown.size() < rank_secret_.size()) return false;
    if (!same_secret(caller.shown, rank_secret_)) return true;
    caller.link = Link(std::move(caller.socket));
  }
  const std::optional<Json> greeting = caller.link.poll();
  if (!greeting) return !caller.link.open();
  no_more_at_ = after(kWaitForMore);
  match(greeting->get<ranks::Greeting>(), [&](const auto& join) { welcome(std::move(caller.link), join); });
  return true;
}

void Reception::welcome(Link link, ranks::JoinAsSupervisor join) {
  link.send(ranks::Welcome{engine_secret_, join.ticket});
  ranks_.at(join.ticket).supervisor = std::move(link);
}

void Reception::welcome(Link link, const ranks::Join& join) {
  const uint64_t number = join.rank.value_or(ranks_.size());
  if (ranks_.contains(number)) fail("the launcher has started two processes as rank {}", number);
  // torchrun starts one node's share of a job, and no other node can reach a Unix socket.
  expected_ = (local_only_ && join.local_size ? join.local_size : join.size).value_or(expected_);
  link.send(ranks::Welcome{engine_secret_, number});
  ranks_[number] = {number, join.host, std::move(link)};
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
  return ranks;
}

}  // namespace pkdb
