#include "daemon/helper/parse/elf/go_table.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <utility>

#include "daemon/arch/arch.h"
#include "daemon/base/byte_reader.h"

namespace kheat::user {
namespace {

constexpr std::uint32_t kGo118 = 0xfffffff0;
constexpr std::uint32_t kGo120 = 0xfffffff1;

// The runtime's pcHeader, after its first eight bytes.
struct GoHeader {
  std::uint64_t functions, files, text_start, names_at, units_at, files_at, values_at, functions_at;
};

// The magic number, padding, the unit in which code is measured, and the size of a pointer.
bool starts_go_table(std::string_view bytes) {
  ByteReader in(bytes);
  const auto magic = in.read<std::uint32_t>();
  return (magic == kGo118 || magic == kGo120) && in.read<std::uint16_t>() == 0 &&
         in.read<std::uint8_t>() == arch::kInstructionAlignment &&
         in.read<std::uint8_t>() == sizeof(std::uint64_t);
}

// The address in these bytes of the file. A position-independent program leaves it to a relocation.
std::uint64_t pointer_in(const ElfFile& file, std::string_view bytes) {
  if (const auto stored = ByteReader(bytes).read<std::uint64_t>(); stored != 0) return stored;
  for (const ElfSection& section : file.sections()) {
    if (section.type != SHT_RELA || bytes.empty()) continue;
    for (ByteReader in(file.content(&section)); !in.done();) {
      const auto where = in.read<std::uint64_t>();
      in.take(8);
      const auto value = in.read<std::uint64_t>();
      if (file.bytes_at(where).data() == bytes.data()) return value;
    }
  }
  return 0;
}

// The start of Go's code. The table's header has it before Go 1.26, which gives the runtime's
// moduledata a section of its own. Where no C is linked in, it is the start of .text.
std::uint64_t go_text_start(const ElfFile& file, std::string_view table) {
  constexpr std::size_t kTextInHeader = 24;
  constexpr std::size_t kTextInModule = 176;
  if (const auto start = pointer_in(file, table.substr(kTextInHeader)); start != 0) return start;
  const std::string_view module = file.content(file.section(".go.module"));
  if (module.size() > kTextInModule &&
      file.bytes_at(pointer_in(file, module)).data() == table.data()) {
    // The lowest address of a function is two words before it, and shows that the layout is this.
    const std::uint64_t start = pointer_in(file, module.substr(kTextInModule));
    const std::uint64_t lowest = pointer_in(file, module.substr(kTextInModule - 16));
    const auto list_at = ByteReader(table, 8).read<GoHeader>().functions_at;
    if (lowest == start + ByteReader(table, list_at).read<std::uint32_t>()) return start;
  }
  const ElfSection* text = file.section(".text");
  return text != nullptr && file.section(".init") == nullptr ? text->address : 0;
}

}  // namespace

std::string_view find_go_table(const ElfFile& file) {
  if (!file.is_native() || file.section(".go.buildinfo") == nullptr) return {};
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"}) {
    // An external linker merges the table into its last section.
    const std::string_view bytes = file.content(file.section(name));
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      if (starts_go_table(bytes.substr(at))) return bytes.substr(at);
    }
  }
  return {};
}

std::vector<GoFunction> read_go_functions(const ElfFile& file) {
  const std::string_view table = find_go_table(file);
  GoHeader header{};
  if (table.size() < 8 + sizeof header) return {};
  std::memcpy(&header, table.data() + 8, sizeof header);
  const std::uint64_t text = go_text_start(file, table);
  if (text == 0) return {};
  const bool has_start_line = ByteReader(table).read<std::uint32_t>() == kGo120;
  const std::string_view names = ByteReader(table, header.names_at).rest();
  const std::string_view values = ByteReader(table, header.values_at).rest();
  const std::string_view records = ByteReader(table, header.functions_at).rest();

  std::vector<GoFunction> functions;
  ByteReader list(records);
  std::uint64_t start = text + list.read<std::uint32_t>();
  for (std::uint64_t i = 0; i < header.functions; ++i) {
    ByteReader record(records, list.read<std::uint32_t>());
    const std::uint64_t end = text + list.read<std::uint32_t>();
    record.take(4);
    const std::string_view name = ByteReader(names, record.read<std::uint32_t>()).rest();
    record.take(8);
    const auto sizes_at = record.read<std::uint32_t>();
    record.take(has_start_line ? 21 : 17);
    const auto flags = record.read<std::uint8_t>();
    if (!list.sound() || !record.sound() || end < start) break;
    functions.push_back({.start = start,
                         .end = end,
                         .name = name.substr(0, name.find('\0')),
                         .frame_sizes = sizes_at != 0 ? ByteReader(values, sizes_at).rest() : "",
                         .is_root = (flags & 1U) != 0,
                         .switches_stacks = (flags & 2U) != 0});
    start = end;
  }
  // C code that Go's own linker links in has no frame sizes, and only its section for a name.
  std::erase_if(functions, [](const GoFunction& f) { return f.frame_sizes.empty(); });
  return functions;
}

bool go_calls_vdso(std::string_view function) {
  return function == "runtime.nanotime1" || function == "runtime.walltime" ||
         function == "time.now" || function == "runtime.vgetrandom1";
}

unwind_rule switched_go_rule(unwind_rule own, unwind_kind kind,
                             std::optional<std::int32_t> addend) {
  if (!addend || !std::in_range<std::int16_t>(*addend)) return rule_of_kind(UNWIND_UNSUPPORTED);
  own.kind = kind;
  own.addend = static_cast<__s16>(*addend);
  return own;
}

void append_rows(const GoFunction& function, std::vector<UnwindRow>& rows) {
  if (function.is_root) {
    // The signal handler's entry is marked as a root too, although it interrupted something.
    const bool is_root = !function.name.starts_with("runtime.sigtramp");
    rows.push_back({function.start, rule_of_kind(is_root ? UNWIND_ROOT : UNWIND_UNSUPPORTED)});
    return;
  }
  // Pairs of a change in the frame's size, zigzag encoded, and the bytes of code that it holds for.
  ByteReader in(function.frame_sizes);
  std::uint32_t size = ~0U;
  for (std::uint64_t address = function.start; address < function.end;) {
    const auto change = static_cast<std::uint32_t>(in.uleb());
    if (change == 0) return;
    size += (change & 1U) != 0 ? ~(change >> 1U) : change >> 1U;
    rows.push_back({address, rule_of_go_frame(function.name, size)});
    address += std::min(in.uleb() * arch::kInstructionAlignment, function.end - address);
  }
}

}  // namespace kheat::user
