// Catches a CUDA fault with no debugger attached.
//
// With CUDA_DEVICE_WAITS_ON_EXCEPTION=1 the driver keeps a faulted GPU as it is, prints a line, and waits for
// a debugger. In the environment the variable would reach the program's children, where nobody comes. So it
// is not put there: the driver's own import of getenv is pointed here, and answers for this process alone.
// Its imports of the printing functions are pointed here too, because that line is the only sign of a fault.
//
// A slot is changed only if it is a function's import that still leads where the loader would have it lead.
// Unless both kinds have been redirected, the driver is not asked to wait, and a fault is as in a plain run.
#include <Python.h>
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>

#include "python/reporter.hpp"
#include "support/fd.hpp"

namespace pkdb::python {
namespace {

constexpr std::string_view kWaitVariable = "CUDA_DEVICE_WAITS_ON_EXCEPTION";
constexpr const char* kBlockingVariable = "CUDA_LAUNCH_BLOCKING";

std::atomic<bool> launches_block = false;
std::atomic<bool> holding_faults = false;
std::atomic<bool> driver_holds = false;  // because we said so, rather than the user
std::atomic<pid_t> cuda_started_in = 0;
std::atomic<PyObject*> joining_function = nullptr;

int join_for_cuda(void* /*unused*/) {
  PyObject* const join = Py_XNewRef(joining_function.load());
  PyObject* const result = join != nullptr ? PyObject_CallNoArgs(join) : Py_NewRef(Py_None);
  Py_XDECREF(join);
  Py_XDECREF(result);
  return result != nullptr ? 0 : -1;
}

char* driver_getenv(const char* name) {
  char* const value = std::getenv(name);
  if (name != kWaitVariable) return value;
  cuda_started_in = getpid();
  // Not here and now: the driver holds its lock, for which the GIL's owner may be waiting.
  if (!reporter_active() && (joining_function == nullptr || Py_AddPendingCall(join_for_cuda, nullptr) != 0))
    return value;
  start_heartbeat();              // The driver reads its settings as it starts.
  static std::once_flag started;  // A later change of the variable has no effect on the driver.
  std::call_once(started, [] {
    const char* const blocking = std::getenv(kBlockingVariable);
    launches_block = blocking != nullptr && std::strtol(blocking, nullptr, 10) != 0;
  });
  // The user's own choice stands, and a core dump is another way of saying what should happen.
  const char* const dumps = std::getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
  if (value != nullptr || !holding_faults || (dumps != nullptr && std::strcmp(dumps, "0") != 0)) return value;
  static std::array<char, 2> yes = {'1', '\0'};
  driver_holds = true;
  return yes.data();
}

// Whether `text` is the driver's announcement, which pkdb's diagnosis takes the place of.
bool announces_fault(std::string_view text) {
  if (text.find(kWaitVariable) == std::string_view::npos ||
      text.find("device error") == std::string_view::npos)
    return false;
  const int connection =
      tell_supervisor(launches_block ? "{\"type\":\"fault\",\"device\":\"cuda\",\"launches_block\":true}\n"
                                     : "{\"type\":\"fault\",\"device\":\"cuda\",\"launches_block\":false}\n");
  if (connection >= 0) close(connection);
  if (connection < 0 && driver_holds) {
    std::fputs("pkdb: a CUDA kernel has faulted, and pkdb is no longer there to examine it; aborting.\n",
               stderr);
    std::abort();  // or the driver would wait for ever
  }
  return connection >= 0 && driver_holds;
}

int driver_vfprintf(FILE* stream, const char* format, va_list arguments) {
  std::array<char, 1024> text{};
  va_list copy;
  va_copy(copy, arguments);
  const int length = std::vsnprintf(text.data(), text.size(), format, copy);
  va_end(copy);
  return announces_fault(text.data()) ? length : std::vfprintf(stream, format, arguments);
}

int driver_vfprintf_checked(FILE* stream, int /*flag*/, const char* format, va_list arguments) {
  return driver_vfprintf(stream, format, arguments);
}

int driver_vprintf(const char* format, va_list arguments) {
  return driver_vfprintf(stdout, format, arguments);
}

// The `_chk` functions of _FORTIFY_SOURCE take a flag before the format.
template <class... Flag>
int driver_fprintf(FILE* stream, Flag... /*flag*/, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = driver_vfprintf(stream, format, arguments);
  va_end(arguments);
  return length;
}

template <class... Flag>
int driver_printf(Flag... /*flag*/, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = driver_vfprintf(stdout, format, arguments);
  va_end(arguments);
  return length;
}

int driver_puts(const char* text) {
  return announces_fault(text) ? 1 : std::puts(text);
}

int driver_fputs(const char* text, FILE* stream) {
  return announces_fault(text) ? 1 : std::fputs(text, stream);
}

size_t driver_fwrite(const void* bytes, size_t size, size_t count, FILE* stream) {
  const bool shown = stream == stdout || stream == stderr;
  if (shown && announces_fault({static_cast<const char*>(bytes), size * count})) return count;
  return std::fwrite(bytes, size, count, stream);
}

ssize_t driver_write(int fd, const void* bytes, size_t size) {
  const bool shown = fd == STDOUT_FILENO || fd == STDERR_FILENO;
  if (shown && announces_fault({static_cast<const char*>(bytes), size})) return static_cast<ssize_t>(size);
  return write(fd, bytes, size);
}

template <class Function>
void* address_of_hook(Function* function) {
  return reinterpret_cast<void*>(function);
}

void* hook_for(std::string_view name) {
  const std::pair<std::string_view, void*> hooks[] = {
      {"getenv", address_of_hook(driver_getenv)},
      {"secure_getenv", address_of_hook(driver_getenv)},
      {"printf", address_of_hook<int(const char*, ...)>(driver_printf<>)},
      {"__printf_chk", address_of_hook<int(int, const char*, ...)>(driver_printf<int>)},
      {"fprintf", address_of_hook<int(FILE*, const char*, ...)>(driver_fprintf<>)},
      {"__fprintf_chk", address_of_hook<int(FILE*, int, const char*, ...)>(driver_fprintf<int>)},
      {"vprintf", address_of_hook(driver_vprintf)},
      {"vfprintf", address_of_hook(driver_vfprintf)},
      {"__vfprintf_chk", address_of_hook(driver_vfprintf_checked)},
      {"puts", address_of_hook(driver_puts)},
      {"fputs", address_of_hook(driver_fputs)},
      {"fwrite", address_of_hook(driver_fwrite)},
      {"write", address_of_hook(driver_write)},
  };
  for (const auto& [each, hook] : hooks) {
    if (each == name) return hook;
  }
  return nullptr;
}

// NOLINTBEGIN(performance-no-int-to-ptr): the dynamic section holds addresses as numbers

// Linux's loader has made the addresses in a loaded library's dynamic section absolute.
uintptr_t dynamic_entry(const link_map& library, int64_t tag) {
  for (const ElfW(Dyn)* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_ptr;
  }
  return 0;
}

bool is_function_import(const Elf64_Rela& relocation, const Elf64_Sym& symbol) {
  const auto kind = ELF64_R_TYPE(relocation.r_info);
  const bool is_slot = kind == R_X86_64_JUMP_SLOT || kind == R_X86_64_GLOB_DAT ||
                       kind == R_AARCH64_JUMP_SLOT || kind == R_AARCH64_GLOB_DAT;
  return is_slot && relocation.r_addend == 0 && symbol.st_shndx == SHN_UNDEF;
}

// Not so if another tool has taken the slot. One that is not bound yet leads into the library itself.
bool leads_to(const link_map& library, const void* target, const char* name) {
  const auto address = reinterpret_cast<uintptr_t>(target);
  return target == dlsym(RTLD_DEFAULT, name) || target == dlsym(RTLD_NEXT, name) ||
         (address >= library.l_addr && address < reinterpret_cast<uintptr_t>(library.l_ld));
}

// The loader makes some slots read-only, and their page is left so.
bool overwrite(void** slot, void* value) {
  const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  void* const page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(slot) & ~(page_bytes - 1));
  const Fd zeros(open("/dev/zero", O_RDONLY | O_CLOEXEC));
  // The system writes the slot's highest byte, which is zero already, only if the page may be written.
  const bool is_writable = read(zeros.get(), reinterpret_cast<char*>(slot + 1) - 1, 1) == 1;
  if (!is_writable && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return false;
  *slot = value;
  if (!is_writable) mprotect(page, page_bytes, PROT_READ);
  return true;
}

struct Redirected {
  bool getenv = false;
  bool printing = false;
  bool has_missed_one = false;
};

void redirect_imports(const link_map& library, int64_t table_tag, int64_t size_tag, Redirected& done) {
  const auto* const symbols = reinterpret_cast<const Elf64_Sym*>(dynamic_entry(library, DT_SYMTAB));
  const auto* const names = reinterpret_cast<const char*>(dynamic_entry(library, DT_STRTAB));
  const uintptr_t table = dynamic_entry(library, table_tag);
  if (table < library.l_addr) return;
  for (size_t i = 0; i < dynamic_entry(library, size_tag) / sizeof(Elf64_Rela); ++i) {
    const Elf64_Rela& relocation = reinterpret_cast<const Elf64_Rela*>(table)[i];
    const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
    const char* const name = names + symbol.st_name;
    void* const hook = is_function_import(relocation, symbol) ? hook_for(name) : nullptr;
    if (hook == nullptr) continue;
    auto** const slot = reinterpret_cast<void**>(library.l_addr + relocation.r_offset);
    if (!leads_to(library, *slot, name) || !overwrite(slot, hook)) {
      done.has_missed_one = true;
    } else {
      (hook == address_of_hook(driver_getenv) ? done.getenv : done.printing) = true;
    }
  }
}

// NOLINTEND(performance-no-int-to-ptr)

// Whether its faults can be held; none if there is no driver.
std::optional<bool> redirect_driver() {
  // A library loads the driver and starts it in one breath, so the only moment to step between is beforehand.
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  link_map* library = nullptr;
  if (driver == nullptr || dlinfo(driver, RTLD_DI_LINKMAP, static_cast<void*>(&library)) != 0) {
    answer_if_in_driver(0, UINTPTR_MAX);  // Should a driver be loaded later, it could be anywhere.
    return std::nullopt;
  }
  // A library's code lies before its dynamic section.
  answer_if_in_driver(library->l_addr, reinterpret_cast<uintptr_t>(library->l_ld));
  Redirected done;
  redirect_imports(*library, DT_JMPREL, DT_PLTRELSZ, done);
  redirect_imports(*library, DT_RELA, DT_RELASZ, done);
  return done.getenv && done.printing && !done.has_missed_one;
}

}  // namespace

bool hook_cuda_driver() {
  static const std::optional<bool> kCanHold = redirect_driver();
  holding_faults = kCanHold.value_or(false);
  return kCanHold.has_value();
}

void when_cuda_starts(void* join) {
  Py_XDECREF(joining_function.exchange(Py_XNewRef(static_cast<PyObject*>(join))));
}

bool has_cuda_started() {
  return cuda_started_in == getpid();
}

void stop_holding_cuda_faults() {
  holding_faults = false;
}

}  // namespace pkdb::python
