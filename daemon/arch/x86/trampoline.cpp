#include "daemon/arch/arch.h"

namespace kheat::arch {

// Code is packed in units of 64 bytes, and no trampoline fits in one.
constexpr std::uint32_t kShortestTrampoline = 128;

// Looks for the first `leave` and return. Matching inside another instruction gives too short a
// length, which costs a name but never makes a wrong one.
std::optional<std::uint32_t> trampoline_length(std::string_view code) {
  constexpr char kLeave = '\xc9';
  constexpr std::string_view kSkipCallersFrame = "\x48\x83\xc4\x08";  // add $8,%rsp
  constexpr char kReturn = '\xc3';
  constexpr char kJumpToReturnThunk = '\xe9';
  constexpr std::string_view kUnusedMemory = "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc";

  code = code.substr(0, code.find(kUnusedMemory));
  for (std::size_t at = code.find(kLeave); at != std::string_view::npos;
       at = code.find(kLeave, at + 1)) {
    std::size_t next = at + 1;
    if (code.substr(next).starts_with(kSkipCallersFrame)) next += kSkipCallersFrame.size();
    if (code.substr(next).starts_with(kReturn)) return next + 1;
    if (code.substr(next).starts_with(kJumpToReturnThunk)) return next + 5;
  }
  return std::nullopt;
}

}  // namespace kheat::arch
