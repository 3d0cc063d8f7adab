#include "ring/launch_ring.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "protocol/values.hpp"
#include "support/byte_reader.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

struct SlotHeader {
  uint64_t serial;
  uint64_t ended;  // the serial again, once the launch call has returned
  int64_t started_ns;
  int32_t thread;
  uint32_t size;  // of the header and the records after it
};

// A record is its tag and then its fields. A text or a list of numbers starts with a 16-bit length.
enum class SlotTag : uint8_t {
  kKernel = 1,
  kPolicy,
  kDetail,
  kFrame,
  kGap,
  kInteger,
  kReal,
  kLiteral,
  kArray,
  kUnrecorded,
  kKind
};

// A deep host stack must leave room for the arguments, and a long text for everything else.
constexpr size_t kFramesEnd = kLaunchSlotBytes * 5 / 8;
constexpr size_t kLongestSlotText = 512;
constexpr size_t kUsualEntryBytes = 768;
constexpr size_t kCacheLineBytes = 64;

char* slot_of(char* ring, uint64_t serial) {
  return ring + serial % kLaunchSlots * kLaunchSlotBytes;
}

SlotHeader& header_of(char* slot) {
  return *reinterpret_cast<SlotHeader*>(slot);
}

int64_t slot_clock_ns() {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(Clock::now().time_since_epoch()).count();
}

// Copies without assuming alignment, because a test or a core dump may hand over any bytes.
uint64_t serial_in(const char* slot) {
  uint64_t serial = 0;
  std::atomic_thread_fence(std::memory_order_acquire);
  std::memcpy(&serial, slot, sizeof serial);
  std::atomic_thread_fence(std::memory_order_acquire);
  return serial;
}

template <class T>
size_t field_size(const T&) {
  return sizeof(T);
}

size_t field_size(std::string_view text) {
  return sizeof(uint16_t) + text.size();
}

size_t field_size(std::span<const int64_t> numbers) {
  return sizeof(uint16_t) + numbers.size_bytes();
}

template <class T>
void put_field(char*& out, const T& value) {
  std::memcpy(out, &value, sizeof value);
  out += sizeof value;
}

void put_field(char*& out, std::string_view text) {
  put_field(out, static_cast<uint16_t>(text.size()));
  out = std::copy(text.begin(), text.end(), out);
}

void put_field(char*& out, std::span<const int64_t> numbers) {
  put_field(out, static_cast<uint16_t>(numbers.size()));
  for (const int64_t number : numbers) put_field(out, number);
}

std::string_view shortened(std::string_view text) {
  return text.substr(0, kLongestSlotText);
}

std::vector<bool> frames_that_fit(std::span<const LaunchingFrame> frames, size_t room) {
  constexpr size_t kGapBytes = sizeof(SlotTag) + sizeof(uint32_t);
  std::vector<bool> kept(frames.size());
  const auto keep = [&](size_t index) {
    const LaunchingFrame& frame = frames[index];
    const size_t size =
        sizeof(SlotTag) + field_size(frame.file) + sizeof frame.line + field_size(frame.function) + kGapBytes;
    if (kept[index] || size > room) return;
    kept[index] = true;
    room -= size;
  };
  keep(0);
  for (const bool installed : {false, true}) {
    for (size_t turn = 0; turn < frames.size(); ++turn) {
      const size_t index = turn % 2 == 0 ? turn / 2 : frames.size() - 1 - turn / 2;
      if ((frames[index].file.find("-packages/") != std::string_view::npos) == installed) keep(index);
    }
  }
  return kept;
}

std::string take_slot_text(ByteReader& in) {
  return std::string(in.take(in.read<uint16_t>()));
}

std::vector<int64_t> take_slot_numbers(ByteReader& in) {
  std::vector<int64_t> numbers;
  for (auto left = in.read<uint16_t>(); left > 0; --left) numbers.push_back(in.read<int64_t>());
  return numbers;
}

values::Array take_slot_array(ByteReader& in) {
  values::Array array{
      .address = in.read<uint64_t>(), .dtype = take_slot_text(in), .flavour = values::Flavour::kView};
  array.shape = take_slot_numbers(in);
  array.strides = take_slot_numbers(in);
  array.space = in.read<uint8_t>() != 0 ? MemorySpace::kDevice : MemorySpace::kHost;
  array.writable = in.read<uint8_t>() != 0;
  if (array.shape.size() != array.strides.size()) in.reject("an array's strides do not fit its shape");
  return array;
}

Json take_slot_value(SlotTag tag, ByteReader& in) {
  switch (tag) {
    case SlotTag::kInteger:
      return values::Constant{std::to_string(in.read<int64_t>())};
    case SlotTag::kReal:
      return values::Constant{python_float(in.read<double>())};
    case SlotTag::kLiteral:
      return values::Constant{take_slot_text(in)};
    case SlotTag::kUnrecorded:
      return values::Absent{};
    case SlotTag::kArray:
      return take_slot_array(in);
    default:
      in.reject("unknown record");
  }
}

// A braced list is evaluated from left to right, so its fields are read in their order.
void take_slot_record(ByteReader& in, launches::RecordedLaunch& launch) {
  const auto tag = in.read<SlotTag>();
  if (tag == SlotTag::kPolicy) {
    launch.policy = {Json(take_slot_text(in)).get<launches::PolicyKind>(), take_slot_numbers(in),
                     take_slot_numbers(in)};
  } else if (tag == SlotTag::kDetail) {
    launch.detail = take_slot_text(in);
  } else if (tag == SlotTag::kKind) {
    launch.kind = Json(take_slot_text(in)).get<launches::LaunchKind>();
  } else if (tag == SlotTag::kFrame) {
    launch.host.push_back({take_slot_text(in), static_cast<int>(in.read<int64_t>()), take_slot_text(in)});
  } else if (tag == SlotTag::kGap) {
    launch.host.push_back({.function = fmt::format("<{} frames not recorded>", in.read<uint32_t>())});
  } else {
    launch.arguments.push_back({take_slot_text(in), take_slot_value(tag, in)});
  }
}

// Throws Error if the slot is damaged.
launches::RecordedLaunch parse_slot(std::string_view slot) {
  const auto header = ByteReader(slot, "a launch").read<SlotHeader>();
  ByteReader in(slot.substr(0, header.size), "a launch");
  in.seek(sizeof header);
  if (header.size > slot.size() || in.read<SlotTag>() != SlotTag::kKernel) in.reject("no kernel");
  const double age_ns = static_cast<double>(slot_clock_ns()) - static_cast<double>(header.started_ns);
  launches::RecordedLaunch launch{.kernel = take_slot_text(in),
                                  .file = take_slot_text(in),
                                  .device = Json(take_slot_text(in)).get<Device>(),
                                  .space = take_slot_text(in),
                                  .library = take_slot_text(in),
                                  .serial = header.serial,
                                  .running = header.ended != header.serial,
                                  .age = std::max(age_ns, 0.0) / 1e9,
                                  .thread = header.thread};
  launch.line = static_cast<int>(in.read<int64_t>());
  launch.count = in.read<int64_t>();
  while (!in.at_end()) take_slot_record(in, launch);
  return launch;
}

}  // namespace

template <class... Fields>
bool LaunchEntry::record(size_t limit, const Fields&... fields) {
  const size_t end = (used_ + ... + field_size(fields));
  if (end > limit) return false;
  char* out = slot_ + used_;
  (put_field(out, fields), ...);
  used_ = end;
  return true;
}

LaunchEntry::LaunchEntry(char* ring, uint64_t serial, const LaunchedKernel& kernel, int64_t count)
    : slot_(slot_of(ring, serial)), serial_(serial), used_(sizeof(SlotHeader)) {
  std::atomic_ref(header_of(slot_).serial).store(0, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_release);
  record(kLaunchSlotBytes, SlotTag::kKernel, shortened(kernel.name), shortened(kernel.file),
         shortened(kernel.device), shortened(kernel.space), shortened(kernel.library), kernel.line, count);
  // The next slot was last used too long ago to be in any cache.
  for (size_t offset = 0; offset < kUsualEntryBytes; offset += kCacheLineBytes)
    __builtin_prefetch(slot_of(ring, serial + 1) + offset, 1);
}

void LaunchEntry::policy(std::string_view kind, std::span<const int64_t> begin,
                         std::span<const int64_t> end) {
  record(kLaunchSlotBytes, SlotTag::kPolicy, kind, begin, end);
}

void LaunchEntry::detail(std::string_view text) {
  record(kLaunchSlotBytes, SlotTag::kDetail, shortened(text));
}

void LaunchEntry::kind(std::string_view name) {
  if (name != "plain") record(kLaunchSlotBytes, SlotTag::kKind, name);
}

void LaunchEntry::stack(std::span<const LaunchingFrame> frames) {
  const auto write = [this](const LaunchingFrame& frame) {
    return record(kFramesEnd, SlotTag::kFrame, frame.file, frame.line, frame.function);
  };
  const size_t start = used_;
  if (std::ranges::all_of(frames, write)) return;
  used_ = start;
  const std::vector<bool> kept = frames_that_fit(frames, kFramesEnd - std::min(start, kFramesEnd));
  uint32_t missing = 0;
  for (size_t index = 0; index <= frames.size(); ++index) {
    if (index < frames.size() && !kept[index]) {
      ++missing;
      continue;
    }
    if (missing != 0) record(kFramesEnd, SlotTag::kGap, std::exchange(missing, 0));
    if (index < frames.size()) write(frames[index]);
  }
}

void LaunchEntry::integer(std::string_view name, int64_t value) {
  record(kLaunchSlotBytes, SlotTag::kInteger, name, value);
}

void LaunchEntry::real(std::string_view name, double value) {
  record(kLaunchSlotBytes, SlotTag::kReal, name, value);
}

void LaunchEntry::literal(std::string_view name, std::string_view python_text) {
  if (python_text.size() > kLongestSlotText) return unrecorded(name);
  record(kLaunchSlotBytes, SlotTag::kLiteral, name, python_text);
}

void LaunchEntry::array(std::string_view name, const LaunchedArray& array) {
  record(kLaunchSlotBytes, SlotTag::kArray, name, array.address, array.dtype, array.shape, array.strides,
         static_cast<uint8_t>(array.on_device), static_cast<uint8_t>(array.writable));
}

void LaunchEntry::unrecorded(std::string_view name) {
  record(kLaunchSlotBytes, SlotTag::kUnrecorded, name);
}

void LaunchEntry::publish() {
  static thread_local const int32_t thread = gettid();
  SlotHeader& header = header_of(slot_);
  header.started_ns = slot_clock_ns();
  header.thread = thread;
  header.size = static_cast<uint32_t>(used_);
  std::atomic_ref(header.serial).store(serial_, std::memory_order_release);
}

void end_launch(char* ring, uint64_t serial) {
  SlotHeader& header = header_of(slot_of(ring, serial));
  if (header.serial == serial) std::atomic_ref(header.ended).store(serial, std::memory_order_release);
}

Fd make_launch_ring() {
  Fd ring(memfd_create("pkdb-launches", MFD_CLOEXEC));
  if (!ring || ftruncate(ring.get(), kRingFileBytes) != 0) fail_errno("cannot make the launch ring");
  return ring;
}

std::vector<launches::RecordedLaunch> read_launches(std::string_view memory, size_t most) {
  std::vector<uint64_t> serials;
  for (size_t index = 0; index < std::min(kLaunchSlots, memory.size() / kLaunchSlotBytes); ++index) {
    const uint64_t serial = serial_in(memory.data() + index * kLaunchSlotBytes);
    if (serial != 0 && serial % kLaunchSlots == index) serials.push_back(serial);
  }
  std::sort(serials.begin(), serials.end(), std::greater<>());

  std::vector<launches::RecordedLaunch> launches;
  for (const uint64_t serial : serials) {
    if (launches.size() == most) break;
    const char* slot = memory.data() + serial % kLaunchSlots * kLaunchSlotBytes;
    const std::string copy(slot, kLaunchSlotBytes);
    if (serial_in(slot) != serial) continue;
    try {
      launches.push_back(parse_slot(copy));
    } catch (const Error&) {
      continue;  // the entries round a damaged one are still good
    }
  }
  return launches;
}

}  // namespace pkdb
