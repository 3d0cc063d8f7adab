// A debug launch's service (src/parking/service.hpp), over the driver functions that the agent has found.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include <memory>

#include "parking/service.hpp"
#include "protocol/reporter.hpp"
#include "python/reporter.hpp"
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

class LaunchService {
 public:
  LaunchService(uint64_t mailbox, uint64_t orders, uint64_t orders_bytes,
                const std::optional<DriverCalls>& calls) {
    if (calls) gpu_.emplace(*calls);
    Fd supervisor(tell_supervisor(as_line(reporter::LaunchService{orders})));
    // Until this byte comes, the supervisor may take what it reads for text.
    if (char ready = 0; !supervisor || !read_all(supervisor.get(), &ready, 1))
      fail("pkdb's supervisor cannot be reached");
    const parking::OrdersRange range{calls ? parking::Space::kDevice : parking::Space::kHost, orders,
                                     orders_bytes};
    service_.emplace(std::move(supervisor), *reinterpret_cast<probe::Mailbox*>(mailbox), range,
                     gpu_ ? &*gpu_ : nullptr);
  }

  void close() { service_.reset(); }

 private:
  std::optional<DriverGpu> gpu_;
  std::optional<parking::Service> service_;
};

}  // namespace

void bind_parking(nb::module_& module) {
  nb::class_<LaunchService>(module, "LaunchService")
      .def(nb::init<uint64_t, uint64_t, uint64_t, const std::optional<DriverCalls>&>(), nb::arg("mailbox"),
           nb::arg("orders"), nb::arg("orders_bytes"), nb::arg("driver").none())
      .def("close", &LaunchService::close);
}

}  // namespace pkdb::python
