// Blocks every signal on this thread while it lasts. A thread that is started meanwhile inherits that, and so
// takes none of the program's signals.
#pragma once

#include <pthread.h>

#include <csignal>

namespace pkdb {

class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace pkdb
