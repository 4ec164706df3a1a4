#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/model/kept_code.h"

// Where instructions hold addresses. Every build has every instruction set, since a recording is
// annotated on other machines. Pure functions, for any thread.
namespace kheat::isa {

// Which numbers keep_code() takes out.
enum class Blanking : std::uint8_t {
  branches,   // only where the code refers to places outside the function: for user code
  addresses,  // also all that could tell where the kernel or its data lie
  constants,  // also every large constant, since a hardened JIT splits addresses into several
};

// "function" or "function+0x1c". Empty if no code with a name is there.
using NameAt = std::function<std::string(std::uint64_t address)>;

struct InstructionSet {
  std::string_view name;  // as uname gives it
  std::uint16_t elf_machine = 0;

  // Takes the addresses out of the function that lies at `address`. The result may end early, at
  // bytes that are data or no instruction. About 30 ns per instruction, and a name_at() for each
  // reference.
  code::KeptCode (*keep_code)(std::string bytes, std::uint64_t address, Blanking blanking,
                              const NameAt& name_at) = nullptr;

  // A kernel module calls a distant function through a nameless stub of this many bytes. 0 where a
  // call reaches everything.
  std::size_t stub_size = 0;
  // Where the stub at `address` leads. Nothing if the bytes are no stub.
  std::optional<std::uint64_t> (*target_of_stub)(std::string_view bytes,
                                                 std::uint64_t address) = nullptr;
};

extern const InstructionSet kX86;
extern const InstructionSet kArm64;

// Null if kheat has none for it.
const InstructionSet* instruction_set_of(std::uint16_t elf_machine);

}  // namespace kheat::isa
