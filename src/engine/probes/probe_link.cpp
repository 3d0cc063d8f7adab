#include "engine/probes/probe_link.hpp"

#include <algorithm>

namespace pkdb {

bool OpenStop::same_place(size_t one, size_t other) const {
  const probe::Member& a = members[one];
  const probe::Member& b = members[other];
  return a.leaving == b.leaving && a.early == b.early && (a.leaving || a.site == b.site);
}

std::string ProbeLink::read(size_t offset, size_t size) const {
  constexpr size_t kPiece = size_t{4} << 20;
  std::string bytes;
  for (size_t done = 0; done < size; done += kPiece)
    bytes += link_.read(space_, address_ + offset + done, std::min(kPiece, size - done));
  return bytes;
}

agent::Opening ProbeLink::describe_block(uint64_t bytes) const {
  // The block starts as zeros, and these bytes are copied into it at every launch.
  return {.orders = Bytes{written_.substr(0, written_.find_last_not_of('\0') + 1)},
          .orders_offset = orders_offset_,
          .orders_bytes = written_.size(),
          .bytes = bytes};
}

bool ProbeLink::write_pieces(const Pieces& pieces) {
  return link_.request(supervisor::WriteOrders{space_, address_ + orders_offset_, pieces}).written;
}

void ProbeLink::find_changes(std::string_view now, size_t always, Pieces& pieces) {
  // Each piece is a round trip, so changes that lie close together go as one.
  constexpr size_t kGap = 256;
  for (size_t first = 0; first < now.size();) {
    size_t end = std::max(first + 1, always);
    for (size_t i = end; i < std::min(now.size(), end + kGap); ++i) {
      if (now[i] != written_[i]) end = i + 1;
    }
    pieces.emplace_back(first, Bytes{std::string(now.substr(first, end - first))});
    for (first = end; first < now.size() && now[first] == written_[first];) ++first;
  }
  written_ = now;
}

}  // namespace pkdb
