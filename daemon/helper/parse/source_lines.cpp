#include "daemon/helper/parse/source_lines.h"

#include <dwarf.h>

#include <algorithm>
#include <map>
#include <optional>

#include "common/error.h"
#include "daemon/helper/parse/debug_data.h"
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
