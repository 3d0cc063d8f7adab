// Runs compiled conditions for test_conditions.py, under sanitizers.
//
// Reads lines of `{code, frames}`. An instruction lists its fields. A frame lists `[name, kind, type, element
// bytes, shape, strides, first element's offset, bytes]`. Answers the verdicts. With `scramble`, it instead
// runs that many random and damaged programs on the first frame, and answers how often each verdict came.
#include <deque>
#include <iostream>
#include <random>

#include "probe/condition.hpp"
#include "support/json.hpp"

namespace {

using namespace pkdb::probe;
using pkdb::Json;

class TestFrame {
 public:
  explicit TestFrame(const Json& variables) {
    for (const Json& v : variables) {
      const auto kind = static_cast<Kind>(v[1].get<int>());
      uint8_t* const data = bytes_.emplace_back(v[7].get<std::vector<uint8_t>>()).data();
      std::vector<int64_t>& words = words_.emplace_back(1, reinterpret_cast<int64_t>(data + v[6].get<int>()));
      for (const Json& extent : v[4]) words.push_back(extent);
      for (const Json& stride : v[5]) words.push_back(stride);
      words.shrink_to_fit();
      const Variable variable{
          v[0], kind, static_cast<Type>(v[2].get<int>()), static_cast<uint8_t>(v[4].size()), false,
          v[3], false};
      slots_.push_back({kind == Kind::kView ? static_cast<void*>(words.data()) : data, variable});
    }
  }

  int run(const std::vector<Instruction>& code) {
    const FrameHead head{
        nullptr, nullptr, slots_.data(), 0, kNoFunction, 0, 0, static_cast<uint16_t>(slots_.size())};
    return static_cast<int>(evaluate_condition(code.data(), code.size(), head));
  }

 private:
  std::deque<std::vector<uint8_t>> bytes_;
  std::deque<std::vector<int64_t>> words_;
  std::vector<Slot> slots_;
};

std::vector<int> scramble(const std::vector<Instruction>& valid, TestFrame& frame, int runs) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto number = [&] {
    const int64_t extremes[] = {INT64_MIN, INT64_MAX, -1, static_cast<int64_t>(random())};
    return random() % 4 == 0 ? extremes[random() % 4] : static_cast<int64_t>(random() % 8);
  };
  std::vector<int> tally(3);
  for (int run = 0; run < runs; ++run) {
    std::vector<Instruction> code = run % 2 == 0 ? valid : std::vector<Instruction>(random() % 20);
    for (Instruction& instruction : code) {
      if (run % 2 == 0 && random() % 16 != 0) continue;
      const auto operation = static_cast<uint16_t>(random() % 2 == 0 ? 1 + random() % 2 : random() % 60);
      instruction = {operation, static_cast<uint16_t>(random() % 16), static_cast<uint32_t>(number()),
                     number()};
    }
    ++tally[frame.run(code)];
  }
  return tally;
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    std::vector<Instruction> code;
    for (const Json& each : request["code"]) code.push_back({each[0], each[1], each[2], each[3]});
    std::vector<int> verdicts;
    for (const Json& variables : request["frames"]) {
      TestFrame frame(variables);
      if (request.contains("scramble")) {
        verdicts = scramble(code, frame, request["scramble"]);
        break;
      }
      verdicts.push_back(frame.run(code));
    }
    std::cout << Json(verdicts) << '\n' << std::flush;
  }
}
