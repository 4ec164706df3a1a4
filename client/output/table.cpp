#include "client/output/table.h"

#include <algorithm>
#include <utility>

#include "client/output/format.h"
#include "client/output/output.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::size_t kGutter = 2;
constexpr std::size_t kNarrowestCut = 10;
constexpr std::size_t kPipeWidth = 80;

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

void Table::add(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::vector<std::size_t> Table::column_widths(std::size_t limit, bool asides_only) const {
  std::vector<std::size_t> widths(columns_.size());
  std::size_t total = 0;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    for (const auto& row : rows_) widths[i] = std::max(widths[i], display_width(row[i]));
    if (widths[i] == 0 && !rows_.empty()) continue;
    widths[i] = std::max(widths[i], display_width(columns_[i].title));
    if (!columns_[i].title.empty() || i + 1 < columns_.size()) total += widths[i] + kGutter;
  }

  // The widest gives way first, so that short names stay whole.
  for (; total > limit + kGutter; --total) {
    std::size_t* widest = nullptr;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const Column& column = columns_[i];
      const bool gives = (column.aside || (column.shrinks && !asides_only)) &&
                         widths[i] > std::max(kNarrowestCut, display_width(column.title));
      if (gives && (widest == nullptr || widths[i] > *widest)) widest = &widths[i];
    }
    if (widest == nullptr) break;
    --*widest;
  }
  return widths;
}

std::vector<std::string> Table::lay_out(std::size_t limit, bool asides_only) const {
  const std::vector<std::size_t> widths = column_widths(limit, asides_only);
  const auto line_of = [&](const std::vector<std::string>& cells) {
    std::string line;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = cut_to(cells[i], widths[i]);
      const std::string padding(widths[i] - display_width(cell), ' ');
      line += columns_[i].align == Align::right ? padding + cell : cell + padding;
      line.append(kGutter, ' ');
    }
    return line.erase(line.find_last_not_of(' ') + 1);
  };
  std::vector<std::string> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.push_back(column.title);
  std::vector<std::string> lines{line_of(titles)};
  for (const auto& row : rows_) {
    lines.push_back(line_of(row));
    if (!titles.back().empty() || row.back().empty() || display_width(lines.back()) <= limit) {
      continue;
    }
    std::vector<std::string> cells = row;
    const std::string remark = std::exchange(cells.back(), {});
    cells[cells.size() - 2] = remark.substr(0, remark.find(' '));
    lines.back() = line_of(cells);
  }
  return lines;
}

std::vector<std::string> Table::lines(std::size_t width) const { return lay_out(width, false); }

std::string Table::text() const {
  const std::optional<std::size_t> terminal = terminal_width();
  std::string text;
  for (const std::string& line : lay_out(terminal.value_or(kPipeWidth), !terminal)) {
    text += line + '\n';
  }
  return text;
}

}  // namespace kheat
