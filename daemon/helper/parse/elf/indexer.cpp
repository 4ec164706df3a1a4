#include "daemon/helper/parse/elf/indexer.h"

#include <elf.h>

#include <algorithm>
#include <functional>
#include <limits>

#include "daemon/base/hash.h"
#include "daemon/helper/parse/elf/unlisted_functions.h"
#include "daemon/helper/parse/elf/unpack.h"
#include "daemon/helper/parse/runtimes/runtime.h"

namespace kheat::user {
namespace {

void add_functions(const std::vector<CodeSymbol>& functions, IndexParts& parts) {
  parts.functions.reserve(functions.size());
  for (const CodeSymbol& function : functions) {
    if (function.size > std::numeric_limits<std::uint32_t>::max()) continue;
    const std::size_t name_at = function.name.empty() ? 0 : parts.names.size();
    parts.functions.push_back({function.start, static_cast<std::uint32_t>(function.size),
                               static_cast<std::uint32_t>(name_at)});
    if (function.name.empty()) continue;
    parts.names += shown_name(function);
    parts.names += '\0';
  }
}

}  // namespace

FileFunctions::FileFunctions(const ElfFile& file, const ElfFile* debug)
    : mini_bytes_(unpack(file.content(file.section(".gnu_debugdata")))),
      entries_(file, debug),
      go_functions_(read_go_functions(file)) {
  if (ElfFile::is_elf(mini_bytes_)) mini_.emplace(mini_bytes_);
  std::vector<CodeSymbol> symbols;
  append_symbols(file, SHT_SYMTAB, symbols);
  if (debug != nullptr) append_symbols(*debug, SHT_SYMTAB, symbols);
  if (mini_) append_symbols(*mini_, SHT_SYMTAB, symbols);
  append_symbols(file, SHT_DYNSYM, symbols);
  append_plt_stubs(file, symbols);
  for (const GoFunction& go : go_functions_) {
    symbols.push_back({.start = go.start, .size = go.end - go.start, .name = go.name});
  }
  functions_ = lay_out_functions(std::move(symbols), entries_.all());
  add_unlisted_functions(file, entries_.all(), functions_);
}

IndexParts index_elf(const ElfFile& file, const ElfFile* debug) {
  const FileFunctions functions(file, debug);
  IndexParts parts{.build_id = file.build_id(), .segments = file.code_segments()};
  if (file.is_native()) {
    compile_unwind_table(file, functions, parts);
    parts.runtime = recognise_runtime(file, functions);
  }
  add_functions(functions.all(), parts);
  return parts;
}

std::uint64_t digest_of(const ElfFile& file) {
  std::uint64_t digest = kIndexVersion;
  const auto add_number = [&](std::uint64_t number) { digest = mix_into(digest, number); };
  const auto add = [&](std::string_view bytes) {
    add_number(std::hash<std::string_view>{}(bytes));
  };
  const std::string build_id = file.build_id();
  add(build_id);
  add_number(file.is_native() ? 1 : 0);  // a state directory can move to another architecture
  add_number(file.entry_point());
  for (const CodeSegment& segment : file.code_segments()) {
    for (const auto number : {segment.file_offset, segment.size, segment.address}) {
      add_number(number);
    }
    if (build_id.empty()) add(file.bytes_at(segment.address));
  }
  add(find_eh_frame(file).first);
  add(find_go_table(file));
  add(file.packed_content(find_debug_frame(file)));
  for (const ElfSection& section : file.sections()) {
    if (section.type == SHT_SYMTAB || section.type == SHT_DYNSYM || section.type == SHT_STRTAB ||
        section.name == ".gnu_debugdata" || section.name == ".debug_frame" ||
        section.name == ".rela.plt") {
      add(file.content(&section));
    }
  }
  return digest;
}

}  // namespace kheat::user
