#include "supervisor/program_copy.hpp"

#include <random>

#include "support/error.hpp"

namespace pkdb {
namespace {

constexpr std::chrono::seconds kConditionsGap(5);
constexpr std::chrono::seconds kFreshness(1);

}  // namespace

void ProgramCopy::begin(Link link) {
  link_ = std::move(link);
  write_all(link_.fd(), "y");
  serial_ = std::random_device()() + uint64_t{1};  // One evaluator serves all ranks.
  written_.clear();
  fresh_until_.reset();
  serves_conditions_ = false;
  expiry_.reset();
}

std::optional<copies::Opened> ProgramCopy::open(const copies::Open& request, bool is_frozen) {
  if (!link_.open() || (expiry_ && request.may_keep != serial_)) return std::nullopt;
  // Unless a debugger holds them, the program's threads run on, and may change anything.
  if (!is_frozen && !request.for_condition && passed(fresh_until_)) return std::nullopt;
  if (!fresh_until_) fresh_until_ = after(kFreshness);
  serves_conditions_ = request.for_condition;
  if (expiry_) expiry_ = after(kConditionsGap);
  return copies::Opened{.serial = serial_, .is_older = expiry_.has_value(), .written = written_};
}

copies::Heard ProgramCopy::tell(const copies::Tell& request) {
  if (expiry_) expiry_ = after(kConditionsGap);
  if (request.message) link_.send(*request.message);
  if (request.listens && link_.open()) {
    if (std::optional<Json> message = link_.poll()) return {std::move(*message)};
    // Briefly, so that Ctrl-C is heard.
    if (link_.open()) wait_readable({link_.fd()}, after(std::chrono::milliseconds(50)));
    if (std::optional<Json> message = link_.open() ? link_.poll() : std::nullopt)
      return {std::move(*message)};
  }
  if (!link_.open()) fail("the program's copy has ended; there may be no memory for it");
  return {};
}

void ProgramCopy::note_write(const Write& write) {
  if (link_.open() && write.space == MemorySpace::kHost) written_.push_back(write);
}

void ProgramCopy::outdate() {
  if (!serves_conditions_) end();
  expiry_ = after(kConditionsGap);
}

void ProgramCopy::expire() {
  if (!passed(expiry_)) return;
  end();
  expiry_.reset();
}

}  // namespace pkdb
