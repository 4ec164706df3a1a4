#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/table.h"
#include "common/event_names.h"
#include "common/text.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

// A table whose rows start with the count of each event, if the answer is about events.
class CountedTable {
 public:
  CountedTable(const v1::Coverage& coverage, const std::vector<Column>& columns)
      : table_(with_counts(coverage, columns)), coverage_(coverage) {}

  // For a TopRow or a ModuleRow.
  template <typename Row>
  void add_row(const Row& row, const std::vector<std::string>& cells) {
    const std::uint64_t count = row.has_charged_count() ? row.charged_count() : row.self_count();
    std::vector<std::string> all{coverage_.has_count() ? event_count_text(count, coverage_.unit())
                                                       : ""};
    for (const v1::EventCount& other : coverage_.other_events()) {
      const auto found = row.other_counts().find(other.name());
      all.push_back(
          event_count_text(found != row.other_counts().end() ? found->second : 0, other.unit()));
    }
    all.push_back(row.has_instructions_per_cycle()
                      ? fmt::format("{:.2f}", row.instructions_per_cycle())
                      : "");
    all.insert(all.end(), cells.begin(), cells.end());
    table_.add(std::move(all));
  }

  // With several events, the counts take the room of the rates.
  std::string rate(double cores) const {
    return coverage_.other_events().empty() ? rate_text(cores, coverage_) : "";
  }

  Table finish() { return std::move(table_); }

 private:
  static std::string without_system(const std::string& event) {
    return event.substr(names_tracepoint(event) ? event.find(':') + 1 : 0);
  }

  static std::vector<Column> with_counts(const v1::Coverage& coverage,
                                         const std::vector<Column>& columns) {
    std::vector<std::string> events{coverage.other_events().empty() ? "count" : coverage.measure()};
    for (const v1::EventCount& other : coverage.other_events()) events.push_back(other.name());
    std::vector<Column> all;
    for (const std::string& event : events) {
      const std::string brief = without_system(event);
      const bool unique = std::ranges::count(events, brief, without_system) == 1;
      all.push_back(figure_column(upper_case(printable(unique ? brief : event))));
    }
    all.push_back(figure_column("IPC"));
    all.insert(all.end(), columns.begin(), columns.end());
    return all;
  }

  Table table_;
  const v1::Coverage& coverage_;
};

}  // namespace kheat
