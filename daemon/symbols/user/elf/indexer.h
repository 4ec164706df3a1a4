#pragma once

#include <cstdint>
#include <vector>

#include "daemon/symbols/user/elf/elf_file.h"
#include "daemon/symbols/user/elf/frame_entries.h"
#include "daemon/symbols/user/elf/go_table.h"
#include "daemon/symbols/user/elf/symbols.h"
#include "daemon/symbols/user/file_index.h"

namespace kheat::user {

// Everything that the daemon needs of a file. `debug` is its separate debug file, or null.
IndexParts index_elf(const ElfFile& file, const ElfFile* debug);

// A hash of the parts of a file that its index depends on. The build-id alone would not do: a
// stripped copy has the same one, and anyone can choose one.
std::uint64_t digest_of(const ElfFile& file);

// Fills in the unwind table. `functions` come from lay_out_functions().
void compile_unwind_table(const ElfFile& file, const std::vector<FrameEntry>& entries,
                          const std::vector<GoFunction>& go_functions,
                          const std::vector<CodeSymbol>& functions, IndexParts& parts);

}  // namespace kheat::user
