// CUDA's IPC handles. Only what `simulated_shared_memory` gives has one, as only some memory does on a GPU.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>

#include "machine.hpp"

namespace {

struct SharedAllocation {
  size_t bytes;
  int fd;
};

struct SharingHandle {
  size_t bytes;
  char path[56];
};

std::map<char*, SharedAllocation> shared_allocations;
std::map<char*, size_t> opened_allocations;
constexpr int kInvalidValue = 1;

char* map_shared(int fd, size_t bytes) {
  return static_cast<char*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
}

}  // namespace

extern "C" {

char* simulated_shared_memory(size_t bytes) {
  const int fd = memfd_create("device memory", MFD_CLOEXEC);
  if (fd < 0 || ftruncate(fd, static_cast<off_t>(bytes)) != 0) give_up("there is no memory to share");
  return shared_allocations.insert({map_shared(fd, bytes), {bytes, fd}}).first->first;
}

int cuMemGetAddressRange_v2(char** start, size_t* bytes, char* address) {
  for (const auto& [first, each] : shared_allocations) {
    if (address < first || address >= first + each.bytes) continue;
    *start = first, *bytes = each.bytes;
    return 0;
  }
  // Any other memory of the process counts as the device's, a page at a time.
  *bytes = getpagesize();
  *start = address - reinterpret_cast<uintptr_t>(address) % *bytes;
  return msync(*start, *bytes, MS_ASYNC) == 0 ? 0 : kInvalidValue;
}

int cuIpcGetMemHandle(SharingHandle* handle, char* start) {
  if (!shared_allocations.contains(start)) return kInvalidValue;
  handle->bytes = shared_allocations[start].bytes;
  std::snprintf(handle->path, sizeof handle->path, "/proc/%d/fd/%d", getpid(), shared_allocations[start].fd);
  return 0;
}

int cuIpcOpenMemHandle_v2(char** address, SharingHandle handle) {
  const int fd = open(handle.path, O_RDWR | O_CLOEXEC);
  if (fd < 0) return kInvalidValue;
  opened_allocations[*address = map_shared(fd, handle.bytes)] = handle.bytes;
  return close(fd);
}

int cuIpcCloseMemHandle(char* address) {
  const auto opened = opened_allocations.extract(address);
  return opened ? munmap(address, opened.mapped()) : kInvalidValue;
}

int cuPointerGetAttribute(int* ordinal, int attribute, void* address) {
  constexpr int kDevicePointer = 3;
  if (attribute == kDevicePointer) return std::memcpy(ordinal, &address, sizeof address), 0;
  return *ordinal = 0;
}
int cuDeviceGetPCIBusId(char* bus) {
  std::strcpy(bus, "0000:01:00.0");
  return 0;
}
int cuDeviceGetByPCIBusId(int* device) {
  return *device = 0;
}

}  // extern "C"
