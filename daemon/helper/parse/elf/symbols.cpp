#include "daemon/helper/parse/elf/symbols.h"

#include <gelf.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "daemon/helper/parse/elf/demangle.h"

namespace kheat::user {
namespace {

constexpr std::size_t kLongestFunctionName = 1000;

// Among aliases, the name that a programmer would have written comes first.
auto alias_rank(const CodeSymbol& symbol) {
  return std::tuple(symbol.size == 0, symbol.is_stub, symbol.is_local,
                    symbol.name.find_first_not_of('_'), symbol.name.size(), symbol.name);
}

// Arm's assemblers mark where code and data start with "$x", "$d", "$a" and "$t", or "$x.12".
bool is_mapping_symbol(std::string_view name) {
  return name.starts_with('$') && name.substr(0, name.find('.')).size() == 2;
}

// The first unwind entry that ends after the address.
const FrameEntry* entry_from(const std::vector<FrameEntry>& entries, std::uint64_t address) {
  const auto found = std::partition_point(entries.begin(), entries.end(),
                                          [&](const FrameEntry& e) { return e.end <= address; });
  return found == entries.end() ? nullptr : &*found;
}

// Where a symbol without a size ends. With nothing to go by, it covers its first byte.
std::uint64_t end_of_unsized(const CodeSymbol& symbol, const std::vector<FrameEntry>& entries) {
  const FrameEntry* entry = entry_from(entries, symbol.start);
  if (entry != nullptr && entry->start <= symbol.start) return entry->end;
  const std::uint64_t end = std::max(symbol.limit, symbol.start + 1);
  return entry != nullptr ? std::min(end, entry->start) : end;
}

std::vector<CodeSymbol> disjoint_symbols(std::vector<CodeSymbol> symbols,
                                         const std::vector<FrameEntry>& entries) {
  std::sort(symbols.begin(), symbols.end(), [](const CodeSymbol& a, const CodeSymbol& b) {
    return a.start != b.start ? a.start < b.start : alias_rank(a) < alias_rank(b);
  });
  std::size_t kept = 0;
  std::uint64_t sized_end = 0;
  for (CodeSymbol symbol : symbols) {
    CodeSymbol* previous = kept > 0 ? &symbols[kept - 1] : nullptr;
    const bool is_inner_label = symbol.size == 0 && symbol.start < sized_end;
    if (is_inner_label || (previous != nullptr && previous->start == symbol.start)) continue;
    if (previous != nullptr) {
      previous->size = std::min(previous->size, symbol.start - previous->start);
    }
    sized_end = symbol.start + symbol.size;
    if (symbol.size == 0) symbol.size = end_of_unsized(symbol, entries) - symbol.start;
    symbols[kept++] = symbol;
  }
  symbols.resize(kept);
  return symbols;
}

}  // namespace

void append_symbols(const ElfFile& file, std::uint32_t table_type,
                    std::vector<CodeSymbol>& symbols) {
  const ElfSection* table = file.section_of_type(table_type);
  if (table == nullptr) return;
  Elf_Data* data = elf_getdata(elf_getscn(file.handle(), table->index), nullptr);
  const std::size_t first = symbols.size();
  symbols.reserve(first + file.content(table).size() / sizeof(Elf64_Sym));
  bool has_local_functions = false;
  GElf_Sym raw{};
  for (int i = 1; gelf_getsym(data, i, &raw) != nullptr; ++i) {
    const unsigned type = GELF_ST_TYPE(raw.st_info);
    if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) continue;
    // The lowest bit of a 32-bit Arm function's address says that it is Thumb code.
    if (file.machine() == EM_ARM && type != STT_NOTYPE) raw.st_value &= ~GElf_Addr{1};
    if (raw.st_shndx == SHN_UNDEF || raw.st_shndx > file.sections().size()) continue;
    const ElfSection& section = file.sections()[raw.st_shndx - 1];
    const char* text = elf_strptr(file.handle(), table->link, raw.st_name);
    if ((section.flags & SHF_EXECINSTR) == 0 || raw.st_value - section.address >= section.size ||
        text == nullptr || *text == '\0' || *text == '.' || is_mapping_symbol(text)) {
      continue;
    }
    // Only mold names its stubs, in a spelling of its own.
    if (section.name.starts_with(".plt")) continue;
    const std::string_view name(text, std::strcspn(text, "@"));  // without its version
    const bool is_local = GELF_ST_BIND(raw.st_info) == STB_LOCAL;
    has_local_functions = has_local_functions || is_local;
    symbols.push_back({.start = raw.st_value,
                       .size = raw.st_size,
                       .limit = section.address + section.size,
                       .name = name,
                       .is_local = is_local,
                       .is_label = type == STT_NOTYPE});
  }
  if (has_local_functions && table_type == SHT_SYMTAB) return;
  for (std::size_t i = first; i < symbols.size(); ++i) symbols[i].limit = 0;
}

std::vector<CodeSymbol> lay_out_functions(std::vector<CodeSymbol> symbols,
                                          const std::vector<FrameEntry>& entries) {
  std::vector<CodeSymbol> functions = disjoint_symbols(std::move(symbols), entries);
  const std::size_t named = functions.size();
  std::size_t next = 0;
  for (const FrameEntry& entry : entries) {
    while (next < named && functions[next].start + functions[next].size <= entry.start) ++next;
    const std::uint64_t end = next < named ? std::min(entry.end, functions[next].start) : entry.end;
    if (end > entry.start) functions.push_back({.start = entry.start, .size = end - entry.start});
  }
  std::inplace_merge(functions.begin(), functions.begin() + static_cast<std::ptrdiff_t>(named),
                     functions.end(),
                     [](const CodeSymbol& a, const CodeSymbol& b) { return a.start < b.start; });
  return functions;
}

std::string shown_name(const CodeSymbol& symbol) {
  std::string name = demangle(symbol.name, kLongestFunctionName);
  if (name.size() > kLongestFunctionName) name.replace(kLongestFunctionName, name.size(), "...");
  if (symbol.is_stub) name += "@plt";
  return name;
}

}  // namespace kheat::user
