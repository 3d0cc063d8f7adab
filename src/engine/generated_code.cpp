#include "engine/generated_code.hpp"

#include <algorithm>

#include "engine/kernel_stop.hpp"

namespace pkdb {

std::vector<Frame> GeneratedCode::origins_of(const Frame& frame) const {
  const auto file = files_.find(frame.file);
  if (file == files_.end()) return {};
  const auto line = std::ranges::find(file->second.lines, frame.line, &agent::GeneratedLine::line);
  if (line == file->second.lines.end()) return {};
  std::vector<Frame> origins;
  for (const launches::HostFrame& each : line->origins) {
    Frame& origin = origins.emplace_back(Frame{each.function, each.file, each.line});
    origin.scope = frame.scope;
    if (line->origins.size() > 1) origin.function += " (perhaps)";
  }
  return origins;
}

std::vector<Frame> GeneratedCode::with_origins(std::vector<Frame> frames) const {
  std::vector<Frame> origins;
  for (size_t i = 0; i < frames.size() && origins.empty(); ++i) origins = origins_of(frames[i]);
  frames.insert(frames.end(), origins.begin(), origins.end());
  return frames;
}

Frame GeneratedCode::as_users(Frame frame) const {
  std::string others;
  for (const Frame& origin : origins_of(frame)) {
    frame.file = others + base_name(origin.file);
    frame.line = origin.line;
    others += short_place(origin) + " or ";
  }
  return frame;
}

std::string GeneratedCode::place_of(const Frame& frame) const {
  return short_place(as_users(frame));
}

bool GeneratedCode::begins_at(const std::string& users_file, int users_line, const std::string& file,
                              int line) const {
  const auto found = files_.find(file);
  return found != files_.end() &&
         std::ranges::any_of(found->second.beginnings, [&](const agent::Beginning& each) {
           return each.at == line && each.line == users_line && each.file == users_file;
         });
}

}  // namespace pkdb
