#include "engine/past/moment.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace pkdb {
namespace {

constexpr uint64_t kLeafBytesAtOnce = 4 << 20;
// No memory of a program's lies there.
constexpr uint64_t kAddedLeafAddress = uint64_t{1} << 62;

bool is_same_function(const Frame& one, const Frame& other) {
  return one.function == other.function && one.file == other.file;
}

Leaf leaf_of(const Json& value, const std::string& kind) {
  if (kind == "literal") return {.bytes = std::make_shared<std::string>(value.at("text").get<std::string>())};
  Leaf leaf{.dtype = value.at("dtype").get<std::string>()};
  if (const auto address = value.find("address"); address != value.end() && address->is_number()) {
    leaf.address = address->get<uint64_t>();
    leaf.space = value.at("space").get<MemorySpace>();
  }
  if (kind == "cell") {
    leaf.bytes = std::make_shared<std::string>(from_hex(value.at("bytes").get<std::string>()));
    leaf.size = leaf.bytes->size();
  } else {
    leaf.shape = value.at("shape").get<std::vector<int64_t>>();
    leaf.size = leaf.shape.at(0) * value.at("strides").at(0).get<int64_t>();
  }
  return leaf;
}

void find_leaves(const Json& value, const std::string& name, bool is_pointer, Leaves& leaves) {
  for (size_t i = 0; value.is_array() && i < value.size(); ++i)
    find_leaves(value[i], fmt::format("{}[{}]", name, i), is_pointer, leaves);
  const auto known = value.find("kind");
  if (known == value.end() || !known->is_string()) return;
  const auto& kind = known->get_ref<const std::string&>();
  if (kind == "literal" || kind == "cell" || kind == "tile" ||
      (kind == "array" && value.at("flavour") == "list")) {
    (leaves[name] = leaf_of(value, kind)).is_pointer = is_pointer;
    return;
  }
  for (const auto& [key, part] : value.items()) {
    if (key == "attributes") {
      for (const auto& [field, inner] : part.items())
        find_leaves(inner, fmt::format("{}.{}", name, field), false, leaves);
    } else if (part.is_structured()) {
      const bool is_address = key == "addresses" || (key == "data" && values::Cell::matches(part));
      const bool is_whole_value = key == "items" || key == "addresses" || key == "data";
      find_leaves(part, is_whole_value ? name : fmt::format("{}.{}", name, key), is_address, leaves);
    }
  }
}

// In as few requests as the link allows.
void read_leaves(TargetLink& link, const std::vector<Leaf*>& leaves) {
  std::string bytes;
  Read request{leaves.at(0)->space, {}};
  uint64_t asked = 0;
  const auto send = [&] {
    if (std::exchange(asked, 0) != 0) bytes += link.request(request).bytes.data;
    request.ranges.clear();
  };
  for (const Leaf* const leaf : leaves) {
    for (uint64_t done = 0; done < leaf->size;) {
      const uint64_t size = std::min(leaf->size - done, kLeafBytesAtOnce - asked);
      request.ranges.emplace_back(leaf->address + done, size);
      done += size;
      if ((asked += size) == kLeafBytesAtOnce) send();
    }
  }
  send();
  for (size_t offset = 0; Leaf* const leaf : leaves) {
    leaf->bytes = std::make_shared<std::string>(bytes, offset, leaf->size);
    offset += leaf->size;
  }
}

// Most variables stay as they are from one statement to the next.
void share_leaves(Moment& moment, const Moment& before) {
  auto earlier = before.leaves.rbegin();
  for (auto own = moment.leaves.rbegin(); own != moment.leaves.rend() && earlier != before.leaves.rend();
       ++own, ++earlier) {
    for (auto& [name, leaf] : *own) {
      const auto old = earlier->find(name);
      if (old != earlier->end() && leaf.bytes && old->second.bytes && !leaf.differs_from(old->second))
        leaf.bytes = old->second.bytes;
    }
  }
}

}  // namespace

bool Moment::is_at_place_of(const Moment& other) const {
  return leaving == other.leaving &&
         std::ranges::equal(frames, other.frames, [](const Frame& one, const Frame& theirs) {
           return one.line == theirs.line && is_same_function(one, theirs);
         });
}

bool Moment::is_level_with_or_outside(const Moment& other) const {
  return depth() <= other.depth() &&
         std::equal(frames.rbegin(), frames.rend(), other.frames.rbegin(), is_same_function);
}

std::vector<std::string> Moment::differences_from(const Moment& other) const {
  std::vector<std::string> names;
  for (size_t frame = 0; frame < std::min(leaves.size(), other.leaves.size()); ++frame) {
    for (const auto& [name, leaf] : leaves[frame]) {
      const auto theirs = other.leaves[frame].find(name);
      if (theirs != other.leaves[frame].end() && leaf.differs_from(theirs->second) &&
          std::ranges::count(names, name) == 0)
        names.push_back(name);
    }
  }
  return names;
}

std::vector<Frame> Moment::frames_in_past() const {
  std::vector<Frame> shown = frames;
  for (size_t frame = 0; frame < shown.size(); ++frame) {
    auto& kept = shown[frame].scope.past.emplace();
    for (const auto& [name, leaf] : leaves.at(frame)) {
      if (!leaf.shape.empty() && leaf.bytes) kept.emplace_back(leaf.address, Bytes{*leaf.bytes});
    }
  }
  return shown;
}

size_t Moment::weight() const {
  constexpr size_t kFrameBytes = 4096;
  constexpr size_t kVariableBytes = 1024;
  size_t total = 0;
  for (size_t frame = 0; frame < leaves.size(); ++frame) {
    total += kFrameBytes + kVariableBytes * frames[frame].scope.variables.size();
    for (const auto& [name, leaf] : leaves[frame]) total += leaf.bytes.use_count() == 1 ? leaf.size : 0;
  }
  return total;
}

Moment record_moment(TargetLink& link, std::vector<Frame> frames, bool leaving, uint64_t most_bytes,
                     const Moment* before) {
  Moment moment{.frames = std::move(frames), .leaving = leaving};
  moment.leaves.resize(moment.frames.size());
  std::vector<Leaf*> unread;
  uint64_t size = 0;
  for (size_t frame = 0; frame < moment.frames.size(); ++frame) {
    for (const Json& variable : moment.frames[frame].scope.variables)
      find_leaves(variable.at("value"), variable.at("name").get<std::string>(), false, moment.leaves[frame]);
    for (auto& [name, leaf] : moment.leaves[frame]) {
      if (leaf.bytes) continue;
      unread.push_back(&leaf);
      size += leaf.size;
    }
  }
  moment.is_whole = size <= most_bytes;
  if (moment.is_whole && !unread.empty()) read_leaves(link, unread);
  if (before != nullptr) share_leaves(moment, *before);
  return moment;
}

void add_variable(Moment& moment, const std::string& name, Leaf leaf) {
  Json value = values::Cell{.dtype = leaf.dtype, .bytes = {*leaf.bytes}};
  if (!leaf.shape.empty()) {
    std::vector<int64_t> strides;
    for (auto size = static_cast<int64_t>(leaf.bytes->size()); const int64_t extent : leaf.shape)
      strides.push_back(size /= std::max<int64_t>(extent, 1));
    leaf.address = kAddedLeafAddress;
    value = values::Tile{.address = leaf.address,
                         .shape = leaf.shape,
                         .strides = strides,
                         .dtype = leaf.dtype,
                         .why = "it is the other run's"};
  }
  moment.frames.at(0).scope.variables.push_back(launches::Variable{name, std::move(value)});
  moment.leaves.at(0)[name] = std::move(leaf);
}

}  // namespace pkdb
