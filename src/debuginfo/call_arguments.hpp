// What a Python call passes to its callee, as far as the source shows.
#pragma once

#include <map>
#include <optional>

#include "debuginfo/frame.hpp"
#include "debuginfo/python_source.hpp"

namespace pkdb::debuginfo {

using Arguments = std::vector<std::string>;

// The arguments of the statement's only call of `function`: `function(a, b)`, or a partition's
// `(function, (a, b))`.
std::optional<Arguments> arguments_of(std::string_view statement, std::string_view function);
std::optional<std::string> argument_for(const Arguments& arguments, size_t index, std::string_view parameter);
// Whether the function assigns to the name itself, rather than to an element of it.
bool is_rebound(const PythonSource& source, const PythonFunction& function, const std::string& name);

// The caller's text for each of the callee's parameters, where neither function assigns to it.
std::map<std::string, std::string> passed_names(const Frame& callee, const Frame& caller);

}  // namespace pkdb::debuginfo
