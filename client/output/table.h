#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace kheat {

enum class Align : std::uint8_t { left, right };

struct Column {
  std::string title;
  Align align = Align::left;
  bool shrinks = false;  // gives up width, and cuts its cells, when the table is too wide
  bool aside = false;    // matters so little that it shrinks to fit 80 columns in a pipe too
  bool prose = false;    // is never cut in a pipe; only for a last column
};

inline Column figure_column(std::string title) { return {std::move(title), Align::right}; }
inline Column name_column(std::string title) { return {std::move(title), Align::left, true}; }
inline Column aside_column(std::string title) {
  return {std::move(title), Align::left, true, true};
}
inline Column prose_column(std::string title) {
  return {.title = std::move(title), .shrinks = true, .prose = true};
}

// Columns of text. Cells may hold anything: they are made printable here. A column in which every
// cell is empty is left out. A last column without a title is a remark: where it would overhang,
// its first word takes the place of the cell before it.
class Table {
 public:
  explicit Table(std::vector<Column> columns);

  void add(std::vector<std::string> cells);
  bool empty() const { return rows_.empty(); }

  // The titles, then one line per row, each at most `width` wide if shrinking can do that.
  std::vector<std::string> lines(std::size_t width) const;
  // The lines for a pipe, where only very long names are cut, and a last line then says so.
  std::vector<std::string> piped_lines() const;
  // The lines, each with its newline, for standard output.
  std::string text() const;

 private:
  using Widths = std::vector<std::size_t>;

  Widths whole_widths() const;
  // Narrows the columns that `gives_way` picks, to no less than `narrowest`, until all fit `limit`.
  void shrink(Widths& widths, std::size_t limit, std::size_t narrowest,
              bool (*gives_way)(const Column&)) const;
  std::vector<std::string> lay_out(const Widths& widths, std::size_t limit) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace kheat
