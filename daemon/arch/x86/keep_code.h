#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "daemon/model/kept_code.h"

// Takes the addresses out of a function's x86-64 code.
namespace kheat::code {

// Which numbers are taken out.
enum class Blanking : std::uint8_t {
  branches,   // only where calls and jumps leave the function: for user code
  addresses,  // also all that could tell where the kernel or its data lie
  constants,  // also every large constant, since a hardened JIT splits addresses into several
};

// "function" or "function+0x1c". Empty if no code with a name is there.
using NameAt = std::function<std::string(std::uint64_t address)>;

// The function that lies at `address`. It ends early at bytes that are no instruction, or that it
// reads as data, since an address there could not be found. About 30 ns per instruction, and a
// name_at() for each reference.
KeptCode keep_code(std::string bytes, std::uint64_t address, Blanking blanking,
                   const NameAt& name_at);

}  // namespace kheat::code
