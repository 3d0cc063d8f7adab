// Runs a fuzz target on mutations of some files, repeatably, with any compiler.
//
//     FUZZER SEED RUNS FAILURE_FILE SAMPLE...
//
// A target is one function with libFuzzer's signature, so clang's -fsanitize=fuzzer can take this file's
// place for a long, guided run. It returns 0 for an input that it accepted and -1 for one that it refused.
// The input in hand is always in FAILURE_FILE; with RUNS 0 the samples are run as they are.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <memory>
#include <random>
#include <string>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

void mutate(std::string& input, const std::string& donor, std::mt19937_64& random) {
  constexpr uint64_t kEdges[] = {0, 1, 0x7f, 0x80, 0xff, 0xffff, 0x7fffffff, 0xffffffff, 1ULL << 63, ~0ULL};
  if (input.empty()) input = donor + " ";
  const size_t at = random() % input.size();
  const size_t length = std::min<size_t>(1 + random() % 32, input.size() - at);
  // Most keep the length, since a binary format's offsets survive nothing else.
  switch (random() % 16) {
    case 0:
      input.resize(at);
      break;
    case 1:
      input.erase(at, length);
      break;
    case 2:
      input.insert(at, donor.substr(random() % (donor.size() + 1), 1 + random() % 200));
      break;
    case 3:
    case 4:
      std::memmove(&input[at], &input[random() % (input.size() - length + 1)], length);
      break;
    case 5:
    case 6:
    case 7: {
      const uint64_t edge = kEdges[random() % std::size(kEdges)];
      const size_t width = size_t{1} << random() % 4;
      std::memcpy(&input[at / width * width], &edge, std::min(width, input.size() - at));
      break;
    }
    case 8:
    case 9:
      input[at] = "\"\\\n{}[](),:0 #'"[random() % 15];
      break;
    default:
      input[at] = static_cast<char>(input[at] ^ (1 << random() % 8));
  }
}

bool accepts(const std::string& input, int failure_file) {
  const auto size = static_cast<off_t>(input.size());
  if (pwrite(failure_file, input.data(), size, 0) != size || ftruncate(failure_file, size) != 0) {
    std::perror("cannot keep the input");
    std::exit(2);
  }
  // An allocation of the exact size, so that the sanitizer sees a read of one byte too many.
  const auto exact = std::make_unique<uint8_t[]>(input.size());
  std::memcpy(exact.get(), input.data(), input.size());
  return LLVMFuzzerTestOneInput(exact.get(), input.size()) == 0;
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 5) {
    std::fputs("usage: FUZZER SEED RUNS FAILURE_FILE SAMPLE...\n", stderr);
    return 2;
  }
  const int failure_file = open(arguments[3], O_WRONLY | O_CREAT, 0600);
  std::vector<std::string> samples;
  for (int i = 4; i < count; ++i) {
    std::ifstream file(arguments[i], std::ios::binary);
    samples.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    if (!accepts(samples.back(), failure_file)) std::printf("refused the sample %s\n", arguments[i]);
  }
  std::mt19937_64 random(std::stoull(arguments[1]));
  const uint64_t runs = std::stoull(arguments[2]);
  uint64_t accepted = 0;
  for (uint64_t run = 0; run < runs; ++run) {
    std::string input = samples[random() % samples.size()];
    for (uint64_t left = 1 + random() % 6; left > 0; --left)
      mutate(input, samples[random() % samples.size()], random);
    accepted += accepts(input, failure_file) ? 1 : 0;
  }
  std::printf("accepted %s of %s\n", std::to_string(accepted).c_str(), std::to_string(runs).c_str());
}
