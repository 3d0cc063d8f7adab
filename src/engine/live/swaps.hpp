// The rules of `hotswap`. The agent applies them, because only it knows what the names stand for.
#pragma once

#include <string>
#include <vector>

#include "protocol/orders.hpp"

namespace pkdb {

using orders::Swap;

// "scale -> scale_off at variants.py:28"
std::string describe(const Swap& swap);

class Swaps {
 public:
  // It takes the place of an earlier rule for the same kernel and place.
  const Swap& add(Swap swap);
  // False if there is no such rule.
  bool remove(int64_t id);
  const std::vector<Swap>& all() const { return rules_; }

 private:
  std::vector<Swap> rules_;
  int last_id_ = 0;
};

}  // namespace pkdb
