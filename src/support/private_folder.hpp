// A new folder that only this user can enter. It goes, with all in it, when the object does.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/error.hpp"

namespace pkdb {

struct PrivateFolder {
  explicit PrivateFolder(const std::string& parent) : path(parent + "/.pkdb-XXXXXX") {
    if (mkdtemp(path.data()) == nullptr) fail_errno("cannot make a folder in " + parent);
  }
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path;
};

}  // namespace pkdb
