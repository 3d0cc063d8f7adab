#include "debuginfo/images.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "debuginfo/elf.hpp"
#include "support/byte_reader.hpp"
#include "support/fd.hpp"

namespace pkdb::debuginfo {
namespace {

// From the toolkit's cudacoredump.h.
constexpr uint32_t kCoreImage = SHT_LOUSER + 6;
constexpr uint32_t kCoreRelocatedImage = SHT_LOUSER + 7;
constexpr uint32_t kCoreDeviceTable = SHT_LOUSER + 9;

constexpr std::string_view kFatbinMagic = "\x50\xed\x55\xba";
constexpr uint16_t kFatbinCubin = 2;
constexpr uint64_t kFatbinCompressed = 0x2000 | 0x8000;

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t size;
};

struct FatbinEntry {
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t size;
  char unused[24];
  uint64_t flags;
};

class MappedFile {
 public:
  explicit MappedFile(const std::string& path) {
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (!file || fstat(file.get(), &status) != 0) fail_errno("cannot read " + path);
    if (!S_ISREG(status.st_mode)) fail("cannot read {}: it is not a regular file", path);
    if (status.st_size == 0) fail("{} is empty", path);
    size_ = status.st_size;
    start_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start_ == MAP_FAILED) fail_errno("cannot read " + path);
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() { munmap(start_, size_); }

  std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }

 private:
  void* start_ = nullptr;
  size_t size_ = 0;
};

void add_image(Images& images, std::string_view image, std::string_view symbol) {
  if (image.find(symbol) != std::string_view::npos) images.cubins.emplace_back(image);
}

// The linker joins each object's fat binary to the last, with zeros between for alignment.
void add_fatbins(Images& images, std::string_view bytes, const std::string& what, std::string_view symbol) {
  ByteReader reader(bytes, "the fat binary in " + what);
  for (size_t start = 0;
       (start = bytes.find_first_not_of('\0', reader.position())) != std::string_view::npos;) {
    reader.seek(start);
    if (!bytes.substr(start).starts_with(kFatbinMagic)) reader.reject("no fat binary starts here");
    const auto header = reader.read<FatbinHeader>();
    if (header.header_size < sizeof header) reader.reject("a header is too short");
    reader.take(header.header_size - sizeof header);
    ByteReader entries(reader.take(header.size), "a fat binary in " + what);
    while (!entries.at_end()) {
      const auto entry = entries.read<FatbinEntry>();
      if (entry.header_size < sizeof entry) entries.reject("a header is too short");
      entries.take(entry.header_size - sizeof entry);
      const std::string_view image = entries.take(entry.size);
      if (entry.kind != kFatbinCubin) continue;
      if ((entry.flags & kFatbinCompressed) != 0 || !image.starts_with(ELFMAG)) {
        ++images.compressed;
      } else {
        add_image(images, image, symbol);
      }
    }
  }
}

bool has_section(const Elf& elf, uint32_t type) {
  return std::any_of(elf.sections().begin(), elf.sections().end(),
                     [&](const ElfSection& section) { return section.type == type; });
}

}  // namespace

Images embedded_cubins(std::string_view bytes, const std::string& what, std::string_view symbol) {
  Images images;
  if (bytes.starts_with(kFatbinMagic)) {
    add_fatbins(images, bytes, what, symbol);
    return images;
  }
  if (!bytes.starts_with(ELFMAG))
    fail("{} is not a cubin, a GPU core dump or a program with CUDA code", what);
  const Elf elf(bytes, what);
  if (elf.machine() != kCudaMachine) {
    if (const ElfSection* section = elf.section(".nv_fatbin"))
      add_fatbins(images, section->bytes, what, symbol);
  } else if (elf.type() != ET_CORE) {
    add_image(images, bytes, symbol);
  } else {
    const uint32_t wanted = has_section(elf, kCoreRelocatedImage) ? kCoreRelocatedImage : kCoreImage;
    for (const ElfSection& section : elf.sections()) {
      if (section.type == wanted) add_image(images, section.bytes, symbol);
    }
  }
  return images;
}

Images cubins_in_file(const std::string& path, std::string_view symbol) {
  return embedded_cubins(MappedFile(path).bytes(), path, symbol);
}

void check_core(const std::string& path) {
  const MappedFile file(path);
  if (file.bytes().starts_with("\xfd"
                               "7zXZ") ||
      file.bytes().starts_with("\x1f\x8b")) {
    fail("{} is compressed; unpack it first", path);
  }
  if (!file.bytes().starts_with(ELFMAG)) fail("{} is not a GPU core dump: it is not an ELF file", path);
  const Elf elf(file.bytes(), path);
  if (elf.type() != ET_CORE) fail("{} is an ELF file, but not a GPU core dump", path);
  if (elf.machine() != kCudaMachine) {
    fail("{} is a CPU core dump; CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 makes a program write a GPU one", path);
  }
  if (!has_section(elf, kCoreDeviceTable)) fail("{} is truncated or damaged: it describes no GPU", path);
}

}  // namespace pkdb::debuginfo
