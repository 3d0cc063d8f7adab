// The program's memory, as its own process can reach it safely: a bad address is an error, never a fault.
#pragma once

#include "parking/gpu.hpp"
#include "parking/wire.hpp"
#include "probe/layout.hpp"
#include "support/fd.hpp"

namespace pkdb::parking {

class Memory {
 public:
  // `gpu` is null for a launch on the CPU.
  Memory(probe::Mailbox& mailbox, Gpu* gpu) : mailbox_(mailbox), gpu_(gpu) {}

  // Whether a thread has parked, and waits for the host.
  bool is_parked() const;
  void let_go();

  // These throw Error. The device can be read only while a thread is parked.
  std::string read(Space space, uint64_t address, uint64_t bytes);
  void write(Space space, uint64_t address, std::string_view bytes);

 private:
  // The address as the parked thread takes it.
  uint64_t reach(Space space, uint64_t address, uint64_t bytes);
  void run_errand(probe::Turn turn, const probe::Errand& errand);
  // False at an address that is not mapped as it must be.
  bool copy_on_host(char* to, const char* from, uint64_t bytes);

  probe::Mailbox& mailbox_;
  Gpu* gpu_;
  Fd pipe_in_, pipe_out_;
  uint64_t known_first_ = 0, known_end_ = 0;  // device memory that is good for as long as the kernel stands
};

}  // namespace pkdb::parking
