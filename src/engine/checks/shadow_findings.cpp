#include "engine/checks/shadow_findings.hpp"

#include <fmt/format.h>

namespace pkdb {
namespace {

using probe::Apart;
using probe::Touch;

bool is_reading(const RaceAccess& access) {
  return access.touch == Touch::kRead || access.touch == Touch::kReadBack;
}

const char* participle_of(const RaceAccess& access) {
  return is_reading(access) ? "read" : access.touch == Touch::kAtomic ? "changed atomically" : "written";
}

std::string line_beside(const Frame& place, const Frame& known) {
  return place.file == known.file ? fmt::format("line {}", place.line) : short_place(place);
}

std::string race_summary(const RaceAccess& blamed, const RaceAccess& other, Apart apart) {
  const std::string verb = participle_of(blamed);
  const std::string other_verb = verb == participle_of(other) ? "" : fmt::format("{} ", participle_of(other));
  if (apart == Apart::kIterations) {
    if (other_verb.empty()) return fmt::format("{} by {} and by {}", verb, other.who, blamed.who);
    return fmt::format("{} by {} and {}by {}", verb, blamed.who, other_verb, other.who);
  }
  return fmt::format("{} here and {}at {}, {}", verb, other_verb, line_beside(other.place, blamed.place),
                     apart == Apart::kLanes ? "by two lanes of one vector range" : "with no barrier between");
}

}  // namespace

Finding describe_race(const std::string& element, const RaceAccess& standing, const RaceAccess& earlier,
                      Apart apart) {
  const RaceAccess& blamed = is_reading(earlier) ? earlier : standing;
  const RaceAccess& other = is_reading(earlier) ? standing : earlier;
  Finding finding{probe::kRace,
                  fmt::format("Race check failed at {}: {} is {}", short_place(blamed.place), element,
                              race_summary(blamed, other, apart)),
                  {}};
  if (earlier.who != standing.who) {
    finding.notes.push_back(fmt::format("It was {} at {} by {}, and is now {} at {} by {}.",
                                        participle_of(earlier), short_place(earlier.place), earlier.who,
                                        participle_of(standing), short_place(standing.place), standing.who));
  } else {
    finding.notes.push_back(
        fmt::format("It was {} at {}, and is now {} at {}. Here one thread does both, but another device or "
                    "team size gives them to two.",
                    participle_of(earlier), short_place(earlier.place), participle_of(standing),
                    short_place(standing.place)));
  }
  return finding;
}

Finding describe_unwritten(const std::string& element, const Frame& place, const std::string& allocated) {
  Finding finding{probe::kInit,
                  fmt::format("Init check failed at {}: {} was never written", short_place(place), element),
                  {}};
  if (!allocated.empty()) finding.headline += "\n  allocated at " + allocated;
  return finding;
}

}  // namespace pkdb
