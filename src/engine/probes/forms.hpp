// A variable that is more than one number or array: a tuple, an object, a tensor with its layout.
//
// Its form is a value with holes, known when the kernel is built. In a record it is a variable with no
// contents, which follows the variables that fill the holes.
#pragma once

#include "protocol/launches.hpp"

namespace pkdb {

// Replaces the last of `variables` with the one that `form` makes of them. Throws Error if
// there are too few.
void apply_form(launches::Variable form, std::vector<launches::Variable>& variables);

}  // namespace pkdb
