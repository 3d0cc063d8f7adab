// The engine's end of one launch's probes. It keeps its orders in the terms of src/probe/layout.hpp, whatever
// the kernel's own control block looks like.
#pragma once

#include <map>
#include <memory>

#include "engine/probes/probe_tables.hpp"
#include "engine/target_link.hpp"
#include "probe/layout.hpp"

namespace pkdb {

// The open stop, as the kernel has published it.
struct OpenStop {
  probe::Stop stop{};
  std::vector<probe::Member> members;
  std::string scalars;                              // of a gated variant's arena
  mutable std::map<uint32_t, std::string> records;  // of any other's, by member, once they are needed

  bool parked(size_t member) const {
    return member < members.size() && members[member].serial == stop.serial;
  }
  bool same_place(size_t one, size_t other) const;
};

// Of an entry of `read_where`.
inline bool is_in_kernel(uint16_t where) {
  return where != probe::kNotStarted && where != probe::kIdle;
}

class ProbeLink {
 public:
  virtual ~ProbeLink() = default;

  bool placed() const { return address_ != 0; }
  uint64_t address() const { return address_; }
  void place_at(uint64_t address) { address_ = address; }

  // Our copy. The kernel sees changes after `write_orders`.
  probe::Orders& orders() { return *orders_; }
  virtual agent::Opening opening() = 0;
  // False if the launch has ended.
  virtual bool write_orders() = 0;
  // The orders that are written next are for a move from the open stop.
  virtual void begin_move() {}
  // Takes in what the focus has done to the step in progress.
  virtual void read_step() {}
  // Likewise where a kernel with parallel loops has moved the focus to (probe/lowered_loops.hpp).
  virtual void read_focus() {}

  virtual OpenStop read_stop() = 0;
  // What a check has found in this member: one thing, or a write for each watchpoint.
  virtual std::vector<probe::Finding> read_findings(uint32_t member) = 0;
  // A parked thread's frames, innermost first.
  virtual std::vector<Frame> frames(const OpenStop& open, uint32_t member) const = 0;
  // The frames that outer code has published for the launch in progress.
  virtual std::vector<Frame> outer_frames() { return {}; }
  // Where each of the launch's threads from `first` stands; fewer if the table ends before them.
  virtual std::vector<uint16_t> read_where(uint64_t first, uint64_t count) = 0;
  // None if the launch is too large for it to have been noted.
  virtual std::optional<bool> has_finished(uint64_t iteration) = 0;

 protected:
  using Pieces = decltype(supervisor::WriteOrders::pieces);

  ProbeLink(TargetLink& link, MemorySpace space, size_t orders_offset)
      : link_(link), space_(space), orders_offset_(orders_offset) {}

  std::string read(size_t offset, size_t size) const;
  template <class T>
  std::vector<T> read_items(size_t offset, size_t count) const {
    std::vector<T> items(count);
    read(offset, count * sizeof(T)).copy(reinterpret_cast<char*>(items.data()), count * sizeof(T));
    return items;
  }
  // For a block of this size whose orders are `written_`.
  agent::Opening describe_block(uint64_t bytes) const;
  // Adds to `pieces` what differs from `written_`, and the first `always` bytes, which the kernel may change.
  void find_changes(std::string_view now, size_t always, Pieces& pieces);
  // Writes them into the orders, in turn.
  bool write_pieces(const Pieces& pieces);

  TargetLink& link_;
  MemorySpace space_;
  size_t orders_offset_;
  uint64_t address_ = 0;
  std::unique_ptr<probe::Orders> orders_ = std::make_unique<probe::Orders>();
  std::string written_;
};

}  // namespace pkdb
