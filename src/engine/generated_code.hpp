// Kernels that a compiler has written, such as torch.compile's, and the user's lines that they stand for.
//
// The generated statement is what runs, has the variables, and is stepped through. But the user has never
// seen it, so a headline names their own line, and a stack has that line as the generated frame's caller. A
// statement that may be any of several lines has them all.
#pragma once

#include <map>

#include "protocol/agent.hpp"

namespace pkdb {

struct Frame;

class GeneratedCode {
 public:
  void note(const agent::Generated& news) { files_[news.file] = news; }

  // Empty unless the frame's line is generated, and its origin known. Each has the frame's variables.
  std::vector<Frame> origins_of(const Frame& frame) const;
  // A kernel's frames, and after them the origins of the innermost that has any.
  std::vector<Frame> with_origins(std::vector<Frame> frames) const;
  // The frame as a headline is to name it. Its `short_place` may be "model.py:8 or model.py:12".
  Frame as_users(Frame frame) const;
  std::string place_of(const Frame& frame) const;
  // Whether the user's line begins at that line of that file.
  bool begins_at(const std::string& users_file, int users_line, const std::string& file, int line) const;

 private:
  std::map<std::string, agent::Generated> files_;
};

}  // namespace pkdb
