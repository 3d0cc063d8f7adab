// Between pkdb's core and the observer of PyTorch's operations, which is compiled on the user's machine
// against the PyTorch that is there. The two may have different standard libraries, so only plain data
// passes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pkdb::operations {

// A Python stack, by the number that the host has given it. 0 is none.
using Site = uint32_t;

// How a NaN or an infinity has shown that it was not going to be masked.
enum class Fate { kRead, kParameter, kKernel, kDropped, kLeft };

// The texts last for ever. One that does not apply is empty.
struct Step {
  const char* operation = "";
  Site site = 0;
  const char* node = "";  // of the backward pass
  Site forward_site = 0;  // where that node was made
};

struct Finding {
  Step producer;
  bool is_nan = true;
  bool on_gpu = false;
  bool was_in_input = false;    // though no checked operation had computed it
  Step source;                  // what had put it there, if that is known
  Site masked_at = 0;           // in the forward pass, before
  const char* revived_by = "";  // this node used it all the same
  Site overwritten_at = 0;      // in part, which may have removed it
  Fate fate = Fate::kRead;
  Site fate_site = 0;
};

// Each may be called on any thread, with or without the GIL.
class Host {
 public:
  struct Place {
    Site site = 0;
    bool is_printing = false;  // PyTorch is making a tensor's `repr`
  };

  virtual Place place(bool in_backward) = 0;
  // There is a finding to take. `is_direct`: Python has called the operation that is ending.
  virtual void alert(bool is_direct) = 0;
  // Null if this thread does not hold it.
  virtual void* release_gil() = 0;
  virtual void restore_gil(void* released) = 0;

 protected:
  ~Host() = default;
};

// A tensor is given as its `_cdata`.
class Observer {
 public:
  // With neither, PyTorch has no callback of pkdb's.
  virtual void watch(bool nan, bool infinity) = 0;
  // Waits for the GPU's tests, and judges them. At the end, whatever has not been masked never will be.
  virtual void settle(bool is_end) = 0;
  // A kernel is about to get these bytes.
  virtual void hand_over(uint64_t begin, uint64_t end) = 0;

  // This thread's operations are not the program's.
  virtual void set_resting(bool is_resting) = 0;
  virtual void set_capturing(bool is_capturing) = 0;
  // What this thread does between these two is one operation. `are_used`: no result is merely saved for
  // later.
  virtual void begin_graph(const uintptr_t* inputs, size_t count) = 0;
  virtual void end_graph(const uintptr_t* results, size_t count, bool are_used) = 0;

  virtual bool take_finding(Finding& finding) = 0;
  virtual uint64_t take_count() = 0;
  // What could not be checked, as "whatever ...". Each comes once; null if there is none.
  virtual const char* take_gap() = 0;

 protected:
  ~Observer() = default;
};

using StartObserver = Observer* (*)(Host*);
inline constexpr const char* kStartObserver = "pkdb_start_observer";

}  // namespace pkdb::operations
