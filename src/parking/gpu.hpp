// What the service needs of a GPU's driver. It calls these on a thread of its own.
#pragma once

#include <cstdint>

namespace pkdb::parking {

class Gpu {
 public:
  virtual ~Gpu() = default;

  // Where the allocation that holds the address ends; 0 if the launch's kernel cannot reach it.
  virtual uint64_t end_of_allocation(uint64_t address) = 0;
  // Copies from pinned memory while the kernel runs. False if the driver refuses.
  virtual bool upload(uint64_t to, const void* from, uint64_t bytes) = 0;
};

}  // namespace pkdb::parking
