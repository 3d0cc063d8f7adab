// The engine's end of one launch's probes. It keeps its orders in the terms of src/probe/layout.hpp, whatever
// the kernel's own control block looks like.
#pragma once

#include <memory>

#include "engine/probes/probe_tables.hpp"
#include "engine/target_link.hpp"
#include "probe/layout.hpp"

namespace pkdb {

// The open stop, as the kernel has published it.
struct OpenStop {
  probe::Stop stop{};
  std::vector<probe::Seat> seats;
  std::string arena;

  bool parked(size_t seat) const { return seat < seats.size() && seats[seat].serial == stop.serial; }
  bool same_place(size_t one, size_t other) const;
  // Throws Error if the thread could not publish it.
  std::string_view record(size_t seat) const;
};

class ProbeLink {
 public:
  virtual ~ProbeLink() = default;

  bool placed() const { return address_ != 0; }
  void place_at(uint64_t address) { address_ = address; }

  // Our copy. The kernel sees changes after `write_orders`.
  probe::Orders& orders() { return *orders_; }
  // The reply to the agent's `launch`.
  virtual Json opening() = 0;
  virtual void write_orders() = 0;
  // The orders that are written next are for a move from the open stop.
  virtual void begin_course() {}
  // Takes in what the focus has done to the step in progress.
  virtual void read_step() {}

  virtual OpenStop read_stop() = 0;
  // Whether the trap has come from a stop that has been dealt with.
  virtual bool is_echo(const OpenStop& /*open*/) { return false; }
  // What a check has found in this seat: one thing, or a write for each watchpoint.
  virtual std::vector<probe::Finding> read_findings(uint32_t seat) = 0;
  // A parked thread's frames, innermost first.
  virtual std::vector<Frame> frames(const OpenStop& open, uint32_t seat) const = 0;
  // The frames that outer code has published for the launch in progress.
  virtual std::vector<Frame> outer_frames() { return {}; }
  // Where each of the launch's threads from `first` stands; fewer if the table ends before them.
  virtual std::vector<uint16_t> read_where(uint64_t first, uint64_t count) = 0;
  // None if the launch is too large for it to have been noted.
  virtual std::optional<bool> has_finished(uint64_t iteration) = 0;

 protected:
  ProbeLink(TargetLink& link, std::string space) : link_(link), space_(std::move(space)) {}

  std::string read(size_t offset, size_t size) const;
  template <class T>
  std::vector<T> read_items(size_t offset, size_t count) const {
    std::vector<T> items(count);
    read(offset, count * sizeof(T)).copy(reinterpret_cast<char*>(items.data()), count * sizeof(T));
    return items;
  }
  // Writes what differs from `written_`, and the first `always` bytes, which the kernel may have changed.
  void write_changes(size_t offset, std::string_view now, size_t always);

  TargetLink& link_;
  std::string space_;
  uint64_t address_ = 0;
  std::unique_ptr<probe::Orders> orders_ = std::make_unique<probe::Orders>();
  std::string written_;
};

}  // namespace pkdb
