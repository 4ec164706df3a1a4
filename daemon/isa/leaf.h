#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

// Where the running function's return address is.
//
// An unwinder that follows frame pointers skips the caller of a function that has no frame: one
// that never makes a frame, such as memcpy, and any other during its first and last instructions.
// The return address is then near the top of the stack, or in the link register. But those also
// hold stale return addresses, so their content proves nothing. The code does: it is followed
// forward from the sampled instruction until it returns, makes its frame, or shows that it has one.
namespace kheat::isa {

// The code from an address on: enough for any instruction, or all that can be read. It stays valid
// for as long as the reader does.
using CodeAt = std::function<std::string_view(std::uint64_t address)>;

// What one instruction does to the flow and to the stack.
struct LeafStep {
  enum class Kind : std::uint8_t {
    goes_on,
    branches,  // goes on, or to `target`
    jumps,
    jumps_by_register,
    finds_caller,  // after `pushed`, the return address is on top of the stack or in its register
    has_frame,
    unknown,
  };
  Kind kind = Kind::unknown;
  std::uint8_t size = 0;
  std::int64_t pushed = 0;  // words
  std::uint64_t target = 0;
};

struct LeafRules {
  // `pushed` counts the words that have been pushed since the sample.
  LeafStep (*step)(const CodeAt& code, std::uint64_t address, std::int64_t pushed);
  // Whether a call instruction can end at this address.
  bool (*follows_a_call)(const CodeAt& code, std::uint64_t address);
};

namespace x86 {
extern const LeafRules kLeafRules;
}
namespace arm64 {
extern const LeafRules kLeafRules;
}

struct Leaf {
  enum class Kind : std::uint8_t { unknown, has_frame, hides_caller };
  Kind kind = Kind::unknown;
  // Which word of the stack holds the return address, from the top. 0 for a link register.
  std::uint8_t word = 0;

  bool operator==(const Leaf&) const = default;
};

// A jump by register is taken for a tail call only `in_thunk`, since elsewhere it may be a switch
// inside a frame. Looks at 512 instructions at most.
Leaf examine_leaf(const LeafRules& rules, const CodeAt& code, std::uint64_t address, bool in_thunk);

}  // namespace kheat::isa
