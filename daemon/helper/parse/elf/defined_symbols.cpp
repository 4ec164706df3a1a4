#include "daemon/helper/parse/elf/defined_symbols.h"

#include <gelf.h>

#include <cstring>

namespace kheat::user {

DefinedSymbols defined_symbols(const ElfFile& file, std::string_view prefix) {
  DefinedSymbols symbols;
  for (const std::uint32_t type : {SHT_DYNSYM, SHT_SYMTAB}) {
    const ElfSection* table = file.section_of_type(type);
    if (table == nullptr || !symbols.empty()) continue;
    Elf_Data* data = elf_getdata(elf_getscn(file.handle(), table->index), nullptr);
    GElf_Sym raw{};
    for (int i = 1; gelf_getsym(data, i, &raw) != nullptr; ++i) {
      const char* name = elf_strptr(file.handle(), table->link, raw.st_name);
      if (raw.st_shndx == SHN_UNDEF || name == nullptr ||
          std::strncmp(name, prefix.data(), prefix.size()) != 0) {
        continue;
      }
      symbols.try_emplace(name, DefinedSymbol{raw.st_value, raw.st_size});
    }
  }
  return symbols;
}

}  // namespace kheat::user
