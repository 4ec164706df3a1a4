#include <gelf.h>

#include <optional>
#include <unordered_map>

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
      const SlotBinding binding = binding_of_relocation(GELF_R_TYPE(relocation.r_info));
      if (binding == SlotBinding::resolver) {
        if (!indirect) indirect = indirect_functions(file);
        names[relocation.r_offset] = (*indirect)[relocation.r_addend];
      } else if (binding == SlotBinding::symbol && table != nullptr &&
                 gelf_getsym(symbols, GELF_R_SYM(relocation.r_info), &symbol) != nullptr) {
        const char* name = elf_strptr(file.handle(), table->link, symbol.st_name);
        if (name != nullptr) names[relocation.r_offset] = name;
      }
    }
  }
  return names;
}

}  // namespace

void append_plt_stubs(const ElfFile& file, std::vector<CodeSymbol>& symbols) {
  if (!file.is_native()) return;
  const NamesByAddress slots = bound_slots(file);
  for (const ElfSection& section : file.sections()) {
    if (!section.name.starts_with(".plt") && section.name != ".iplt") continue;
    for (const PltStub& stub : find_plt_stubs(file.content(&section), section.address)) {
      const auto bound = slots.find(stub.slot);
      if (bound == slots.end() || bound->second.empty()) continue;
      symbols.push_back(
          {.start = stub.start, .size = stub.size, .name = bound->second, .is_stub = true});
    }
  }
}

}  // namespace kheat::user
