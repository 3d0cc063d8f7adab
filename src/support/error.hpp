// The one exception that reaches the user as a message rather than as a bug.
#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

namespace pkdb {

// A failure that the user can act on. Its text names the cause and, where there is one, the cure.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(fmt::format(text, std::forward<Args>(args)...));
}

// Fails with `what` and the reason in errno.
[[noreturn]] inline void fail_errno(const std::string& what) {
  fail("{}: {}", what, std::strerror(errno));
}

}  // namespace pkdb
