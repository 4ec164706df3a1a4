#include "daemon/helper/parse/runtimes/v8/builtins.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace kheat::user::v8 {
namespace {

constexpr std::uint32_t kBuiltinAlignment = 64;
constexpr std::uint64_t kBlockAlignment = 4096;
constexpr std::size_t kFewestBuiltins = 1000;
constexpr std::uint32_t kLargestBuiltin = 1 << 20;
constexpr char kPadding = '\xcc';

// At least one byte of padding follows each builtin.
std::uint64_t padded_end(const Builtins::Extent& extent) {
  return (std::uint64_t{extent.offset} + extent.size + kBuiltinAlignment) / kBuiltinAlignment *
         kBuiltinAlignment;
}

// V8 has a table whose records each begin with a builtin's offset and size. This reads one for as
// long as each builtin starts where the last one ends.
std::vector<Builtins::Extent> read_extents(std::string_view table, std::size_t record_size) {
  std::vector<Builtins::Extent> extents;
  std::uint64_t next = 0;
  for (std::size_t at = 0; at + record_size <= table.size(); at += record_size) {
    Builtins::Extent extent;
    std::memcpy(&extent, table.data() + at, sizeof extent);
    if (extent.offset != next || extent.size == 0 || extent.size > kLargestBuiltin) break;
    extents.push_back(extent);
    next = padded_end(extent);
  }
  return extents;
}

std::vector<Builtins::Extent> find_extents(std::string_view data) {
  for (std::size_t at = 0; at + sizeof(Builtins::Extent) <= data.size(); at += 4) {
    Builtins::Extent first;
    std::memcpy(&first, data.data() + at, sizeof first);
    if (first.offset != 0 || first.size == 0 || first.size > kLargestBuiltin) continue;
    // The records of V8 11, and those of later versions.
    for (const std::size_t record_size : {32U, 12U}) {
      auto extents = read_extents(data.substr(at), record_size);
      if (extents.size() >= kFewestBuiltins) return extents;
    }
  }
  return {};
}

}  // namespace

bool exports_debug_constants(const ElfFile& file) {
  const std::string_view names = file.content(file.section(".dynstr"));
  return names.find("v8dbg_off_fp_function") != std::string_view::npos;
}

std::optional<Builtins> find_builtins(const ElfFile& file) {
  if (file.machine() != EM_X86_64 || !exports_debug_constants(file)) return std::nullopt;
  std::vector<Builtins::Extent> extents = find_extents(file.content(file.section(".rodata")));
  if (extents.empty()) return std::nullopt;
  const std::uint64_t size = padded_end(extents.back());
  for (const CodeSegment& segment : file.code_segments()) {
    const std::string_view text = file.bytes_at(segment.address);
    for (std::uint64_t at = -segment.address % kBlockAlignment; at + size <= text.size();
         at += kBlockAlignment) {
      const std::string_view code = text.substr(at, size);
      const auto is_padded = [&](const Builtins::Extent& extent) {
        return code[extent.offset + extent.size] == kPadding;
      };
      if (!std::all_of(extents.begin(), extents.end(), is_padded)) continue;
      return Builtins{segment.address + at, segment.address + at + size, code, std::move(extents)};
    }
  }
  return std::nullopt;
}

void append_rows(const Builtins& builtins, std::vector<UnwindRow>& rows) {
  for (const Builtins::Extent& extent : builtins.extents) {
    trace_builtin(builtins.start + extent.offset, builtins.code.substr(extent.offset, extent.size),
                  rows);
  }
}

}  // namespace kheat::user::v8
