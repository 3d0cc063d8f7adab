// Stands in for libcuda.so.1, with the habits that pkdb relies on as they were seen on an H100: it reads its
// settings when it starts, and with CUDA_DEVICE_WAITS_ON_EXCEPTION it prints a line at a fault and waits.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

static bool waits_on_exception = false;

extern "C" int cuInit(unsigned) {
  const char* const value = std::getenv("CUDA_DEVICE_WAITS_ON_EXCEPTION");
  waits_on_exception = value != nullptr && *value == '1';
  return 0;
}

extern "C" int cuDeviceGetCount(int*) {
  return 100;
}

// It speaks from here, so that whoever hears it knows that Python is no longer running.
extern "C" void wait_for_file(const char* path) {
  std::puts("waiting");
  std::fflush(stdout);
  while (access(path, F_OK) != 0) usleep(1000);
}

extern "C" int meet_fault() {
  if (!waits_on_exception) return 700;
  std::fprintf(
      stderr,
      "%s: The application encountered a device error and CUDA_DEVICE_WAITS_ON_EXCEPTION is set. You "
      "can now attach a debugger to the application (PID %d) for inspection.\n",
      "host", getpid());
  while (true) pause();
}
