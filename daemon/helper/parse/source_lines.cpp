#include "daemon/helper/parse/source_lines.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>

#include "common/error.h"
#include "daemon/model/catalog.h"

namespace kheat::code {
namespace {

// `lines` has an entry for each instruction.
LineTable without_repeats(const std::vector<SourceLine>& lines) {
  LineTable table;
  std::map<SourceLine, std::uint32_t> numbers;
  for (const SourceLine& line : lines) {
    if (line.line == 0) {
      table.of_instruction.push_back(UINT32_MAX);
      continue;
    }
    const auto [entry, is_new] = numbers.try_emplace(line, table.lines.size());
    if (is_new) table.lines.push_back(line);
    table.of_instruction.push_back(entry->second);
  }
  return table;
}

// The debug data of one file. A module's is relocated in place, so the mapping is a private copy.
class DebugData {
 public:
  explicit DebugData(int file) {
    static const Dwfl_Callbacks callbacks{
        .find_elf = open_mapping, .find_debuginfo = find_nothing, .section_address = place_section};
    const auto size = static_cast<std::size_t>(std::max<off_t>(::lseek(file, 0, SEEK_END), 0));
    void* bytes =
        ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file, 0);
    if (bytes == MAP_FAILED) throw Error(errno_text(errno));
    mapping_.reset(bytes, [size](void* memory) { ::munmap(memory, size); });
    session_.reset(dwfl_begin(&callbacks));
    size_ = size;
    // dwfl_report_offline_memory() would do without the callbacks, but needs elfutils 0.188.
    module_ = dwfl_report_module(session_.get(), "", 0, UINT64_MAX);
    dwfl_report_end(session_.get(), nullptr, nullptr);
    if (module_ == nullptr) throw std::bad_alloc();
    void** owner = nullptr;
    dwfl_module_info(module_, &owner, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    *owner = this;
    dwarf_ = dwfl_module_getdwarf(module_, &bias_);
    if (dwarf_ == nullptr) throw Error("it has no DWARF");
  }

  // Static functions may share a name, and then only their sizes tell them apart.
  Dwarf_Addr address_of(std::string_view name, std::uint64_t size) const {
    std::vector<Dwarf_Addr> named;
    std::vector<Dwarf_Addr> sized;
    for (int i = 1, count = dwfl_module_getsymtab(module_); i < count; ++i) {
      GElf_Sym symbol{};
      GElf_Addr address = 0;
      const char* text =
          dwfl_module_getsym_info(module_, i, &symbol, &address, nullptr, nullptr, nullptr);
      if (text == nullptr || text != name || symbol.st_shndx == SHN_UNDEF) continue;
      named.push_back(address - bias_);
      if (symbol.st_size == size) sized.push_back(address - bias_);
    }
    if (named.size() == 1) return named.front();
    if (sized.size() == 1) return sized.front();
    throw Error(named.empty() ? "it has no symbol for the function"
                              : "several of its functions have that name and size");
  }

  std::optional<Dwarf_Die> unit_at(Dwarf_Addr address) const {
    Dwarf_Die unit{};
    if (dwarf_addrdie(dwarf_, address, &unit) != nullptr) return unit;
    // Clang and Go write no index of addresses.
    for (Dwarf_CU* at = nullptr;
         dwarf_get_units(dwarf_, at, &at, nullptr, nullptr, &unit, nullptr) == 0;) {
      if (dwarf_haspc(&unit, address) > 0) return unit;
    }
    return std::nullopt;
  }

  bool has_function_at(Dwarf_Addr address) const {
    std::optional<Dwarf_Die> unit = unit_at(address);
    Dwarf_Die child{};
    for (int end = unit ? dwarf_child(&*unit, &child) : 1; end == 0;
         end = dwarf_siblingof(&child, &child)) {
      if (dwarf_tag(&child) == DW_TAG_subprogram && dwarf_haspc(&child, address) > 0) return true;
    }
    return false;
  }

 private:
  static int open_mapping(Dwfl_Module* /*module*/, void** owner, const char* /*name*/,
                          Dwarf_Addr /*base*/, char** /*file*/, Elf** elf) {
    const auto& self = *static_cast<DebugData*>(*owner);
    *elf = elf_memory(static_cast<char*>(self.mapping_.get()), self.size_);
    return -1;
  }

  // A module's sections have no addresses. Any will do that keep them apart.
  static int place_section(Dwfl_Module* /*module*/, void** /*owner*/, const char* /*name*/,
                           Dwarf_Addr /*base*/, const char* /*section*/, GElf_Word index,
                           const GElf_Shdr* /*header*/, Dwarf_Addr* address) {
    *address = Dwarf_Addr{index} << 32U;
    return 0;
  }

  static int find_nothing(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/,
                          Dwarf_Addr /*base*/, const char* /*file*/, const char* /*link*/,
                          GElf_Word /*checksum*/, char** /*found*/) {
    return -1;
  }

  std::shared_ptr<void> mapping_;
  std::size_t size_ = 0;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  Dwarf* dwarf_ = nullptr;
  Dwarf_Addr bias_ = 0;
};

Dwarf_Addr start_of_function(const DebugData& data, const ListingJob& job) {
  const auto kind = static_cast<ImageKind>(job.kind);
  if (kind == ImageKind::vmlinux) return data.address_of("_stext", 0) + job.offset;
  // The kernel lays out a module's sections as it sees fit, so offsets mean nothing in the file.
  if (kind == ImageKind::module) return data.address_of(job.function, job.size);
  return job.offset;
}

// On arm64, GCC's DWARF for a function starts after the instructions that ftrace patches.
Dwarf_Addr start_of_body(const DebugData& data, Dwarf_Addr start,
                         const std::vector<Instruction>& instructions) {
  constexpr std::size_t kMostPatched = 3;
  for (std::size_t i = 0; i <= kMostPatched && i < instructions.size(); ++i) {
    if (data.has_function_at(start + instructions[i].offset)) return start + instructions[i].offset;
  }
  return start;
}

std::string without_dots(std::string path) {
  for (auto dot = path.find("/./"); dot != std::string::npos; dot = path.find("/./", dot)) {
    path.erase(dot, 2);
  }
  return path.starts_with("./") ? path.substr(2) : path;
}

std::string whole_path(Dwarf_Die& unit, std::string path) {
  Dwarf_Attribute attribute{};
  const char* folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  if (folder != nullptr && !path.starts_with('/') && !path.starts_with(folder)) {
    path = std::string(folder) + '/' + path;
  }
  return without_dots(std::move(path));
}

// Adds to each line the inlined functions that cover its instruction, in one walk over a unit.
class InlineFinder {
 public:
  InlineFinder(Dwarf_Addr start, Dwarf_Addr body, const std::vector<Instruction>& instructions,
               std::vector<SourceLine>& lines)
      : start_(start), body_(body), instructions_(instructions), lines_(lines) {}

  void walk(const Dwarf_Die& unit) {
    std::vector<Dwarf_Die> unvisited{unit};
    while (!unvisited.empty()) {
      Dwarf_Die parent = unvisited.back();
      unvisited.pop_back();
      const int tag = dwarf_tag(&parent);
      if (tag == DW_TAG_subprogram && dwarf_haspc(&parent, body_) <= 0) continue;
      if (tag == DW_TAG_inlined_subroutine) add(parent);
      Dwarf_Die child{};
      for (int end = dwarf_child(&parent, &child); end == 0;
           end = dwarf_siblingof(&child, &child)) {
        unvisited.push_back(child);
      }
    }
  }

 private:
  void add(Dwarf_Die& inlined) {
    // The name is out of reach if dwz has moved it to a file that several packages share.
    const char* name = dwarf_diename(&inlined);
    Dwarf_Addr base = 0;
    Dwarf_Addr from = 0;
    Dwarf_Addr to = 0;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(&inlined, at, &base, &from, &to)) > 0;) {
      auto next = std::partition_point(
          instructions_.begin(), instructions_.end(),
          [&](const Instruction& instruction) { return start_ + instruction.offset < from; });
      for (; next != instructions_.end() && start_ + next->offset < to; ++next) {
        lines_[static_cast<std::size_t>(next - instructions_.begin())].inlined.emplace_back(
            name != nullptr ? name : kUnknownName);
      }
    }
  }

  Dwarf_Addr start_;
  Dwarf_Addr body_;
  const std::vector<Instruction>& instructions_;
  std::vector<SourceLine>& lines_;
};

}  // namespace

LineTable lines_from_btf(const std::vector<KeptLine>& kept,
                         const std::vector<Instruction>& instructions) {
  std::vector<SourceLine> lines;
  SourceLine current;
  auto next = kept.begin();
  for (const Instruction& instruction : instructions) {
    for (; next != kept.end() && next->offset <= instruction.offset; ++next) {
      current = {.file = without_dots(next->file), .line = next->line, .text = next->text};
    }
    lines.push_back(current);
  }
  return without_repeats(lines);
}

LineTable lines_from_dwarf(int file, const ListingJob& job,
                           const std::vector<Instruction>& instructions) {
  const DebugData data(file);
  const Dwarf_Addr start = start_of_function(data, job);
  const Dwarf_Addr body = start_of_body(data, start, instructions);
  const std::optional<Dwarf_Die> covering = data.unit_at(body);
  if (!covering) throw Error("its DWARF does not cover the function");
  Dwarf_Die unit = *covering;
  std::vector<SourceLine> lines(instructions.size());
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    Dwarf_Line* found = dwarf_getsrc_die(&unit, std::max(body, start + instructions[i].offset));
    const char* path = dwarf_linesrc(found, nullptr, nullptr);
    int number = 0;
    if (path == nullptr || dwarf_lineno(found, &number) != 0) continue;
    lines[i] = {whole_path(unit, path), static_cast<std::uint32_t>(number)};
  }
  InlineFinder(start, body, instructions, lines).walk(unit);
  LineTable table = without_repeats(lines);
  if (table.lines.empty()) throw Error("its DWARF has no lines for the function");
  return table;
}

}  // namespace kheat::code
