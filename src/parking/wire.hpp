// What the supervisor and a debug launch's service say to each other. It is binary, since it is mostly
// memory.
//
// The supervisor sends a Request, and for a write its bytes. The service sends one Answer, and its bytes, for
// each request but kGoOn, and one whenever a thread has parked.
#pragma once

#include <cstdint>

namespace pkdb::parking {

enum class Space : uint32_t { kHost, kDevice, kShared };

struct Request {
  enum Kind : uint32_t { kRead, kWrite, kGoOn };

  Kind kind;
  Space space;
  uint64_t address;
  uint64_t bytes;
};

struct Answer {
  enum Kind : uint64_t {
    kDone,    // with the bytes that were read
    kFailed,  // with a message for the user
    kParked,
  };

  Kind kind;
  uint64_t bytes;
};

}  // namespace pkdb::parking
