#include "client/output/annotation.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <vector>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "common/source_place.h"
#include "common/text.h"

namespace kheat {
namespace {

// A shorter listing shows at a glance where it is hot.
constexpr int kRowsWithoutSummary = 20;
constexpr std::size_t kHottestInstructions = 5;

Table empty_instructions_table() {
  return Table({{"SHARE", Align::right},
                {"SAMPLES", Align::right},
                {"OFFSET", Align::right},
                {.title = "INSTRUCTION", .shrinks = true},
                {.title = "SOURCE", .shrinks = true}});
}

// "burner.h:20 spin".
std::string source_place(const v1::InstructionRow& row) {
  if (row.line() == 0) return {};
  std::string place =
      fmt::format("{}:{}", row.file().substr(row.file().rfind('/') + 1), row.line());
  if (!row.inlined().empty()) place += ' ' + *row.inlined().rbegin();
  return place;
}

// A place in the source is given where it starts, and beside each sample.
void add_instruction(const v1::InstructionRow& row, const v1::InstructionRow* previous,
                     const v1::AnnotateAnswer& answer, Table& table) {
  std::string place = source_place(row);
  if (previous != nullptr && row.samples() == 0 && row.skipped() == 0 &&
      source_place(*previous) == place) {
    place.clear();
  }
  table.add(
      {share_of_function(row.cores(), answer), row.samples() > 0 ? with_commas(row.samples()) : "",
       row.has_offset() ? fmt::format("{}{:#x}", row.jump_target() ? "> " : "", row.offset()) : "",
       row.instruction(), std::move(place)});
}

std::string hottest_instructions(const v1::AnnotateAnswer& answer) {
  std::vector<const v1::InstructionRow*> rows;
  for (const v1::InstructionRow& row : answer.rows()) {
    if (row.samples() > 0) rows.push_back(&row);
  }
  std::stable_sort(rows.begin(), rows.end(),
                   [](const auto* a, const auto* b) { return a->cores() > b->cores(); });
  rows.resize(std::min(rows.size(), kHottestInstructions));
  Table table = empty_instructions_table();
  for (const v1::InstructionRow* row : rows) add_instruction(*row, nullptr, answer, table);
  return table.text();
}

std::string version_listing(const v1::AnnotateAnswer& answer, int index) {
  Table table = empty_instructions_table();
  const v1::InstructionRow* previous = nullptr;
  for (const v1::InstructionRow& row : answer.rows()) {
    if (row.version() != static_cast<std::uint32_t>(index)) continue;
    if (row.skipped() > 0) table.add({"", "", "...", count_of(row.skipped(), "instruction")});
    add_instruction(row, previous, answer, table);
    previous = &row;
  }
  if (answer.versions_size() == 1) return table.text();
  return fmt::format("{}{}\n{}", index > 0 ? "\n" : "", version_title(answer, index),
                     table.empty() ? "" : table.text());
}

}  // namespace

std::string share_of_function(double cores, const v1::AnnotateAnswer& answer) {
  return cores > 0 && answer.self_cores() > 0 ? percent(cores / answer.self_cores()) : "";
}

std::string annotation_title(const v1::AnnotateAnswer& answer) {
  if (answer.has_charged()) {
    return printable(fmt::format("{}: charged {}, self {}, {}", name_with_place(answer),
                                 rate_text(answer.charged_cores(), answer.coverage()),
                                 rate_text(answer.self_cores(), answer.coverage()),
                                 count_of(answer.charged(), noun_of(answer.coverage()))));
  }
  const std::string owner =
      answer.name() != answer.module() ? "in " + answer.module() : '(' + answer.kind() + ')';
  return printable(fmt::format("{} {}: {}, {}", answer.name(), owner,
                               rate_text(answer.self_cores(), answer.coverage()),
                               count_of(answer.self(), noun_of(answer.coverage()))));
}

std::string version_title(const v1::AnnotateAnswer& answer, int index) {
  constexpr std::size_t kBuildIdShown = 12;
  const v1::CodeVersion& version = answer.versions(index);
  const std::string build =
      version.build_id().empty() ? "" : " of build " + version.build_id().substr(0, kBuildIdShown);
  return printable(fmt::format("Version {} of {}, at {:#x}{}: {}", index + 1,
                               answer.versions_size(), version.start(), build,
                               count_of(version.self(), noun_of(answer.coverage()))));
}

Table instructions_table(const v1::AnnotateAnswer& answer) {
  Table table = empty_instructions_table();
  const v1::InstructionRow* previous = nullptr;
  for (const v1::InstructionRow& row : answer.rows()) {
    add_instruction(row, previous, answer, table);
    previous = &row;
  }
  return table;
}

std::string instructions_text(const v1::AnnotateAnswer& answer) {
  std::string text;
  if (answer.rows_size() > kRowsWithoutSummary) {
    text = fmt::format("Hottest:\n{}\nIn order (> is a jump's target):\n",
                       hottest_instructions(answer));
  }
  for (int i = 0; i < answer.versions_size(); ++i) text += version_listing(answer, i);
  return text;
}

std::string annotation_notes(const v1::AnnotateAnswer& answer) {
  std::set<std::string> told;
  std::string notes;
  for (const v1::CodeVersion& version : answer.versions()) {
    const std::string note = version.note() + ' ' + version.fix();
    if (!version.note().empty() && told.insert(note).second) notes += wrap(printable(trim(note)));
  }
  return notes;
}

}  // namespace kheat
