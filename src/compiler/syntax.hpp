// The request as a tree. Python's syntax nodes keep the names of the `ast` module's classes and fields.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pkdb::compiler {

struct Node {
  std::string kind;  // an object's "kind"
  std::string text;  // a string, a number, or "true"
  int line = 0;
  bool present = false;           // false for null, false and a missing field
  std::vector<Node> items;        // a list's elements, or an object's values
  std::vector<std::string> keys;  // an object's field names

  explicit operator bool() const { return present; }
  const Node& operator[](std::string_view key) const;
  int number() const;
  bool contains(std::string_view node_kind) const;
};

// Throws Error on malformed text.
Node parse_request(std::string_view json);

// A name or a chain of attributes as the user wrote it, for messages; else "this value".
std::string spelling(const Node& node);

// What users call a kind of node: "a list comprehension".
std::string construct_name(const Node& node);

}  // namespace pkdb::compiler
