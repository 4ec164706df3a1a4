#include "client/output/source_places.h"

#include <fmt/format.h>

#include <vector>

#include "client/output/coverage.h"
#include "client/output/table.h"
#include "common/source_place.h"

namespace kheat {
namespace {

// The shortest first, and last all of it.
std::vector<std::string_view> ends_of_path(std::string_view file) {
  std::vector<std::string_view> ends;
  for (std::size_t at = file.size(); at-- > 1;) {
    if (file[at - 1] == '/') ends.push_back(file.substr(at));
  }
  ends.push_back(file);
  return ends;
}

}  // namespace

void ShortPaths::add(std::string_view file) {
  for (const std::string_view end : ends_of_path(file)) {
    std::string_view& owner = files_.try_emplace(end, file).first->second;
    if (owner != file) owner = {};
  }
}

std::string ShortPaths::place(std::string_view file, std::uint32_t line) const {
  std::string_view shown;
  for (const std::string_view end : ends_of_path(file)) {
    shown = end;
    const auto owner = files_.find(end);
    if (owner == files_.end() || owner->second == file) break;
  }
  return line != 0 ? fmt::format("{}:{}", shown, line) : std::string(shown);
}

std::string script_lines_section(const ScriptLines& lines, const v1::Coverage& coverage) {
  if (lines.empty()) return {};
  Table table({figure_column("CHARGED"), name_column("CALLED FROM")});
  for (const v1::ScriptLine& line : lines) {
    table.add({rate_text(line.cores(), coverage), name_with_place(line)});
  }
  return '\n' + table.text();
}

}  // namespace kheat
