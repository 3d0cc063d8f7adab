#include "transport/cuda_gdb.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <tuple>

#include "support/text.hpp"

namespace pkdb {
namespace {

// Above this many bytes, printing them as numbers is slower than having them dumped into a file.
constexpr size_t kLargestPrinted = 16384;

// MI's memory commands go to the host's memory, where a device address reads as zeros. Only an expression
// whose type names the address space reaches the device.
const char* space_of(DeviceAddress address) {
  return address.shared ? "@shared" : "@global";
}

std::string device_array(DeviceAddress address, const char* element, size_t count) {
  return fmt::format("*({} {}(*)[{}]){:#x}", space_of(address), element, count, address.value);
}

std::string evaluate(MiSession& mi, const std::string& expression) {
  const MiReply reply = mi.attempt("-data-evaluate-expression " + mi_quote(expression));
  if (!reply.failed) return reply.fields.value("value", "");
  const std::string message(trim(reply.fields.value("msg", "")));
  if (message.find("INVALID_MEMORY_ACCESS") == std::string::npos) throw Error(message);
  // @generic is no way round this: it answers with the zeros of the host's mapping.
  fail(
      "cuda-gdb cannot reach this GPU memory. Either it is not allocated, or it is among the last few "
      "thousand "
      "bytes of a large allocation, which cuda-gdb 13.0 refuses unless the allocation's size is round");
}

// "{1, 0 <repeats 30 times>, 2}"
std::string bytes_of_words(const std::string& printed, size_t count, size_t width) {
  std::string bytes;
  for (const std::string& item :
       split(printed.size() > 2 ? printed.substr(1, printed.size() - 2) : "", ',')) {
    const std::vector<std::string> parts = split_words(item);
    const std::string number = parts.empty() ? "" : parts[0];
    uint64_t word = 0;
    const char* const end = number.data() + number.size();
    const auto repeats = static_cast<size_t>(parts.size() == 4 ? parse_integer(parts[2]).value_or(0) : 1);
    if (number.empty() || std::from_chars(number.data(), end, word).ptr != end || repeats > count) break;
    for (size_t i = 0; i < repeats; ++i) bytes.append(reinterpret_cast<const char*>(&word), width);
  }
  if (bytes.size() != width * count)
    fail("cuda-gdb cannot read the GPU's memory: {}", printed.substr(0, 200));
  return bytes;
}

std::optional<std::string> dump_memory(MiSession& mi, DeviceAddress address, size_t size) {
  const Fd file(memfd_create("pkdb-device-memory", MFD_CLOEXEC));
  const std::string path = fmt::format("/proc/{}/fd/{}", getpid(), file.get());
  const std::string command =
      fmt::format("dump binary value {} {}", path, device_array(address, "unsigned char", size));
  if (mi.attempt(MiSession::console(command)).failed) return std::nullopt;
  std::optional<std::string> bytes = read_file(path);
  return bytes && bytes->size() == size ? bytes : std::nullopt;
}

}  // namespace

Json table_rows(MiSession& mi, const std::string& command) {
  MiReply reply = mi.attempt(command);
  for (Json& table : reply.fields) {
    if (table.is_object() && table["body"].is_array()) return std::move(table["body"]);
  }
  return Json::array();
}

std::vector<std::string> CudaGdb::before_attach(pid_t /*pid*/) const {
  // At every stop cuda-gdb unwinds into the caller, in a time that doubles with each inlined call there:
  // minutes, for some debug variants. The limit keeps it in the innermost frame.
  return {"set max-value-size unlimited", "set print elements unlimited", "set backtrace limit 1",
          "set print frame-arguments presence"};
}

void CudaGdb::check_attached(MiSession& mi, const std::string& warning) {
  if (device_ == Device::kCpu || !table_rows(mi, "-cuda-info-devices").empty()) return;
  fail(
      "cuda-gdb cannot debug this GPU{}; it must be no older than the driver's CUDA, and the GPU must not be "
      "under MPS or another debugger (`pkdb doctor` tries it)",
      warning.empty() ? "" : " (" + warning + ")");
}

bool CudaGdb::enter_device(MiSession& mi, const native::FocusKernel& clues) {
  // A compiler may bury the name. Then it is likely to be the newest, since a debug launch is waited for.
  const auto likeness = [&](const Json& kernel) {
    const std::string call = kernel.value("invocation", "");
    return std::tuple(call.starts_with(clues.kernel + "("),
                      call.find(clues.kernel) != std::string::npos && !call.starts_with("nccl"),
                      parse_integer(kernel.value("grid", "")).value_or(0));
  };
  auto kernels = table_rows(mi, "-cuda-info-kernels").get<std::vector<Json>>();
  std::erase_if(kernels, [](const Json& kernel) { return kernel.value("status", "") != "Active"; });
  std::stable_sort(kernels.begin(), kernels.end(),
                   [&](const Json& a, const Json& b) { return likeness(a) > likeness(b); });
  // From a kernel on another device or in another context, the control block cannot be read.
  const std::string read_control =
      "-data-evaluate-expression " + mi_quote(device_array({clues.control, false}, "unsigned int", 1));
  for (const Json& kernel : kernels) {
    if (!mi.attempt(MiSession::console("cuda kernel " + kernel.value("kernel", ""))).failed &&
        !mi.attempt(read_control).failed)
      return true;
  }
  return false;
}

void CudaGdb::focus(MiSession& mi, const native::FocusGpuThread& thread) {
  mi.run_console(fmt::format("cuda block ({},{},{}) thread ({},{},{})", thread.block[0], thread.block[1],
                             thread.block[2], thread.thread[0], thread.thread[1], thread.thread[2]));
}

std::string CudaGdb::read(MiSession& mi, DeviceAddress address, size_t size) {
  if (size > kLargestPrinted) {
    if (std::optional<std::string> bytes = dump_memory(mi, address, size)) return std::move(*bytes);
  }
  // Exactly these bytes, since the next may lie outside the allocation. An array of chars would print as
  // text.
  if (size == 1) {
    const std::string byte =
        evaluate(mi, fmt::format("0+*({} unsigned char*){:#x}", space_of(address), address.value));
    return bytes_of_words("{" + byte + "}", 1, 1);
  }
  if (size % 2 != 0)
    return read(mi, address, size - 1) + read(mi, {address.value + size - 1, address.shared}, 1);
  const size_t width = size % 8 == 0 ? 8 : size % 4 == 0 ? 4 : 2;
  const char* const element = width == 8 ? "unsigned long" : width == 4 ? "unsigned int" : "unsigned short";
  return bytes_of_words(evaluate(mi, device_array(address, element, size / width)), size / width, width);
}

void CudaGdb::write(MiSession& mi, DeviceAddress address, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size(); done += kLargestPrinted) {
    const std::string_view piece = bytes.substr(done, kLargestPrinted);
    const DeviceAddress at{address.value + done, address.shared};
    std::string numbers;
    for (const char byte : piece)
      numbers += fmt::format("{}{}", numbers.empty() ? "" : ",", static_cast<uint8_t>(byte));
    evaluate(mi, fmt::format("({}={{{}}}),0", device_array(at, "unsigned char", piece.size()), numbers));
    // A write that misses the device goes to the host's memory, and says nothing.
    if (read(mi, at, piece.size()) != piece)
      fail("cuda-gdb cannot write the GPU's memory at {:#x}", at.value);
  }
}

}  // namespace pkdb
