#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/helper/parse/elf/elf_file.h"
#include "daemon/helper/parse/elf/frame_entries.h"
#include "daemon/helper/parse/elf/go_table.h"
#include "daemon/helper/parse/elf/symbols.h"
#include "daemon/helper/protocol/file_index.h"

namespace kheat::user {

// A file's functions, from every source of names and extents. They point into the files, which must
// outlive this.
class FileFunctions {
 public:
  // `debug` is the separate debug file, or null.
  FileFunctions(const ElfFile& file, const ElfFile* debug);

  // As lay_out_functions() gives them.
  const std::vector<CodeSymbol>& all() const { return functions_; }
  const std::vector<FrameEntry>& entries() const { return entries_.all(); }
  const std::vector<GoFunction>& go_functions() const { return go_functions_; }

 private:
  std::string mini_bytes_;
  std::optional<ElfFile> mini_;
  FrameEntries entries_;
  std::vector<GoFunction> go_functions_;
  std::vector<CodeSymbol> functions_;
};

// Everything that the daemon needs of a file. `debug` is its separate debug file, or null.
IndexParts index_elf(const ElfFile& file, const ElfFile* debug);

// A hash of the parts of a file that its index depends on. The build-id alone would not do: a
// stripped copy has the same one, and anyone can choose one.
std::uint64_t digest_of(const ElfFile& file);

// Fills in the unwind table.
void compile_unwind_table(const ElfFile& file, const FileFunctions& functions, IndexParts& parts);

}  // namespace kheat::user
