#include "daemon/symbols/user/elf/indexer.h"

#include <elf.h>
#include <lzma.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>

namespace kheat::user {
namespace {

constexpr std::size_t kLongestFunctionName = 1000;
constexpr std::size_t kLargestMiniDebugInfo = 256U << 20U;

// Empty if it is not one whole xz stream.
std::string decompress_xz(std::string_view packed) {
  lzma_stream stream{};
  if (lzma_stream_decoder(&stream, kLargestMiniDebugInfo, 0) != LZMA_OK) return {};
  stream.next_in = reinterpret_cast<const std::uint8_t*>(packed.data());
  stream.avail_in = packed.size();
  std::string plain;
  lzma_ret result = LZMA_OK;
  while (result == LZMA_OK && plain.size() < kLargestMiniDebugInfo) {
    plain.resize(plain.size() + (256U << 10U));
    stream.next_out = reinterpret_cast<std::uint8_t*>(plain.data()) + stream.total_out;
    stream.avail_out = plain.size() - stream.total_out;
    result = lzma_code(&stream, LZMA_FINISH);
  }
  plain.resize(result == LZMA_STREAM_END ? stream.total_out : 0);
  lzma_end(&stream);
  return plain;
}

void add_functions(const std::vector<CodeSymbol>& functions, IndexParts& parts) {
  parts.functions.reserve(functions.size());
  for (const CodeSymbol& function : functions) {
    if (function.size > std::numeric_limits<std::uint32_t>::max()) continue;
    const std::size_t name_at = function.name.empty() ? 0 : parts.names.size();
    parts.functions.push_back({function.start, static_cast<std::uint32_t>(function.size),
                               static_cast<std::uint32_t>(name_at)});
    if (function.name.empty()) continue;
    const std::string name = demangle(function.name);
    parts.names.append(name, 0, kLongestFunctionName);
    if (name.size() > kLongestFunctionName) parts.names += "...";
    if (function.is_stub) parts.names += "@plt";
    parts.names += '\0';
  }
}

}  // namespace

IndexParts index_elf(const ElfFile& file, const ElfFile* debug) {
  const std::string_view packed = file.content(file.section(".gnu_debugdata"));
  const std::string mini_bytes = packed.empty() ? std::string() : decompress_xz(packed);
  std::optional<ElfFile> mini;
  if (ElfFile::is_elf(mini_bytes)) mini.emplace(mini_bytes);

  std::vector<CodeSymbol> symbols;
  const std::vector<GoFunction> go_functions = read_go_functions(file);
  append_symbols(file, SHT_SYMTAB, symbols);
  if (debug != nullptr) append_symbols(*debug, SHT_SYMTAB, symbols);
  if (mini) append_symbols(*mini, SHT_SYMTAB, symbols);
  append_symbols(file, SHT_DYNSYM, symbols);
  append_plt_stubs(file, symbols);
  for (const GoFunction& go : go_functions) {
    symbols.push_back({.start = go.start, .size = go.end - go.start, .name = go.name});
  }

  const FrameEntries entries(file, debug);
  const std::vector<CodeSymbol> functions = lay_out_functions(std::move(symbols), entries.all());
  IndexParts parts{.build_id = file.build_id(), .segments = file.code_segments()};
  if (file.is_x86_64()) compile_unwind_table(file, entries.all(), go_functions, functions, parts);
  add_functions(functions, parts);
  return parts;
}

std::uint64_t digest_of(const ElfFile& file) {
  std::uint64_t digest = kIndexVersion;
  const auto add_number = [&](std::uint64_t number) {
    digest = (digest ^ (digest >> 29U) ^ number) * 0x9e3779b97f4a7c15;
  };
  const auto add = [&](std::string_view bytes) {
    add_number(std::hash<std::string_view>{}(bytes));
  };
  const std::string build_id = file.build_id();
  add(build_id);
  add_number(file.entry_point());
  for (const CodeSegment& segment : file.code_segments()) {
    for (const auto number : {segment.file_offset, segment.size, segment.address})
      add_number(number);
    if (build_id.empty()) add(file.bytes_at(segment.address));
  }
  add(find_eh_frame(file).first);
  add(find_go_table(file));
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
