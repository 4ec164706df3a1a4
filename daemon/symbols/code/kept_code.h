#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/model/window.h"

// A function's machine code in a form that is the same wherever it was loaded. Pure functions.
namespace kheat::code {

// Of a longer kernel function, only so much is kept.
inline constexpr std::uint32_t kLongestKeptFunction = 128U << 10U;

// A number that stood for an address, and is now zero.
struct Reference {
  std::uint32_t at = 0;  // where the number starts in the function
  std::string name;      // of the code at that address; empty for anything else

  bool operator==(const Reference&) const = default;
};

// Holds from `offset` up to the next one's.
struct KeptLine {
  std::uint32_t offset = 0;
  std::string file;
  std::uint32_t line = 0;
  std::string text;

  bool operator==(const KeptLine&) const = default;
};

// History holds these field by field, so a change to any of them needs a new kKeptCodeVersion.
struct KeptCode {
  std::string bytes;
  std::vector<Reference> references;  // by `at`
  std::vector<KeptLine> lines;        // by `offset`; BPF programs only

  bool operator==(const KeptCode&) const = default;
};

inline constexpr char kKeptCodeVersion = 1;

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

// "function+0x1c", or "function" for offset 0.
std::string place_name(std::string_view function, std::uint64_t offset);

Blob to_blob(const KeptCode& code);
// Nothing if it is damaged, or of another version.
std::optional<KeptCode> from_blob(std::string_view content);

}  // namespace kheat::code
