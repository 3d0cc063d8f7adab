// Turns recorded positions into frames, with the help of the source files.
//
// Triton gives every inlined function the kernel's name, or none, so a Python frame is named after the
// `def` round its line. It also forgets the call of a warp-specialised partition: the default one has no
// caller, and a worker is called from the kernel's `def`. The source has that call too.
//
// A recorded path can be out of date, since a core travels between machines and Triton's cache gives a
// copied or moved file the kernel that it compiled from the original.
#pragma once

#include <memory>
#include <optional>

#include "debuginfo/frame.hpp"
#include "debuginfo/position.hpp"
#include "debuginfo/python_source.hpp"

namespace pkdb::debuginfo {

class Sources {
 public:
  // A missing source is looked for in `folder`. A file there counts if it has the name, and the size
  // where one was recorded.
  void add_folder(const std::string& folder);
  // `recorded` is now at `path`. Other files keep their places relative to it, where such files exist.
  void note_move(const std::string& recorded, const std::string& path);

  std::string locate(const SourceFile& file);
  // Null unless it is a Python file that can be read.
  const PythonSource* python(const std::string& path);

  // Gives a partition's chain its call. `entry` is any position in the kernel's own function.
  void restore_partition_call(Chain& chain, const Position& entry, const FileTable& files);
  // `symbol` is the function whose machine code this is.
  Stack frames(const Chain& chain, const FileTable& files, std::string_view symbol);

 private:
  std::string search(const SourceFile& file) const;
  const PythonSource* python(const Position& position, const FileTable& files);

  std::vector<std::string> folders_;
  std::string moved_from_;
  std::string moved_to_;
  std::map<std::string, std::string> located_;
  std::map<std::string, std::unique_ptr<PythonSource>> parsed_;
};

// Whether the language of a source file is Python. A notebook's cell has a name such as <ipython-input-3>.
bool is_python_file(std::string_view path);

// The bytes of a regular file. A path from a cubin may name a pipe or a device, which is not opened.
std::optional<std::string> read_regular_file(const std::string& path);

}  // namespace pkdb::debuginfo
