// The rules of `hotswap`. The agent applies them, because only it knows what the names stand for.
#pragma once

#include <string>
#include <vector>

#include "support/json.hpp"

namespace pkdb {

struct Swap {
  int id = 0;
  std::string old_name;
  std::string new_name;
  std::string file;  // empty: wherever it is launched
  int line = 0;

  // "scale -> scale_off at variants.py:28"
  std::string describe() const;
};

class Swaps {
 public:
  // It takes the place of an earlier rule for the same kernel and place.
  const Swap& add(Swap swap);
  // False if there is no such rule.
  bool remove(int64_t id);
  const std::vector<Swap>& all() const { return rules_; }
  Json for_agent() const;

 private:
  std::vector<Swap> rules_;
  int last_id_ = 0;
};

}  // namespace pkdb
