#include "debuginfo/waits.hpp"

#include <array>
#include <cstring>

namespace pkdb::debuginfo {
namespace {

constexpr uint64_t kSassBytes = 16;
constexpr uint64_t kLongestWaitLoop = 12 * kSassBytes;
constexpr uint64_t kLongestRunOn = 64 * kSassBytes;
constexpr uint64_t kLoadConstant = 0x182;
constexpr uint64_t kPhaseCheck = 0x5a7;
constexpr uint64_t kBarrier = 0xb1d;
constexpr uint64_t kClusterWait = 0xdc7;
constexpr uint64_t kBranch = 0x947;
constexpr uint64_t kBreakpoint = 0x95c;
constexpr uint64_t kZeroRegister = 255;

// All zeros outside the code, which is none of the operations above.
class Sass {
 public:
  Sass(std::string_view code, uint64_t offset) : offset_(offset) {
    if (offset < code.size() && code.size() - offset >= kSassBytes)
      std::memcpy(words_.data(), code.data() + offset, kSassBytes);
  }

  uint64_t offset() const { return offset_; }
  uint64_t operation() const { return field(0, 12); }
  // The low nine bits name the operation, whatever its operands. Constants are not memory for this purpose.
  bool is_arithmetic() const { return field(0, 9) < 0x140 || field(0, 9) == kLoadConstant; }
  bool uses_memory() const { return !is_arithmetic() && field(0, 9) >= 0x180 && field(0, 9) < 0x1c0; }
  // No field crosses from one word to the next.
  uint64_t field(unsigned lowest, unsigned width) const {
    return words_[lowest / 64] >> lowest % 64 & ((uint64_t{1} << width) - 1);
  }
  int64_t signed_field(unsigned lowest, unsigned width) const {
    return static_cast<int64_t>(field(lowest, width) << (64 - width)) >> (64 - width);
  }

 private:
  uint64_t offset_;
  std::array<uint64_t, 2> words_{};
};

uint64_t branch_target(const Sass& branch, int architecture) {
  const int64_t distance =
      architecture >= 90 ? branch.signed_field(34, 30) * 1024 + static_cast<int64_t>(branch.field(16, 8)) * 4
                         : branch.signed_field(34, 30) * 4;
  return branch.offset() + kSassBytes + static_cast<uint64_t>(distance);
}

// The first and last instruction of the innermost short loop round `offset`.
std::optional<std::pair<uint64_t, uint64_t>> loop_round(std::string_view code, uint64_t offset,
                                                        int architecture) {
  for (uint64_t at = offset; at < offset + kLongestWaitLoop; at += kSassBytes) {
    const Sass each(code, at);
    if (each.operation() != kBranch) continue;
    const uint64_t target = branch_target(each, architecture);
    if (target <= offset && at - target < kLongestWaitLoop) return std::pair(target, at);
    if (each.field(12, 4) == 7) break;  // always taken
  }
  return std::nullopt;
}

std::optional<Wait> mbarrier_wait(const Sass& check, int architecture) {
  if (architecture < 90 || check.operation() != kPhaseCheck) return std::nullopt;
  Wait wait{
      .kind = Wait::Kind::kMbarrier, .offset = check.offset(), .displacement = check.signed_field(40, 24)};
  if (check.field(24, 8) != kZeroRegister)
    wait.address_registers.push_back("R" + std::to_string(check.field(24, 8)));
  const unsigned width = architecture >= 100 ? 8 : 6;
  if (check.field(91, 1) != 0 && check.field(64, width) != (uint64_t{1} << width) - 1)
    wait.address_registers.push_back("UR" + std::to_string(check.field(64, width)));
  if (check.field(32, 8) != kZeroRegister) wait.parity_register = "R" + std::to_string(check.field(32, 8));
  return wait;
}

std::optional<Wait> block_wait(const Sass& barrier) {
  const bool only_arrives = barrier.field(77, 2) == 1;
  if (barrier.operation() != kBarrier || only_arrives) return std::nullopt;
  return Wait{.kind = Wait::Kind::kBlockBarrier,
              .offset = barrier.offset(),
              .barrier = static_cast<unsigned>(barrier.field(54, 4)),
              .threads = static_cast<unsigned>(barrier.field(42, 12))};
}

// A warp that has issued a barrier goes on with arithmetic, and stalls at its first branch or use of memory.
std::optional<Wait> barrier_behind(std::string_view code, uint64_t offset, uint64_t lowest) {
  const bool would_stall = !Sass(code, offset).is_arithmetic();
  for (uint64_t at = offset; at > lowest && offset - at < kLongestRunOn; at -= kSassBytes) {
    const Sass before(code, at - kSassBytes);
    if (before.operation() == kBarrier) return block_wait(before);
    if (!would_stall || !before.is_arithmetic()) break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Wait> wait_at(std::string_view code, uint64_t offset, int architecture) {
  if (architecture < 70 || offset >= code.size()) return std::nullopt;
  // As at a block's barrier, the warp may have moved on to the next instruction.
  for (const uint64_t at : {offset, offset - kSassBytes}) {
    if (architecture >= 90 && Sass(code, at).operation() == kClusterWait)
      return Wait{.kind = Wait::Kind::kClusterBarrier, .offset = at};
  }
  const auto loop = loop_round(code, offset, architecture);
  bool polls = false;
  for (uint64_t at = loop ? loop->first : 0; loop && at < loop->second; at += kSassBytes) {
    if (auto wait = mbarrier_wait(Sass(code, at), architecture)) return wait;
    polls = polls || Sass(code, at).uses_memory();
  }
  // In a loop that reads memory, a warp is more likely spinning than held by a barrier before the loop.
  if (auto wait = barrier_behind(code, offset, polls ? loop->first : 0)) return wait;
  if (auto wait = block_wait(Sass(code, offset))) return wait;
  if (auto wait = mbarrier_wait(Sass(code, offset), architecture)) return wait;
  return mbarrier_wait(Sass(code, offset - kSassBytes), architecture);
}

bool is_trap_at(std::string_view code, uint64_t offset, int architecture) {
  return architecture >= 70 && Sass(code, offset).operation() == kBreakpoint;
}

}  // namespace pkdb::debuginfo
