#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/isa/isa.h"

namespace kheat {

// Tells whether a kernel whose version is below 5.19 has been given that release's check of vmalloc
// memory in hardened usercopy, and not the later fix. Reading user memory from an interrupt can
// then deadlock. Vendors such as Red Hat keep one version number for years of backports, so this
// goes by what the kernel's own functions call.
class UsercopyBackport {
 public:
  using ReadCode =
      std::function<std::optional<std::string>(std::uint64_t address, std::size_t size)>;

  // Takes the lines of /proc/kallsyms, in order.
  void take(std::string_view line);

  // Where the code cannot be read, true if the symbols leave room for the backport.
  bool may_deadlock(const isa::InstructionSet& instructions, const ReadCode& read) const;

 private:
  struct Symbol {
    std::uint64_t address = 0;
    std::uint64_t size = 0;
    bool is_global = false;
  };

  bool is_global(std::string_view name) const;
  // Nothing if that cannot be told.
  std::optional<bool> calls(std::string_view caller, std::string_view callee,
                            const isa::InstructionSet& instructions, const ReadCode& read) const;

  // By their names in the source: "f.part.0" and "f.cold" are parts of f.
  std::multimap<std::string, Symbol, std::less<>> symbols_;
  Symbol* unsized_ = nullptr;
  bool has_symbols_ = false;
};

}  // namespace kheat
