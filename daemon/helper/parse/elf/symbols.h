#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/helper/parse/elf/elf_file.h"
#include "daemon/helper/parse/elf/frame_entries.h"

namespace kheat::user {

// A name for code. It points into the file that it came from.
struct CodeSymbol {
  std::uint64_t start = 0;
  std::uint64_t size = 0;  // 0 if it has none
  // How far a symbol without a size may reach: the end of its section if every function there has a
  // symbol, and otherwise 0.
  std::uint64_t limit = 0;
  std::string_view name;
  bool is_local = false;
  bool is_stub = false;   // the PLT's stub for `name`
  bool is_label = false;  // it has no type, so it may lie inside a function
};

// The code symbols of .symtab or .dynsym.
void append_symbols(const ElfFile& file, std::uint32_t table_type,
                    std::vector<CodeSymbol>& symbols);

// The stubs of the procedure linkage table, which have no symbols of their own.
void append_plt_stubs(const ElfFile& file, std::vector<CodeSymbol>& symbols);

// Disjoint functions in order of address: each with the best of its names, and without a name
// where there is only an unwind entry. No name reaches code that may be another function's.
std::vector<CodeSymbol> lay_out_functions(std::vector<CodeSymbol> symbols,
                                          const std::vector<FrameEntry>& entries);

// As people see it: a C++ or Rust name as its source spells it, without parameters or hash, cut at
// 1,000 bytes, and a stub's with "@plt".
std::string shown_name(const CodeSymbol& symbol);

// What a relocation puts into a slot of the global offset table.
enum class SlotBinding : std::uint8_t {
  none,
  symbol,    // the address of the relocation's symbol
  resolver,  // what the function at the relocation's addend returns
};

struct PltStub {
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::uint64_t slot = 0;  // the address of the slot that it jumps through
};

// Each architecture defines these two, in ../arch/. `code` is a PLT section that lies at `address`.
SlotBinding binding_of_relocation(std::uint32_t type);
std::vector<PltStub> find_plt_stubs(std::string_view code, std::uint64_t address);

}  // namespace kheat::user
