#include "daemon/helper/parse/elf/kernel_file.h"

#include <gelf.h>

#include <algorithm>
#include <map>

#include "common/error.h"

namespace kheat::user {
namespace {

constexpr std::uint64_t kLargestModuleText = 1U << 30U;

bool is_loaded_code(const ElfSection& section) {
  constexpr std::uint64_t kFlags = SHF_ALLOC | SHF_EXECINSTR;
  return (section.flags & kFlags) == kFlags;
}

// The loader gives these their sizes, by the relocations that it finds.
bool is_sized_by_loader(std::string_view section) {
  return section.find(".plt") != std::string_view::npos || section.starts_with(".stubs") ||
         section.find("ftrace_trampoline") != std::string_view::npos;
}

struct ModuleLayout {
  std::map<std::size_t, std::uint64_t> offsets;  // by section
  std::uint64_t size = 0;
};

// The loader puts the executable sections one after another, in the order of their headers. Init
// sections go elsewhere, and so do exit sections if the kernel cannot unload modules.
ModuleLayout lay_out_module(const ElfFile& file) {
  const std::string_view info = file.content(file.section(".modinfo"));
  const bool can_unload = info.find(" mod_unload") != std::string_view::npos;
  ModuleLayout layout;
  std::uint64_t end = 0;
  for (const ElfSection& section : file.sections()) {
    if (!is_loaded_code(section) || section.name.starts_with(".init")) continue;
    if (is_sized_by_loader(section.name) || (section.name.starts_with(".exit") && !can_unload) ||
        std::max({section.size, section.alignment, end}) > kLargestModuleText) {
      return layout;
    }
    const std::uint64_t alignment = std::max<std::uint64_t>(section.alignment, 1);
    end = (end + alignment - 1) / alignment * alignment;
    layout.offsets[section.index] = end;
    end += section.size;
  }
  layout.size = end;
  return layout;
}

// The labels by which a recording and a list of symbols are lined up. They may lie outside code.
bool bounds_kernel_text(std::string_view name) {
  return name == "_text" || name == "_stext" || name == "_etext";
}

}  // namespace

KernelFileCode kernel_file_code(const ElfFile& file) {
  const ElfSection* table = file.section_of_type(SHT_SYMTAB);
  if (table == nullptr) throw Error("it is stripped");
  GElf_Ehdr header{};
  const bool is_module = gelf_getehdr(file.handle(), &header) != nullptr && header.e_type == ET_REL;
  const ModuleLayout layout = is_module ? lay_out_module(file) : ModuleLayout{};

  KernelFileCode code{.text_size = layout.size};
  Elf_Data* data = elf_getdata(elf_getscn(file.handle(), table->index), nullptr);
  GElf_Sym raw{};
  for (int i = 1; gelf_getsym(data, i, &raw) != nullptr; ++i) {
    const unsigned type = GELF_ST_TYPE(raw.st_info);
    const char* name = elf_strptr(file.handle(), table->link, raw.st_name);
    if ((type != STT_FUNC && type != STT_NOTYPE) || name == nullptr || *name == '\0' ||
        raw.st_shndx == SHN_UNDEF) {
      continue;
    }
    if (file.machine() == EM_ARM && type == STT_FUNC) raw.st_value &= ~GElf_Addr{1};
    if (is_module) {
      const auto placed = layout.offsets.find(raw.st_shndx);
      if (placed == layout.offsets.end()) continue;
      raw.st_value += placed->second;
    } else if (!bounds_kernel_text(name) && (raw.st_shndx > file.sections().size() ||
                                             !is_loaded_code(file.sections()[raw.st_shndx - 1]))) {
      continue;
    }
    code.symbols.push_back(
        {raw.st_value, raw.st_size, name, GELF_ST_BIND(raw.st_info) == STB_WEAK});
  }
  if (code.symbols.empty()) throw Error("it does not show where its functions are loaded");
  std::ranges::stable_sort(code.symbols, {}, &KernelFileSymbol::address);
  return code;
}

}  // namespace kheat::user
