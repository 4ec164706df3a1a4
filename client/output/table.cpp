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
// In a pipe, `aside` columns shrink to fit kPipeWidth, and names to fit kWidestInPipe.
constexpr std::size_t kPipeWidth = 80;
constexpr std::size_t kWidestInPipe = 132;
constexpr std::size_t kNarrowestCutInPipe = 48;

// What is kept of the end of a cell that is cut: a mark such as " (interrupted)", and where there
// is room, the end of a C++ name, which tells it from others of its class.
std::size_t tail_to_keep(std::string_view cell, std::size_t width) {
  constexpr std::size_t kLongestMark = 16;
  if (width >= kNarrowestCutInPipe) return width / 3;
  const std::size_t mark = cell.rfind(" (");
  const bool marked =
      cell.ends_with(')') && mark != std::string_view::npos && cell.size() - mark <= kLongestMark;
  return marked ? cell.size() - mark : 0;
}

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

void Table::add(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

Table::Widths Table::whole_widths() const {
  Widths widths(columns_.size());
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    for (const auto& row : rows_) widths[i] = std::max(widths[i], display_width(row[i]));
    if (widths[i] == 0 && !rows_.empty()) continue;
    widths[i] = std::max(widths[i], display_width(columns_[i].title));
  }
  return widths;
}

void Table::shrink(Widths& widths, std::size_t limit, std::size_t narrowest,
                   bool (*gives_way)(const Column&)) const {
  std::size_t total = 0;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const bool remark = columns_[i].title.empty() && i + 1 == columns_.size();
    if (widths[i] > 0 && !remark) total += widths[i] + kGutter;
  }
  // The widest gives way first, so that short names stay whole.
  for (; total > limit + kGutter; --total) {
    std::size_t* widest = nullptr;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const bool gives = gives_way(columns_[i]) &&
                         widths[i] > std::max(narrowest, display_width(columns_[i].title));
      if (gives && (widest == nullptr || widths[i] > *widest)) widest = &widths[i];
    }
    if (widest == nullptr) break;
    --*widest;
  }
}

std::vector<std::string> Table::lay_out(const Widths& widths, std::size_t limit) const {
  const auto line_of = [&](const std::vector<std::string>& cells) {
    std::string line;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell =
          cut_to(cells[i], widths[i], columns_[i].prose ? 0 : tail_to_keep(cells[i], widths[i]));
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

std::vector<std::string> Table::lines(std::size_t width) const {
  Widths widths = whole_widths();
  shrink(widths, width, kNarrowestCut, [](const Column& c) { return c.shrinks || c.aside; });
  return lay_out(widths, width);
}

std::vector<std::string> Table::piped_lines() const {
  Widths widths = whole_widths();
  shrink(widths, kPipeWidth, kNarrowestCut, [](const Column& c) { return c.aside; });
  const Widths with_whole_names = widths;
  shrink(widths, kWidestInPipe, kNarrowestCutInPipe,
         [](const Column& c) { return c.shrinks && !c.prose; });
  std::vector<std::string> lines = lay_out(widths, kPipeWidth);
  if (widths != with_whole_names) lines.emplace_back("Long names are cut: --json has them whole.");
  return lines;
}

std::string Table::text() const {
  const std::optional<std::size_t> terminal = terminal_width();
  std::string text;
  for (const std::string& line : terminal ? lines(*terminal) : piped_lines()) text += line + '\n';
  return text;
}

}  // namespace kheat
