#include "daemon/symbols/kernel/module_regions.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "daemon/base/byte_reader.h"

namespace kheat {
namespace {

std::shared_ptr<KernelUnit> module_unit(const std::string& name, std::string build_id) {
  return std::make_shared<KernelUnit>(
      KernelUnit{{ImageKind::module, true, name, std::move(build_id)}});
}

void add_module_symbols(const ModuleCode& code, const std::vector<CodeRegion>& regions,
                        KernelSymbols& symbols) {
  const std::string_view table = code.table;
  if (code.symbol_count > table.size() / (sizeof(Elf64_Sym) + 1)) return;
  const std::size_t types = table.size() - code.symbol_count;
  if (code.names_offset > types) return;
  const std::string_view names = table.substr(code.names_offset, types - code.names_offset);

  ByteReader entries(table);
  for (const char type : table.substr(types)) {
    const auto symbol = entries.read<Elf64_Sym>();
    const bool weak = type == 'w' || type == 'W';
    if (!(weak || type == 't' || type == 'T') || symbol.st_name >= names.size()) continue;
    for (const CodeRegion& region : regions) {
      if (symbol.st_value < region.start || symbol.st_value >= region.end) continue;
      const std::uint64_t size = std::min(symbol.st_size, region.end - symbol.st_value);
      symbols.add(region.offset_of(symbol.st_value), static_cast<std::uint32_t>(size),
                  ByteReader(names.substr(symbol.st_name)).text(), weak);
    }
  }
}

}  // namespace

std::vector<CodeRegion> module_regions(const ModuleCode& code, std::string build_id) {
  const std::shared_ptr<KernelUnit> unit = module_unit(code.name, std::move(build_id));
  std::vector<CodeRegion> regions{{code.text, code.text + code.text_size, 0, unit}};
  if (code.init_text_size > 0) {
    regions.push_back({code.init_text, code.init_text + code.init_text_size, code.text_size, unit});
  }
  add_module_symbols(code, regions, unit->symbols);
  unit->symbols.finish(code.text_size + code.init_text_size);
  return regions;
}

std::vector<CodeRegion> module_regions(const ListedModule& module,
                                       const std::vector<ListedSymbol>& symbols,
                                       std::uint64_t init_text, std::string build_id) {
  const std::uint64_t start = module.address;
  std::uint64_t limit = start + module.size;
  if (init_text >= start) limit = std::min(limit, init_text);

  const std::shared_ptr<KernelUnit> unit = module_unit(module.name, std::move(build_id));
  // Text takes whole pages, so the last function's first page is the module's for certain.
  const auto page = static_cast<std::uint64_t>(::getpagesize());
  std::uint64_t end = start;
  for (const ListedSymbol& symbol : symbols) {
    if (symbol.address < start || symbol.address >= limit) continue;
    unit->symbols.add(static_cast<std::uint32_t>(symbol.address - start), KernelSymbols::kUpToNext,
                      symbol.name, symbol.weak);
    end = std::max(end, (symbol.address / page + 1) * page);
  }
  unit->symbols.finish(static_cast<std::uint32_t>(end - start));
  return {{start, end, 0, unit}};
}

}  // namespace kheat
