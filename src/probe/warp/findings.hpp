// What a checked variant of a Warp kernel does once a test has failed. None of it is inlined or a template,
// so it costs the same to compile whatever the kernel: a table says what an element is made of.
#pragma once

#include "probe/reports.hpp"
#include "probe/warp/frame.hpp"

namespace pkdb::probe::warp {

enum class Half : uint8_t { kNo, kIeee, kBrain };

// The numbers in an element, or in one field of it.
struct Part {
  uint16_t check;
  Type type;
  Half half;
  uint8_t bytes;  // of one; 0 ends a list of parts
  uint8_t rank;
  uint16_t extents[2];
  uint32_t offset;
};

// A statement's use of an element.
struct Access {
  const Part* parts;
  uint32_t bytes;
  Touch touch;
  uint16_t check;  // of the whole
  uint16_t key;    // of what it loads
  Inputs inputs;
};

struct Index {
  int rank;
  int64_t at[6];
};

// It begins undefined: the Thread says which parts are in use.
struct Notebook {
  union {
    Origins origins;
  };
  uint32_t load_serial;
  Index load_index;
  Watched watched;
  uint64_t stored;  // of stored_bit
  alignas(16) char old[PKDB_LARGEST_ELEMENT];

  PKDB_INLINE Notebook() {}  // NOLINT(modernize-use-equals-default)
};

PKDB_INLINE Notebook& notebook_of(Thread& thread) {
  return *static_cast<Notebook*>(thread.notes);
}

PKDB_OUTLINE bool tell(Link& link, const Finding& finding) {
  const bool skips = report(expose(link), finding);
  settle(link);
  return skips;
}

PKDB_INLINE Finding finding_at(uint8_t kind, uint16_t check, const Index& index) {
  Finding finding{};
  finding.kind = kind;
  finding.check = check;
  finding.rank = static_cast<uint8_t>(index.rank);
  for (int axis = 0; axis < index.rank; ++axis) finding.index[axis] = index.at[axis];
  return finding;
}

// One number of an element.
struct Component {
  const Part* part;
  uint32_t number;

  PKDB_INLINE explicit operator bool() const { return part->bytes != 0; }
  PKDB_INLINE uint32_t offset() const { return part->offset + number * part->bytes; }
  PKDB_INLINE void advance() {
    if (++number == count_of(part->extents, part->rank)) *this = {part + 1, 0};
  }
  PKDB_INLINE Index in(Index index) const {
    if (part->rank == 2) index.at[index.rank++] = number / part->extents[1];
    if (part->rank != 0) index.at[index.rank++] = number % part->extents[part->rank - 1];
    return index;
  }
};

// As a finding holds it: a half has become a float.
PKDB_OUTLINE uint64_t bits_of(Component component, const char* element) {
  uint64_t bits = 0;
  for (uint32_t i = component.part->bytes; i-- > 0;)
    bits =
        bits << 8 | static_cast<uint8_t>(static_cast<const volatile char*>(element)[component.offset() + i]);
  if (component.part->half != Half::kIeee) return component.part->half == Half::kBrain ? bits << 16 : bits;
  wp::half half;
  half.u = static_cast<uint16_t>(bits);
  const float wide = wp::half_to_float(half);
  __builtin_memcpy(&bits, &wide, sizeof wide);
  return bits;
}

PKDB_INLINE Finding finding_of_component(uint8_t kind, Component component, const char* element,
                                         const Index& index) {
  Finding finding = finding_at(kind, component.part->check, component.in(index));
  finding.type = component.part->half == Half::kNo ? component.part->type : Type::kFloat32;
  finding.element_bytes = component.part->bytes;
  finding.address = reinterpret_cast<uint64_t>(element) + component.offset();
  finding.value[0] = bits_of(component, element);
  return finding;
}

// --- Bounds ---

PKDB_INLINE bool is_inside(int64_t index, int64_t extent) {
  return static_cast<uint64_t>(index) + extent < 2 * static_cast<uint64_t>(extent);
}

// True if the access is to be made all the same. A view has `part_axis`, and one index.
PKDB_OUTLINE bool tell_outside(Link& link, int check, Index index, Index extents, int part_axis) {
  Finding finding = finding_at(kBounds, static_cast<uint16_t>(check), index);
  for (int axis = 0; axis < index.rank; ++axis) {
    finding.extent[axis] = extents.at[axis];
    if (index.at[axis] < 0 && is_inside(index.at[axis], extents.at[axis]))
      finding.index[axis] += extents.at[axis];
  }
  if (part_axis >= 0) finding.rank = 0;
  finding.part_axis = static_cast<uint8_t>(part_axis);
  return !tell(link, finding) &&
         !static_cast<const volatile Control*>(pkdb_launch.control)->orders.checks.drops;
}

PKDB_OUTLINE void* spare_element() {
  for (int i = 0; i < PKDB_LARGEST_ELEMENT; ++i) pkdb_launch.spare[i] = 0;
  return pkdb_launch.spare;
}

// --- NaN and infinity: origins.hpp ---

struct NewOrigins : Origins {
  PKDB_INLINE static void* operator new(size_t /*bytes*/, void* place) { return place; }
};

PKDB_INLINE Origins& origins_of(Thread& thread) {
  Notebook& notebook = notebook_of(thread);
  if (!thread.has_notes) {
    new (&notebook.origins) NewOrigins;
    notebook.load_serial = 0;
  }
  thread.has_notes = true;
  return notebook.origins;
}

PKDB_INLINE Origin new_origin(uint16_t check, uint16_t site, Oddity oddity, bool loaded) {
  Origin origin{};
  origin.check = check;
  origin.site = site;
  origin.oddity = oddity;
  origin.loaded = loaded;
  origin.is_news = true;
  return origin;
}

// The first NaN, or else the first infinity.
PKDB_OUTLINE Oddity find_odd(const Access& access, const char* element, Component& found) {
  Oddity worst = Oddity::kFinite;
  for (Component each{access.parts, 0}; each && worst != Oddity::kNan; each.advance()) {
    const uint64_t bits = bits_of(each, element);
    float narrow = 0;
    double wide = 0;
    if (each.part->type == Type::kFloat64) __builtin_memcpy(&wide, &bits, sizeof wide);
    if (each.part->type == Type::kFloat32 || each.part->half != Half::kNo)
      __builtin_memcpy(&narrow, &bits, sizeof narrow);
    const Oddity oddity = oddity_of(wide + narrow);
    if (oddity == Oddity::kFinite || (worst != Oddity::kFinite && oddity != Oddity::kNan)) continue;
    worst = oddity;
    found = each;
  }
  return worst;
}

PKDB_OUTLINE void note_value(Thread& thread, int site, int check, int key, Inputs inputs, Oddity oddity) {
  Origins& origins = origins_of(thread);
  if (oddity == Oddity::kFinite) return origins.erase(key);
  origins.set(key, origins.trace(inputs, new_origin(check, site, oddity, false)));
}

PKDB_OUTLINE void note_loaded(Link& link, const Access& access, const char* element, Index index) {
  Origins& origins = origins_of(*link.thread);
  Component component{};
  const Oddity oddity = find_odd(access, element, component);
  if (oddity == Oddity::kFinite) return origins.erase(access.key);
  const char16_t none = 0;
  origins.set(access.key, origins.trace(&none, new_origin(component.part->check, link.site, oddity, true)));
  notebook_of(*link.thread).load_serial = origins.latest();
  notebook_of(*link.thread).load_index = component.in(index);
}

PKDB_OUTLINE void tell_stored(Link& link, const Access& access, const char* element, Index index) {
  Origins& origins = origins_of(*link.thread);
  Component component{};
  const Oddity oddity = find_odd(access, element, component);
  if (oddity == Oddity::kFinite) return;
  const uint32_t latest = origins.latest();
  const Ancestry found = origins.trace(access.inputs, new_origin(0, link.site, oddity, false));
  const Origin& origin = is_due(*pkdb_launch.control, found.infinity) ? found.infinity : found.nan;
  if (!is_due(*pkdb_launch.control, origin)) return;
  const uint8_t kind = origin.oddity == Oddity::kNan ? kNan : kInfinity;
  Finding finding = finding_of_component(kind, component, element, index);
  if (origin.serial <= latest) {
    const Notebook& notebook = notebook_of(*link.thread);
    finding =
        finding_at(kind, origin.check, origin.serial == notebook.load_serial ? notebook.load_index : Index{});
    finding.type = Type::kFloat32;
    finding.value[0] = kind == kNan                         ? 0x7FC00000
                       : origin.oddity == Oddity::kInfinity ? 0x7F800000
                                                            : 0xFF800000;
    finding.blamed = origin.site + 1;
    finding.loaded = origin.loaded;
  }
  tell(link, finding);
}

// --- Races and unwritten memory: shadow.hpp ---

// A store's `value` is the thread's own: the element may have a rival's by now.
PKDB_OUTLINE void visit_element(Link& link, const Access& access, const char* element, Index index,
                                const char* value) {
  const Shadows& shadows = pkdb_launch.control->shadows;
  const auto address = reinterpret_cast<uint64_t>(element);
  if (shadows.number_bits == 0 || access.bytes == 0 || element == pkdb_launch.spare) return;
  uint64_t& stored = notebook_of(*link.thread).stored;
  Visitor visitor{link.thread->number, 0, link.site, access.touch,
                  (stored & stored_bit(address, access.bytes)) != 0};
  if (access.touch == Touch::kStore) stored |= stored_bit(address, access.bytes);
  for (Component each{access.parts, 0}; each && access.touch == Touch::kStore; each.advance())
    visitor.digest = digest_of(visitor.digest ^ bits_of(each, value));
  const Rival rival = visit_memory(shadows, address, access.bytes, visitor);
  if (rival.touch == Touch::kNone) return;
  Finding finding = finding_at(kRace, access.check, index);
  finding.own = {visitor.iteration, link.site, access.touch, rival.apart};
  finding.rival = rival;
  finding.blamed = site_to_blame(rival, link.site) + 1;
  tell(link, finding);
}

PKDB_OUTLINE void look_for_marks(Link& link, const Access& access, const char* element, Index index) {
  const Shadows& shadows = pkdb_launch.control->shadows;
  for (Component each{access.parts, 0}; shadows.unfilled_count != 0 && each; each.advance()) {
    const char* const at = element + each.offset();
    const uint8_t bytes = each.part->bytes;
    const bool is_marked = bytes == 8   ? has_mark(reinterpret_cast<const uint64_t*>(at))
                           : bytes == 4 ? has_mark(reinterpret_cast<const uint32_t*>(at))
                           : bytes == 2 ? *reinterpret_cast<const uint16_t*>(at) == kUnwritten<2>
                                        : has_mark(at);
    const Unfilled* const unfilled =
        is_marked ? find_unfilled(shadows, reinterpret_cast<uint64_t>(at)) : nullptr;
    if (unfilled == nullptr) continue;
    Finding finding = finding_at(kInit, each.part->check, each.in(index));
    __builtin_memcpy(finding.allocated, unfilled->allocated, kPlaceBytes);
    tell(link, finding);
    return;
  }
}

// --- Watchpoints ---

PKDB_OUTLINE void begin_watched(Thread& thread, const Access& access, const char* element) {
  volatile Control& control = *pkdb_launch.control;
  const auto address = reinterpret_cast<uint64_t>(element);
  const uint64_t low = control.orders.checks.watched_low;
  if (address + access.bytes <= low || address >= low + control.orders.checks.watched_bytes) return;
  Notebook& notebook = notebook_of(thread);
  notebook.watched = begin_write(control, address, access.bytes, access.touch != Touch::kStore);
  thread.is_writing = notebook.watched != Watched::kNo;
  for (uint32_t i = 0; thread.is_writing && i < access.bytes; ++i)
    notebook.old[i] = static_cast<const volatile char*>(element)[i];
}

// One stop a store: at the first watched number that it has changed, or else at the first that is watched.
PKDB_OUTLINE void end_watched(Link& link, const Access& access, const char* element, Index index) {
  volatile Control& control = *pkdb_launch.control;
  const Notebook& notebook = notebook_of(*link.thread);
  link.thread->is_writing = false;
  fence();
  Finding chosen{};
  for (Component each{access.parts, 0}; each && chosen.value[0] == chosen.old_value[0]; each.advance()) {
    Finding finding = finding_of_component(kWrite, each, element, index);
    finding.old_value[0] = bits_of(each, notebook.old);
    const bool is_better = chosen.kind == 0 || finding.value[0] != finding.old_value[0];
    if (is_better && is_watched(control.orders.checks, finding.address, finding.element_bytes))
      chosen = finding;
  }
  fence();
  if (notebook.watched == Watched::kLocked) control.watch_lock = 0;
  if (chosen.kind != 0) tell(link, chosen);
}

}  // namespace pkdb::probe::warp
