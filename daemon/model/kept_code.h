#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// A function's machine code in a form that is the same wherever it was loaded.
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

struct KeptCode {
  std::string bytes;
  std::vector<Reference> references;  // by `at`
  std::vector<KeptLine> lines;        // by `offset`; BPF programs only
  std::string architecture;           // as uname gives it

  bool operator==(const KeptCode&) const = default;
};

// "function+0x1c", or "function" for offset 0.
std::string place_name(std::string_view function, std::uint64_t offset);

}  // namespace kheat::code
