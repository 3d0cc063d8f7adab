// The entry points of libcuda.so.1 and of CuTe DSL's runtime library. Device memory is host memory, and a
// launch has ended when it returns. A module runs from the copy of its PTX that ptxas keeps with line
// information.
#include <elf.h>

#include <algorithm>
#include <cstring>

#include "tiles.hpp"

namespace {

constexpr uint64_t kCapturedStream = 0xCA;  // The tests have it so.

// `image` is a cubin, or a fat binary that holds one uncompressed, or PTX itself.
std::string ptx_in(const char* image) {
  if (std::strncmp(image, ".version", 8) == 0) return image;
  constexpr size_t kLongestHeaders = 4096;
  const char* const elf = static_cast<const char*>(memmem(image, kLongestHeaders, ELFMAG, SELFMAG));
  if (elf == nullptr) give_up("a module holds no cubin");
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(elf);
  const auto* const sections = reinterpret_cast<const Elf64_Shdr*>(elf + header.e_shoff);
  for (const Elf64_Shdr* each = sections; each != sections + header.e_shnum; ++each) {
    if (std::strcmp(elf + sections[header.e_shstrndx].sh_offset + each->sh_name, ".nv_debug_ptx_txt") != 0)
      continue;
    std::string text(elf + each->sh_offset, each->sh_size);
    std::replace(text.begin(), text.end(), '\0', '\n');
    return text;
  }
  give_up("a cubin has no line information, and so no PTX");
}

// cudaLaunchConfig_t
struct Configuration {
  struct Attribute {
    static constexpr int kClusterSize = 4;
    int id;
    alignas(8) Extent extent;
    char rest[52];
  };

  Extent grid, block;
  size_t shared_bytes;
  void* stream;
  const Attribute* attributes;
  unsigned attribute_count;
};

// CUDA_MEMCPY2D
struct RowCopy {
  struct Side {
    size_t x, y;
    int kind_of_memory;
    void* host;
    char* start;
    void* array;
    size_t pitch;
  } from, to;
  size_t width, rows;
};

template <class T, class Value>
int answer(T* result, Value value) {
  *result = value;
  return 0;
}

int device_attribute(int* value, int attribute) {
  constexpr int kMajor = 75, kMinor = 76, kMostSharedBytes = 232448;
  return answer(value, attribute == kMajor ? 9 : attribute == kMinor ? 0 : kMostSharedBytes);
}

}  // namespace

#define SUCCEEDS(name) \
  int name() {         \
    return 0;          \
  }

extern "C" {

SUCCEEDS(cuInit)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamCreate)
SUCCEEDS(cuCtxGetLimit)
SUCCEEDS(cuCtxSetLimit)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuFuncSetCacheConfig)
SUCCEEDS(cuGetErrorString)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(_cudaFuncSetAttribute)
SUCCEEDS(_cudaKernelSetAttributeForDevice)
SUCCEEDS(_cudaSetDevice)
SUCCEEDS(_cudaLibraryUnload)
SUCCEEDS(cuda_dialect_unload_library_once)
SUCCEEDS(CuteDSLRT_TVMFFISetRaisedCudaError)

// NVRTC asks, and does without.
int cuGetExportTable() {
  constexpr int kNotSupported = 801;
  return kNotSupported;
}
int cuDriverGetVersion(int* version) {
  return answer(version, 13000);
}
// No test is to take this for a real GPU.
int cuDeviceGetCount(int* count) {
  return answer(count, 0);
}
int cuDeviceGet(int* device) {
  return answer(device, 0);
}
int cuCtxGetCurrent(uint64_t* context) {
  return answer(context, 1);
}
int cuCtxGetDevice(int* device) {
  return answer(device, 0);
}
int cuDeviceGetAttribute(int* value, int attribute) {
  return device_attribute(value, attribute);
}
int cuStreamIsCapturing(uint64_t stream, int* status) {
  return answer(status, stream == kCapturedStream);
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  return answer(address, std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xA5, bytes));
}
int cuMemGetInfo_v2(size_t* free, size_t* total) {
  const char* const given = std::getenv("SIMULATED_FREE_BYTES");
  *total = size_t{80} << 30;
  return answer(free, given != nullptr ? std::strtoull(given, nullptr, 10) : *total);
}
int cuMemHostAlloc(void** address, size_t bytes) {
  return cuMemAlloc_v2(address, bytes);
}
int cuCtxGetId(uint64_t /*context*/, uint64_t* id) {
  return answer(id, 1);
}
int cuMemFree_v2(void* address) {
  std::free(address);
  return 0;
}
int cuMemsetD8_v2(void* address, unsigned char value, size_t bytes) {
  std::memset(address, value, bytes);
  return 0;
}
int cuMemcpy(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes) {
  return cuMemcpy(to, from, bytes);
}

int cuMemcpy2DUnaligned_v2(const RowCopy* copy) {
  for (size_t row = 0; row < copy->rows; ++row)
    cuMemcpy(copy->to.start + row * copy->to.pitch, copy->from.start + row * copy->from.pitch, copy->width);
  return 0;
}

int cuModuleGetGlobal_v2(uint8_t** address, size_t* bytes, Module* module, const char* name) {
  *bytes = module->globals.at(name).size();
  return answer(address, module->globals.at(name).data());
}
int cuModuleLoadData(Module** module, const char* image) {
  return answer(module, parse_ptx(ptx_in(image)));
}
int cuModuleGetFunction(const Function** function, Module* module, const char* name) {
  return answer(function, &module->functions.at(name));
}

int cuLaunchKernel(const Function* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                   unsigned y, unsigned z, unsigned /*shared_bytes*/, void* /*stream*/, void** arguments) {
  run_launch({kernel, {grid_x, grid_y, grid_z}, {x, y, z}, {1, 1, 1}, arguments});
  return 0;
}

int _cudaGetDevice(int* device) {
  return answer(device, 0);
}
int _cudaDeviceGetAttribute(int* value, int attribute) {
  return device_attribute(value, attribute);
}
int _cuKernelGetAttribute(int* value) {
  return answer(value, 0);
}
int _cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) {
  return answer(blocks, 1);
}
int _cudaLibraryLoadData(Module** module, const char* image) {
  return cuModuleLoadData(module, image);
}
int _cudaLibraryGetKernel(const Function** function, Module* module, const char* name) {
  return cuModuleGetFunction(function, module, name);
}

int cuda_dialect_init_library_once(Module** module, int (*open)(Module**), int (*load)(Module**, int)) {
  return *module != nullptr ? 0 : open(module) + load(module, 0);
}

int _cudaLaunchKernelEx(const Configuration* given, const Function* kernel, void** arguments) {
  Launch launch{kernel, given->grid, given->block, {1, 1, 1}, arguments};
  for (unsigned i = 0; i < given->attribute_count; ++i) {
    if (given->attributes[i].id == Configuration::Attribute::kClusterSize)
      launch.cluster = given->attributes[i].extent;
  }
  run_launch(launch);
  return 0;
}

// CUlaunchConfig begins as that does.
int cuLaunchKernelEx(const Configuration* given, const Function* kernel, void** arguments) {
  const bool is_captured = reinterpret_cast<uint64_t>(given->stream) == kCapturedStream;
  return is_captured ? 0 : _cudaLaunchKernelEx(given, kernel, arguments);
}
int cuFuncGetAttribute(int* value, int attribute) {
  constexpr int kMostThreads = 0;
  return answer(value, attribute == kMostThreads ? 1024 : 0);
}
int cuTensorMapEncodeTiled(TensorMap* map, int type, uint32_t rank, uint8_t* address, const uint64_t* extent,
                           const uint64_t* strides, const uint32_t* box, const uint32_t* /*steps*/,
                           int /*interleave*/, int swizzle) {
  constexpr uint32_t kElementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  if (rank != 2) give_up("only tensor maps of two dimensions are simulated");
  return answer(map, TensorMap{address,
                               {extent[0], extent[1]},
                               strides[0],
                               {box[0], box[1]},
                               kElementBytes[type],
                               16U << swizzle});
}

}  // extern "C"
