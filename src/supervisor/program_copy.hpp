// The supervisor's end of the program's copy (src/python/program_copy.cpp), which ends with its link.
#pragma once

#include "protocol/copies.hpp"
#include "support/link.hpp"

namespace pkdb {

class ProgramCopy {
 public:
  explicit operator bool() const { return link_.open(); }
  // Takes the link of a program that is ready to copy itself.
  void begin(Link link);
  void end() { link_.close(); }

  // None if a new copy is needed.
  std::optional<copies::Opened> open(const copies::Open& request, bool is_frozen);
  copies::Heard tell(const copies::Tell& request);

  // Of the program's memory on the host, which the copy's workers must then be given.
  void note_write(const Write& write);

  // The program runs on. A copy that conditions use is kept for a moment, since their next stop comes soon.
  void outdate();
  const Deadline& expiry() const { return expiry_; }
  void expire();

 private:
  Link link_;
  uint64_t serial_ = 0;
  std::vector<Write> written_;
  Deadline fresh_until_;
  bool serves_conditions_ = false;
  Deadline expiry_;  // set once it is out of date
};

}  // namespace pkdb
