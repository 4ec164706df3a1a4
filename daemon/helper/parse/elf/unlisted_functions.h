#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "daemon/helper/parse/elf/elf_file.h"
#include "daemon/helper/parse/elf/symbols.h"

// Functions that have neither a symbol nor an unwind entry, as in a stripped musl.
namespace kheat::user {

// Adds those that the code itself shows to `functions`, which is as lay_out_functions() gives it,
// and stays so. A symbol of one byte that starts such a function gets its size.
void add_unlisted_functions(const ElfFile& file, const std::vector<FrameEntry>& entries,
                            std::vector<CodeSymbol>& functions);

// Each architecture defines these two, in ../arch/. `code` lies at `address`.

void append_call_targets(std::string_view code, std::uint64_t address,
                         std::vector<std::uint64_t>& targets);

// In order of address. `starts_function` says that the first instruction is known to start one.
void append_traced_functions(std::string_view code, std::uint64_t address, bool starts_function,
                             std::vector<CodeSymbol>& functions);

}  // namespace kheat::user
