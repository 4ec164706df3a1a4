#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "daemon/helper/parse/elf/elf_file.h"

namespace kheat::user {

struct DefinedSymbol {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

// By name. The names point into the file.
using DefinedSymbols = std::map<std::string_view, DefinedSymbol>;

// The symbols of code and of data that a file defines, and whose names start with `prefix`. It
// reads all of .dynsym, and of .symtab if the file has no such symbol there.
DefinedSymbols defined_symbols(const ElfFile& file, std::string_view prefix);

}  // namespace kheat::user
