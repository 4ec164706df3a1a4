#include "client/output/script_listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::uint32_t kLongestScriptGap = 6;
// Decorators, annotations and parameters lie between a function's name and its first line.
constexpr std::size_t kLinesAroundName = 40;

bool is_plain_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  });
}

bool may_be_source_of(const v1::AnnotateAnswer& answer, const std::vector<std::string>& lines) {
  if (!answer.source().empty() && answer.source().rbegin()->line() > lines.size()) return false;
  const std::string name = answer.name().substr(answer.name().rfind('.') + 1);
  if (!is_plain_name(name) || answer.line() == 0) return true;
  const std::size_t first = answer.line() - std::min<std::size_t>(answer.line(), kLinesAroundName);
  for (std::size_t i = first; i < std::min(lines.size(), answer.line() + kLinesAroundName); ++i) {
    if (lines[i].find(name) != std::string::npos) return true;
  }
  return false;
}

Table empty_script_table() {
  return Table({figure_column("SHARE"), figure_column("CHARGED"), figure_column("SELF"),
                figure_column("LINE"), name_column("SOURCE")});
}

void add_script_line(const v1::SourceRow& row, std::string text, const v1::AnnotateAnswer& answer,
                     Table& table) {
  table.add(
      {answer.charged_cores() > 0 ? percent(row.charged_cores() / answer.charged_cores()) : "",
       with_commas(row.charged()), row.samples() > 0 ? with_commas(row.samples()) : "",
       std::to_string(row.line()), std::move(text)});
}

}  // namespace

const std::vector<std::string>& script_source(const v1::AnnotateAnswer& answer,
                                              SourceFiles& files) {
  static const std::vector<std::string> none;
  const std::vector<std::string>& lines = files.lines(answer.file());
  return may_be_source_of(answer, lines) ? lines : none;
}

Table script_lines_table(const v1::AnnotateAnswer& answer) {
  Table table = empty_script_table();
  for (const v1::SourceRow& row : answer.source()) add_script_line(row, "", answer, table);
  return table;
}

std::string script_text(const v1::AnnotateAnswer& answer, SourceFiles& files) {
  const std::vector<std::string>& lines = script_source(answer, files);
  const auto text_of = [&](std::uint32_t number) {
    return number - 1 < lines.size() ? without_tabs(lines[number - 1]) : "";
  };
  std::set<std::uint32_t> shown;
  for (const v1::InstructionRow& row : answer.rows()) shown.insert(row.line());

  Table table = empty_script_table();
  std::uint32_t next = answer.line();
  std::uint64_t unplaced = answer.charged();
  for (const v1::SourceRow& row : answer.source()) {
    unplaced -= row.charged();
    if (!shown.contains(row.line())) continue;
    if (!lines.empty() && next != 0 && row.line() - next <= kLongestScriptGap) {
      for (; next < row.line(); ++next) {
        // A line that the limit cut must not look cold.
        if (std::ranges::count(answer.source(), next, &v1::SourceRow::line) != 0) continue;
        table.add({"", "", "", std::to_string(next), text_of(next)});
      }
    } else if (!lines.empty() && !table.empty()) {
      table.add({"", "", "", "..."});
    }
    add_script_line(row, text_of(row.line()), answer, table);
    next = row.line() + 1;
  }

  std::string text = table.empty() ? "" : table.text();
  text += omitted_note(answer.omitted(), "colder line");
  if (unplaced > 0) text += fmt::format("Without a line: {}.\n", count_of(unplaced, "sample"));
  text += "CHARGED counts a line's samples with those of the native code that it calls.\n";
  if (!lines.empty() || table.empty()) return text;
  return text +
         wrap(fmt::format("{} {}. Give the folder that holds the source with --source-dir.",
                          printable(answer.file()),
                          files.lines(answer.file()).empty() ? "was not found"
                                                             : "here is not the file that ran"));
}

}  // namespace kheat
