// What a run's checks have seen, and what has got past them.
//
// "No finding" means something only for the launches that were checked. So every launch that a check concerns
// is entered here, one way or the other, and a run that has gaps does not pass for a clean one.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "engine/checks/check_settings.hpp"
#include "support/json.hpp"

namespace pkdb {

class Coverage {
 public:
  // A program is being told of these checks.
  void note_settings(const CheckSettings& settings) { settings_ = settings; }
  // `names` are those that the kernel goes by, the one to show first. `why` is a clause, such as "it runs in
  // a CUDA graph".
  void note_checked(const std::vector<std::string>& names, uint64_t launches);
  void note_missed(const std::vector<std::string>& names, const std::string& why, uint64_t launches = 1);
  // PyTorch's own, which are no launches of kernels. `set check` knows them as `torch`.
  void note_operations(uint64_t count);
  // `what` may have launched kernels that could not even be counted: "whatever ran after detach".
  void note_unseen(const std::string& what) { unseen_.insert(what); }
  void note_finding() { ++findings_; }
  // Findings that did not stop.
  void note_unshown(uint64_t count) { unshown_ += count; }
  // The hang timeout has been blind.
  void could_not_watch(std::string why);

  // Whether a check was set, or the hang timeout was blind.
  bool has_verdict() const { return settings_ || blind_; }
  bool has_findings() const { return findings_ + unshown_ != 0; }
  bool has_gaps() const;
  // One line, without its end.
  std::string verdict() const;
  Json as_json() const;

 private:
  std::vector<std::string> unused_names() const;
  std::vector<std::string> gaps() const;

  std::optional<CheckSettings> settings_;
  std::map<std::string, uint64_t> checked_;                        // launches, by kernel
  std::map<std::string, std::map<std::string, uint64_t>> missed_;  // launches, by reason and kernel
  std::set<std::string> names_;                                    // of every kernel in either
  uint64_t operations_ = 0;
  uint64_t findings_ = 0;
  uint64_t unshown_ = 0;
  std::set<std::string> unseen_;
  std::optional<std::string> blind_;
};

}  // namespace pkdb
