#include "parking/memory.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

#include "support/error.hpp"

namespace pkdb::parking {
namespace {

using namespace std::chrono_literals;

// The window mirrors an address's place within this many bytes, so that the kernel can copy them at once.
constexpr uint64_t kAlignment = 16;
constexpr uint64_t kLargestErrand = probe::kWindowBytes - kAlignment;
// In a shared address, the block's rank in its cluster counts in these.
constexpr uint64_t kSharedWindowBytes = 1 << 24;
constexpr uint64_t kMbarrierBytes = 8;
// A longer read is of a tile, and not of barriers.
constexpr uint64_t kMostMbarriers = 64;
// Most errands are over within the first. On a shared GPU the kernel has to wait for its turn.
constexpr auto kSpin = 300us;
constexpr auto kErrandPatience = 30s;

}  // namespace

bool Memory::is_parked() const {
  return __atomic_load_n(&mailbox_.turn, __ATOMIC_ACQUIRE) == probe::kHostsTurn;
}

void Memory::let_go() {
  known_first_ = known_end_ = 0;
  __atomic_store_n(&mailbox_.turn, probe::kNobodyParked, __ATOMIC_RELEASE);
}

// A pipe has the system do the copying, which needs no right to trace and reports a bad address.
bool Memory::copy_on_host(char* to, const char* from, uint64_t bytes) {
  if (!pipe_in_) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) fail_errno("cannot make a pipe");
    pipe_out_ = Fd(ends[0]);
    pipe_in_ = Fd(ends[1]);
  }
  for (uint64_t done = 0; done < bytes;) {
    const ssize_t count = ::write(pipe_in_.get(), from + done, bytes - done);
    if (count <= 0 || ::read(pipe_out_.get(), to + done, static_cast<size_t>(count)) != count) {
      pipe_in_.close();  // It may hold what could not be delivered.
      return false;
    }
    done += static_cast<uint64_t>(count);
  }
  return true;
}

uint64_t Memory::reach(Space space, uint64_t address, uint64_t bytes) {
  if (gpu_ == nullptr) fail("this array is on a GPU, which can be reached only at a stop in a GPU kernel");
  if (space == Space::kShared) {
    // In a cluster an address may leave out the block's rank, and then means the block that uses it.
    if (address < kSharedWindowBytes) address += mailbox_.shared_first;
    const uint64_t offset = address - mailbox_.shared_first;
    if (!is_parked() || offset > mailbox_.shared_bytes || bytes > mailbox_.shared_bytes - offset)
      fail("{:#x} is outside this block's shared memory", address);
    return mailbox_.shared_base + address;
  }
  // Virtual memory can put several allocations under one array.
  if (address < known_first_ || address > known_end_) known_first_ = known_end_ = address;
  while (bytes > known_end_ - address) {
    const uint64_t end = gpu_->end_of_allocation(known_end_);
    if (end <= known_end_) fail("{:#x} is not in memory that this kernel can reach", known_end_);
    known_end_ = end;
  }
  return address;
}

void Memory::run_errand(probe::Turn turn, const probe::Errand& errand) {
  if (!is_parked()) fail("the GPU's memory can be read only while its kernel is stopped");
  mailbox_.errand = errand;
  __atomic_store_n(&mailbox_.turn, turn, __ATOMIC_RELEASE);
  for (const Clock::time_point start = Clock::now(); !is_parked();) {
    const Clock::duration waited = Clock::now() - start;
    if (waited > kErrandPatience)
      fail("the stopped kernel does not answer; another of its threads may have faulted");
    waited < kSpin ? std::this_thread::yield() : std::this_thread::sleep_for(50us);
  }
}

std::string Memory::read(Space space, uint64_t address, uint64_t bytes) {
  std::string result(bytes, '\0');
  if (space == Space::kHost) {
    if (!copy_on_host(result.data(), reinterpret_cast<const char*>(address), bytes))
      fail("cannot read the program's memory at {:#x}", address);
    return result;
  }
  const uint64_t from = reach(space, address, bytes);
  if (space == Space::kShared && (address | bytes) % kMbarrierBytes == 0 &&
      bytes <= kMostMbarriers * kMbarrierBytes) {
    const uint64_t first = from - mailbox_.shared_base;  // With the block's rank: another's would fault.
    for (uint64_t word = first; word < first + bytes; word += kMbarrierBytes)
      run_errand(probe::kWriteBack, {word, 0, 0});
  }
  uint8_t* const window = mailbox_.window + from % kAlignment;
  for (uint64_t done = 0; done < bytes; done += kLargestErrand) {
    const auto size = static_cast<uint32_t>(std::min(kLargestErrand, bytes - done));
    run_errand(probe::kCopy, {from + done, reinterpret_cast<uint64_t>(window), size});
    std::memcpy(&result[done], window, size);
  }
  return result;
}

void Memory::write(Space space, uint64_t address, std::string_view bytes) {
  if (space == Space::kHost) {
    if (!copy_on_host(reinterpret_cast<char*>(address), bytes.data(), bytes.size()))
      fail("cannot write the program's memory at {:#x}", address);
    return;
  }
  const uint64_t to = reach(space, address, bytes.size());
  uint8_t* const window = mailbox_.window + to % kAlignment;
  for (uint64_t done = 0; done < bytes.size(); done += kLargestErrand) {
    const auto size = static_cast<uint32_t>(std::min(kLargestErrand, bytes.size() - done));
    std::memcpy(window, &bytes[done], size);
    if (is_parked()) {
      run_errand(probe::kCopy, {reinterpret_cast<uint64_t>(window), to + done, size});
    } else if (!gpu_->upload(to + done, window, size)) {
      fail("the driver cannot write the GPU's memory at {:#x}", to + done);
    }
  }
}

}  // namespace pkdb::parking
