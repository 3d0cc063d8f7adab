// Admits the ranks of one run, and then its child processes. launcher.hpp has the policy for ranks. A child's
// supervisor shows the same secret, which it has from the door (supervisor/door.hpp).
#pragma once

#include <list>
#include <map>

#include "engine/target_link.hpp"
#include "support/private_folder.hpp"
#include "support/sockets.hpp"

namespace pkdb {

class Reception {
 public:
  // For ranks it listens on a private Unix socket, or on `program.listen`. Throws Error.
  explicit Reception(const Program& program);

  std::string contact_file() const { return folder_ ? folder_->path + "/contact" : ""; }
  // Deals with what arrives first, or returns at the deadline. Throws Error if two claim to be one rank.
  void admit(const Deadline& deadline);
  bool complete() const;
  // "2 of 4 ranks had joined"
  std::string describe_progress() const;
  // No rank is admitted afterwards.
  std::vector<JoinedRank> take_ranks();

  const ranks::Contact& contact() const { return contact_; }
  void add_fds(std::vector<int>& fds) const;
  // Those that have come since the last call, without their numbers. Never waits.
  std::vector<JoinedChild> take_children();

 private:
  struct Caller {
    Fd socket;  // until it has shown the secret
    std::string shown;
    Link link;
  };

  // Returns whether the caller is done with, admitted or not.
  bool hear(Caller& caller);
  void welcome(Link link, const ranks::Join& join);
  void welcome(Link link, ranks::JoinAsSupervisor join);
  void welcome(Link link, ranks::JoinAsChild join);
  void listen(SocketAddress where);
  void listen_for_children();
  size_t joined() const;

  std::optional<PrivateFolder> folder_;  // while ranks are admitted
  bool local_only_;
  ranks::Contact contact_;
  Fd listener_;
  std::list<Caller> callers_;
  std::map<uint64_t, JoinedRank> ranks_;
  std::vector<JoinedChild> children_;
  size_t expected_ = 0;  // 0: the launcher does not say
  Deadline no_more_at_;
};

}  // namespace pkdb
