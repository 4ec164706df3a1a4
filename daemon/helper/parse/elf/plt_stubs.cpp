#include <gelf.h>

#include <optional>
#include <unordered_map>

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/elf/symbols.h"

namespace kheat::user {
namespace {

using NamesByAddress = std::unordered_map<std::uint64_t, std::string_view>;

// Indirect functions, by the address of their resolver. libc calls its own through the PLT.
NamesByAddress indirect_functions(const ElfFile& file) {
  NamesByAddress names;
  for (const std::uint32_t type : {SHT_DYNSYM, SHT_SYMTAB}) {
    const ElfSection* table = file.section_of_type(type);
    if (table == nullptr) continue;
    Elf_Data* data = elf_getdata(elf_getscn(file.handle(), table->index), nullptr);
    GElf_Sym symbol{};
    for (int i = 1; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      if (GELF_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC) continue;
      const char* name = elf_strptr(file.handle(), table->link, symbol.st_name);
      if (name == nullptr) continue;
      std::string_view& best = names[symbol.st_value];
      if (best.empty() || best.starts_with('_')) best = name;
    }
  }
  return names;
}

// The function that each slot of the global offset table is bound to.
NamesByAddress bound_slots(const ElfFile& file) {
  NamesByAddress names;
  std::optional<NamesByAddress> indirect;
  const ElfSection* table = file.section_of_type(SHT_DYNSYM);
  Elf_Data* symbols =
      table != nullptr ? elf_getdata(elf_getscn(file.handle(), table->index), nullptr) : nullptr;
  for (const ElfSection& section : file.sections()) {
    if (section.type != SHT_RELA || (section.flags & SHF_ALLOC) == 0) continue;
    Elf_Data* data = elf_getdata(elf_getscn(file.handle(), section.index), nullptr);
    GElf_Rela relocation{};
    GElf_Sym symbol{};
    for (int i = 0; gelf_getrela(data, i, &relocation) != nullptr; ++i) {
      const auto type = GELF_R_TYPE(relocation.r_info);
      if (type == R_X86_64_IRELATIVE) {
        if (!indirect) indirect = indirect_functions(file);
        names[relocation.r_offset] = (*indirect)[relocation.r_addend];
      } else if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) && table != nullptr &&
                 gelf_getsym(symbols, GELF_R_SYM(relocation.r_info), &symbol) != nullptr) {
        const char* name = elf_strptr(file.handle(), table->link, symbol.st_name);
        if (name != nullptr) names[relocation.r_offset] = name;
      }
    }
  }
  return names;
}

// The slot that a stub jumps through. Before the jump it may have endbr64, a move of its number
// into r11d (mold's), and a bnd prefix.
std::optional<std::uint64_t> slot_of_stub(std::string_view code, std::uint64_t address) {
  ByteReader in(code);
  if (in.rest().starts_with("\xf3\x0f\x1e\xfa")) in.take(4);
  if (in.rest().starts_with("\x41\xbb")) in.take(6);
  if (in.rest().starts_with("\xf2")) in.take(1);
  if (in.take(2) != "\xff\x25") return std::nullopt;
  const std::int64_t distance = in.read<std::int32_t>();
  if (!in.sound()) return std::nullopt;
  return address + (code.size() - in.rest().size()) + distance;
}

}  // namespace

void append_plt_stubs(const ElfFile& file, std::vector<CodeSymbol>& symbols) {
  if (!file.is_x86_64()) return;
  const NamesByAddress slots = bound_slots(file);
  for (const ElfSection& section : file.sections()) {
    if (!section.name.starts_with(".plt") && section.name != ".iplt") continue;
    const std::string_view code = file.content(&section);
    // Short stubs are a jump and two bytes of padding.
    const bool are_short = code.starts_with("\xff\x25") && code.size() >= 8 &&
                           (code.substr(6, 2) == "\x66\x90" || code.substr(6, 2) == "\xcc\xcc") &&
                           (code.size() == 8 || code.substr(8, 2) == "\xff\x25");
    const std::size_t size = are_short ? 8 : 16;
    for (std::size_t at = 0; at + size <= code.size(); at += size) {
      const auto slot = slot_of_stub(code.substr(at, size), section.address + at);
      const auto bound = slot ? slots.find(*slot) : slots.end();
      if (bound == slots.end() || bound->second.empty()) continue;
      symbols.push_back(
          {.start = section.address + at, .size = size, .name = bound->second, .is_stub = true});
    }
  }
}

}  // namespace kheat::user
