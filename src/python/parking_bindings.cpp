// The board (src/ring/launch_board.hpp) and the lookout (src/parking/lookout.hpp), over the driver functions
// that the agent has found.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "parking/lookout.hpp"
#include "protocol/reporter.hpp"
#include "python/reporter.hpp"
#include "ring/launch_ring.hpp"
#include "support/error.hpp"
#include "support/link.hpp"

namespace pkdb::python {
namespace nb = nanobind;
namespace {

// In the order of pkdb.common.gpu.DriverCalls. CUDA's functions and HIP's have the same shapes.
using DriverCalls = std::array<uint64_t, 7>;

class DriverGpu : public parking::Gpu {
 public:
  explicit DriverGpu(const DriverCalls& calls) : calls_(calls) {}

  uint64_t end_of_allocation(uint64_t address) override {
    constexpr int kDevicePointer = 3;  // the attribute that only what the device can reach has
    uint64_t seen_as = 0;
    uint64_t first = 0;
    size_t bytes = 0;
    const bool is_reached = call(kEnter, calls_[kContext]) &&
                            call(kAttribute, &seen_as, kDevicePointer, address) && seen_as == address &&
                            call(kRange, &first, &bytes, address);
    return is_reached ? first + bytes : 0;
  }

  bool upload(uint64_t to, const void* from, uint64_t bytes) override {
    return call(kEnter, calls_[kContext]) && call(kUpload, to, from, bytes, calls_[kStream]) &&
           call(kWait, calls_[kStream]);
  }

 private:
  enum Entry { kContext, kStream, kEnter, kAttribute, kRange, kUpload, kWait };

  template <class... Argument>
  bool call(Entry function, Argument... arguments) const {
    return reinterpret_cast<int (*)(Argument...)>(calls_[function])(arguments...) == 0;
  }

  DriverCalls calls_;
};

Fd connect_service(uint64_t orders) {
  Fd supervisor(tell_supervisor(as_line(reporter::LaunchService{orders})));
  // Until this byte comes, the supervisor may take what it reads for text.
  if (char ready = 0; !supervisor || !read_all(supervisor.get(), &ready, 1))
    fail("pkdb's supervisor cannot be reached");
  return supervisor;
}

// With no ring, in memory of its own.
char* map_board(int ring, char* in_place_of = nullptr) {
  const int kind =
      (ring < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (in_place_of != nullptr ? MAP_FIXED : 0);
  void* const memory = mmap(in_place_of, LaunchBoard::kBytes, PROT_READ | PROT_WRITE, kind, ring,
                            ring < 0 ? 0 : kLaunchRingBytes);
  if (memory == MAP_FAILED) fail_errno("cannot map the launch ring");
  return static_cast<char*>(memory);
}

// Python calls these with the GIL, and so one at a time.
class PostedLaunches {
 public:
  explicit PostedLaunches(int ring) : memory_(map_board(ring)) {}

  void move_to(int ring) {
    board_ = LaunchBoard(map_board(ring, memory_));
    // A forked child lacks the old one's thread, so it cannot be destroyed.
    if (std::exchange(process_, getpid()) != getpid()) lookout_ = new_lookout();
  }

  void watch(uint64_t mailbox, uint64_t orders, uint64_t orders_bytes,
             const std::optional<DriverCalls>& calls) {
    try {
      lookout_->begin(*reinterpret_cast<probe::Mailbox*>(mailbox),
                      {calls ? parking::Space::kDevice : parking::Space::kHost, orders, orders_bytes},
                      calls ? std::make_unique<DriverGpu>(*calls) : nullptr);
    } catch (const std::system_error& error) {
      fail("cannot start a thread: {}", error.what());
    }
  }
  std::string unwatch() { return lookout_->end(); }
  void rest() {
    if (process_ == getpid()) lookout_->rest();  // A forked child has no such thread.
  }

  uint64_t post(const nb::bytes& note) { return board_.post({note.c_str(), note.size()}); }
  bool end(uint64_t serial, size_t slot, uint64_t bad_accesses, bool aloud) {
    if (!aloud && board_.end_unheard(serial, slot, bad_accesses)) return false;
    board_.end_aloud(serial);
    return true;
  }

 private:
  parking::Lookout* new_lookout() {
    return new parking::Lookout([this] { return board_.is_heard(); }, connect_service);
  }

  char* memory_;
  LaunchBoard board_{memory_};
  pid_t process_ = getpid();
  parking::Lookout* lookout_ = new_lookout();
};

// The findings and the arena are nearly all of it, and are written before they are read.
void clear_control(uint64_t address, size_t size) {
  using probe::Control;
  char* const block = reinterpret_cast<char*>(address);
  std::memset(block, 0, offsetof(Control, findings));
  std::memset(block + offsetof(Control, zeros), 0, offsetof(Control, arena) - offsetof(Control, zeros));
  if (size > sizeof(Control)) std::memset(block + sizeof(Control), 0, size - sizeof(Control));
}

}  // namespace

void bind_parking(nb::module_& module) {
  module.attr("BOARD_SLOTS") = LaunchBoard::kSlots;
  module.attr("BOARD_NOTE_BYTES") = LaunchBoard::kNoteBytes;
  module.def("clear_control", clear_control);
  nb::class_<PostedLaunches>(module, "PostedLaunches")
      .def("watch", &PostedLaunches::watch, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("move_to", &PostedLaunches::move_to)
      .def("unwatch", &PostedLaunches::unwatch)
      .def("rest", &PostedLaunches::rest)
      .def("post", &PostedLaunches::post)
      .def("end", &PostedLaunches::end);
  // It is never destroyed: at exit a daemon thread may be in a launch, and a forked child lacks its thread.
  module.def(
      "posted_launches", [](int ring) { return new PostedLaunches(ring); }, nb::rv_policy::reference);
}

}  // namespace pkdb::python
