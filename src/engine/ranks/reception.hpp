// Admits the ranks of one run. launcher.hpp has the policy.
#pragma once

#include <list>
#include <map>

#include "engine/target_link.hpp"

namespace pkdb {

class Reception {
 public:
  // Listens on a private Unix socket, or on `address` if it is not empty. Throws Error.
  explicit Reception(const std::string& address);

  std::string contact_file() const { return folder_.path + "/contact"; }
  // Deals with what arrives first, or returns at the deadline. Throws Error if two claim to be one rank.
  void admit(const Deadline& deadline);
  bool complete() const;
  // "2 of 4 ranks had joined"
  std::string describe_progress() const;
  std::vector<JoinedRank> take_ranks();

 private:
  struct PrivateFolder {
    explicit PrivateFolder(const std::string& parent);
    PrivateFolder(const PrivateFolder&) = delete;
    PrivateFolder& operator=(const PrivateFolder&) = delete;
    ~PrivateFolder();
    std::string path;
  };

  struct Caller {
    Fd socket;  // until it has shown the secret
    std::string shown;
    Link link;
  };

  // Returns whether the caller is done with, admitted or not.
  bool hear(Caller& caller);
  void welcome(Link link, const ranks::Join& join);
  void welcome(Link link, ranks::JoinAsSupervisor join);
  size_t joined() const;

  PrivateFolder folder_;
  bool local_only_;
  std::string rank_secret_;
  std::string engine_secret_;
  Fd listener_;
  std::list<Caller> callers_;
  std::map<uint64_t, JoinedRank> ranks_;
  size_t expected_ = 0;  // 0: the launcher does not say
  Deadline no_more_at_;
};

}  // namespace pkdb
