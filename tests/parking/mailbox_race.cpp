// The real service against the real `park`, each on a thread of its own, with this thread as the supervisor.
// It is built with ThreadSanitizer, so an access that the turn does not order is an error.
#include <sys/socket.h>

#include <cstring>
#include <memory>
#include <random>

#include "parking/service.hpp"
#include "probe/mailbox.hpp"
#include "support/error.hpp"
#include "transport/mailbox_link.hpp"

namespace {

using pkdb::Space;

constexpr uint32_t kStops = 300;
constexpr size_t kDeviceBytes = 600'000;  // more than two windows

struct FakeGpu : pkdb::parking::Gpu {
  uint64_t first() const { return reinterpret_cast<uint64_t>(memory.data()); }
  uint64_t end_of_allocation(uint64_t address) override {
    return address - first() < memory.size() ? first() + memory.size() : 0;
  }
  bool upload(uint64_t /*to*/, const void* /*from*/, uint64_t /*bytes*/) override { return false; }

  std::string memory = std::string(kDeviceBytes, '\0');
  uint32_t stops_with_orders = 0;
};

void expect(bool holds, const char* what) {
  if (holds) return;
  fmt::print(stderr, "failed: {}\n", what);
  std::_Exit(1);
}

// Its first byte is its orders, and its second counts its stops. Each stop is led by a new thread.
void run_kernel(FakeGpu& device, pkdb::probe::Mailbox& mailbox) {
  while (device.memory[0] != 0) {
    ++device.memory[1];
    ++device.stops_with_orders;
    std::thread([&] { pkdb::probe::park(mailbox); }).join();
  }
}

bool refuses(pkdb::MailboxLink& link, Space space, uint64_t address, size_t bytes) {
  try {
    link.read(space, address, bytes);
  } catch (const pkdb::Error&) {
    return true;
  }
  return false;
}

void await_stop(pkdb::MailboxLink& link) {
  while (!link.poll()) pkdb::wait_readable({link.fd()}, std::nullopt);
}

void debug(pkdb::MailboxLink& link, uint64_t first) {
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::string expected(kDeviceBytes, '\0');
  expected[0] = 1;
  for (uint32_t stop = 0; stop < kStops; ++stop) {
    await_stop(link);
    ++expected[1];
    const size_t most = stop % 50 == 0 ? kDeviceBytes / 2 : 100;
    const size_t at = 2 + random() % (kDeviceBytes / 4);
    std::string bytes(1 + random() % most, '\0');
    for (char& each : bytes) each = static_cast<char>(random());
    link.write(Space::kDevice, first + at, bytes);
    expected.replace(at, bytes.size(), bytes);

    const size_t from = stop % 50 == 0 ? 0 : at - random() % 3;
    const size_t size = stop % 50 == 0 ? kDeviceBytes : bytes.size() + 2;
    expect(link.read(Space::kDevice, first + from, size) == expected.substr(from, size), "a read is true");
    expect(refuses(link, Space::kDevice, first + kDeviceBytes - 1, 2), "a read past the end is refused");
    expect(refuses(link, Space::kShared, 0, 8), "a read outside shared memory is refused");
    expect(refuses(link, Space::kHost, 8, 8), "a read of unmapped memory is refused");
    link.resume();
  }
  await_stop(link);
}

}  // namespace

int main() {
  FakeGpu device;
  device.memory[0] = 1;
  const auto mailbox = std::make_unique<pkdb::probe::Mailbox>();
  auto [ours, theirs] = pkdb::socket_pair();
  auto link = std::make_unique<pkdb::MailboxLink>(std::move(ours), device.first(), [] {});
  char ready = 0;
  expect(pkdb::read_all(theirs.get(), &ready, 1), "the supervisor is ready");
  const pkdb::parking::Service service(std::move(theirs), *mailbox, {Space::kDevice, device.first(), 1},
                                       &device);
  std::thread kernel(run_kernel, std::ref(device), std::ref(*mailbox));
  debug(*link, device.first());
  link.reset();  // The supervisor dies at a stop, and the kernel must come to its end.
  kernel.join();
  fmt::print("{} stops\n", device.stops_with_orders);
}
