// libFuzzer's entry point, for the target that PKDB_FUZZ_TARGET names. It counts what the target accepts.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

// Each returns whether it has accepted the input.
bool fuzz_commands(const uint8_t* data, size_t size);
bool fuzz_dap(const uint8_t* data, size_t size);
bool fuzz_debuginfo(const uint8_t* data, size_t size);
bool fuzz_links(const uint8_t* data, size_t size);

namespace {

struct Tally {
  ~Tally() { std::printf("accepted %zu, refused %zu\n", accepted, refused); }

  size_t accepted = 0;
  size_t refused = 0;
} tally;

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const char* const named = std::getenv("PKDB_FUZZ_TARGET");
  const std::string_view name = named != nullptr ? named : "";
  const auto target = name == "commands" ? fuzz_commands
                      : name == "dap"    ? fuzz_dap
                      : name == "links"  ? fuzz_links
                                         : fuzz_debuginfo;
  ++(target(data, size) ? tally.accepted : tally.refused);
  return 0;
}
