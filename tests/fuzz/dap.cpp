// The Debug Adapter Protocol's framing and requests. However the stream is cut, it must give the same
// messages.
#include <cstdlib>

#include "dap/framing.hpp"
#include "dap/request.hpp"

namespace {

struct Reading {
  std::vector<std::string> bodies;
  size_t errors = 0;
};

Reading read_in_pieces(std::string_view input, size_t piece) {
  Reading reading;
  pkdb::dap::FrameReader reader;
  for (size_t at = 0; at < input.size(); at += piece) {
    reader.feed(input.substr(at, piece));
    for (bool more = true; more;) {
      try {
        const std::optional<std::string> body = reader.next();
        more = body.has_value();
        if (body) reading.bodies.push_back(*body);
      } catch (const pkdb::Error&) {
        ++reading.errors;
      }
    }
  }
  return reading;
}

}  // namespace

bool fuzz_dap(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const Reading whole = read_in_pieces(input, size);
  const Reading bytewise = read_in_pieces(input, 1);
  if (whole.bodies != bytewise.bodies || whole.errors != bytewise.errors) std::abort();
  bool any_valid = false;
  for (const std::string& body : whole.bodies) {
    const pkdb::dap::Request request = pkdb::dap::parse_request(body);
    try {
      for (const pkdb::dap::Arguments& each : request.arguments.objects("breakpoints")) each.number("line");
      request.arguments.texts("args");
      request.arguments.object("source").text("path", "");
      any_valid = any_valid || request.problem.empty();
    } catch (const pkdb::Error&) {
      continue;
    }
  }
  return any_valid;
}
