#pragma once

#include <fmt/format.h>

#include <string>

#include "client/output/table.h"
#include "common/time.h"
#include "kheat/v1/profile.pb.h"

// The views as tables, with one row per row of the answer. Commands and screens share them.
namespace kheat {

// For a row of top, of a tree or of a diff.
template <typename Row>
std::string function_title(const Row& row) {
  return row.has_symbols() ? fmt::format("{} ({} symbols)", row.name(), row.symbols()) : row.name();
}

Table top_table(const v1::TopAnswer& answer, WallTime now);
// What "(2 symbols)" means, with its newline, if a row has that mark.
std::string symbols_note(const v1::TopAnswer& answer);
Table modules_table(const v1::ModulesAnswer& answer, WallTime now);
Table tree_table(const v1::TreeAnswer& answer);
Table events_table(const v1::EventsAnswer& answer, WallTime now);

// One event by itself, for a stream of them.
std::string event_line(const v1::EventRow& event, WallTime now);

}  // namespace kheat
