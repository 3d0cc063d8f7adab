// PTX as the simulator runs it: instructions with their operands resolved to registers, offsets and
// addresses.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

[[noreturn]] inline void give_up(const std::string& why) {
  std::fprintf(stderr, "simulated GPU: %s\n", why.c_str());
  std::_Exit(99);
}

struct Type {
  char kind = 'b';  // b, u, s, f; h for bfloat16; p for a predicate
  int bits = 64;
  int count = 1;  // 2 for f16x2 and bf16x2
};

struct Operand {
  enum Kind { kNone, kRegister, kConstant, kInFrame, kSharedVariable, kSpecial, kList, kName };
  Kind kind = kNone;
  uint64_t value = 0;  // a register's number, an offset, or the constant
  int64_t offset = 0;  // added in [address + offset]
  bool negated = false;
  std::string name;            // of a special register, label or function
  std::vector<Operand> items;  // {a, b}, (a, b) or a|b
};

constexpr uint32_t hash_of(std::string_view word) {
  uint32_t hash = 2166136261U;
  for (const char letter : word) hash = (hash ^ static_cast<uint8_t>(letter)) * 16777619U;
  return hash;
}

constexpr uint32_t operator""_m(const char* word, size_t size) {
  return hash_of({word, size});
}

struct Lane;
struct Function;
struct Instruction;
using Handler = void (*)(Lane&, const Instruction&);

struct Instruction {
  Handler run = nullptr;
  std::string text;                 // "ld.global.v4.f32"
  std::vector<uint32_t> modifiers;  // as in has("wide"_m)
  std::vector<Type> types;
  Operand guard;
  std::vector<Operand> operands;
  size_t target = 0;  // of a branch
  const Function* callee = nullptr;
  bool is_label = false;  // lanes may meet here
  int scope = 0;

  bool has(uint32_t modifier) const {
    for (size_t i = 0, count = modifiers.size(); i < count; ++i) {
      if (modifiers[i] == modifier) return true;
    }
    return false;
  }
  const Type& type() const { return types.back(); }
  const Operand& operator[](size_t index) const { return operands[index]; }
};

struct Parameter {
  size_t offset = 0;
  size_t bytes = 0;
};

struct Module;

struct Function {
  const Module* module = nullptr;
  std::vector<Parameter> parameters;
  Parameter result;
  size_t registers = 0;
  size_t frame_bytes = 0;  // its .param and .local variables
  std::vector<Instruction> code;
};

struct Module {
  std::map<std::string, Function> functions;
  std::map<std::string, std::vector<uint8_t>> globals;
};

// Static shared variables lie below this offset, and dynamic shared memory starts at it.
constexpr uint64_t kDynamicShared = 0x10000;

// Null if the opcode is not simulated; the kernel may still never reach it.
Handler handler_of(const std::string& opcode);
Module* parse_ptx(std::string_view text);
