#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "daemon/helper/parse/elf/elf_file.h"
#include "daemon/helper/parse/elf/unwind_rows.h"

// The table that Go's runtime keeps of its own functions, which survives stripping. Go 1.18 and
// later.
namespace kheat::user {

struct GoFunction {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::string_view name;
  std::string_view frame_sizes;  // encoded, and followed by other functions'
  bool is_root = false;
  bool switches_stacks = false;
};

// Empty if the file has none.
std::string_view find_go_table(const ElfFile& file);

// In order of address.
std::vector<GoFunction> read_go_functions(const ElfFile& file);

void append_rows(const GoFunction& function, std::vector<UnwindRow>& rows);

}  // namespace kheat::user
