#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "client/output/source_places.h"
#include "client/output/table.h"
#include "common/time.h"
#include "kheat/v1/profile.pb.h"

// The views as tables, with one row per row of the answer and per part of one. Commands and screens
// share them.
namespace kheat {

// For a row of top, of a tree or of a diff.
template <typename Row>
std::string function_title(const Row& row, const ShortPaths& paths) {
  std::string title = row.name();
  if (row.has_file()) title += fmt::format(" ({})", paths.place(row.file(), row.line()));
  if (row.inlined()) title += " (inlined)";
  return row.has_symbols() ? fmt::format("{} ({} symbols)", title, row.symbols()) : title;
}

// "ext4" for a function of that built-in.
template <typename Row>
const std::string& module_of_function(const Row& row) {
  return row.has_builtin() ? row.builtin() : row.module();
}

// A built-in is shown below vmlinux, as a part of it.
template <typename Row>
std::string indented_name(const Row& row) {
  return row.kind() == "builtin" ? "  " + row.name() : row.name();
}

// The rows of modules_table(): each module, and after vmlinux its built-ins.
std::vector<const v1::ModuleRow*> modules_and_parts(const v1::ModulesAnswer& answer);
// What an indented row means, with its newline, if there is one.
std::string builtins_note(const v1::ModulesAnswer& answer);

Table top_table(const v1::TopAnswer& answer, WallTime now);
// What the table's rows call for, in whole lines: what "(2 symbols)" or a line's CHARGED means.
std::string top_note(const v1::TopAnswer& answer);
Table modules_table(const v1::ModulesAnswer& answer, WallTime now);
Table tree_table(const v1::TreeAnswer& answer);
Table events_table(const v1::EventsAnswer& answer, WallTime now);

// One event by itself, for a stream of them.
std::string event_line(const v1::EventRow& event, WallTime now);

}  // namespace kheat
