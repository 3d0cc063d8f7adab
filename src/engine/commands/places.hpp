// What the user means by a place: LINE, FILE:LINE or a function's name.
#pragma once

#include "engine/session.hpp"

namespace pkdb {

struct Place {
  std::string file;
  int line = 0;
  std::string function;  // if it was named
  bool in_kernel = false;
};

// Throws Error if there is no code at the place.
Place resolve_place(Session& session, const std::string& text);

}  // namespace pkdb
