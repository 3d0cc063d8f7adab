#include "engine/probes/probe_link.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace pkdb {

bool OpenStop::same_place(size_t one, size_t other) const {
  const probe::Seat& a = seats[one];
  const probe::Seat& b = seats[other];
  return a.leaving == b.leaving && a.early == b.early && (a.leaving || a.site == b.site);
}

std::string_view OpenStop::record(size_t seat) const {
  const probe::Seat& each = seats.at(seat);
  if (each.record_bytes == 0 || each.record > arena.size() ||
      each.record_bytes > arena.size() - each.record) {
    fail("the thread's variables did not fit in the probe's buffer");
  }
  return std::string_view(arena).substr(each.record, each.record_bytes);
}

std::string ProbeLink::read(size_t offset, size_t size) const {
  constexpr size_t kPiece = size_t{4} << 20;
  std::string bytes;
  for (size_t done = 0; done < size; done += kPiece)
    bytes += link_.read(space_, address_ + offset + done, std::min(kPiece, size - done));
  return bytes;
}

void ProbeLink::write_changes(size_t offset, std::string_view now, size_t always) {
  // A write to a GPU is slow to start, so changes that lie close together go as one.
  constexpr size_t kGap = 2048;
  for (size_t first = 0; first < now.size();) {
    size_t end = std::max(first + 1, always);
    for (size_t i = end; i < std::min(now.size(), end + kGap); ++i) {
      if (now[i] != written_[i]) end = i + 1;
    }
    link_.write(space_, address_ + offset + first, now.substr(first, end - first));
    for (first = end; first < now.size() && now[first] == written_[first];) ++first;
  }
  written_ = now;
}

}  // namespace pkdb
