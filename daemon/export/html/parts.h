#pragma once

#include <string>
#include <vector>

#include "common/time.h"
#include "daemon/query/engine/query_input.h"

namespace kheat {

namespace v1 {
class Filter;
}

// What other features add to an HTML report. All of it is plain text, and is shown as such.
struct ReportParts {
  // Shown on the timeline.
  struct Mark {
    WallTime from{};
    WallTime to{};     // `from`, for a moment
    std::string kind;  // "alert", or an event's kind
    std::string text;
  };

  // Shown in the summary, as it is.
  struct Table {
    std::string title;
    std::string note;
    std::vector<std::string> columns;
    std::vector<std::vector<std::string>> rows;
  };

  // What the report is about.
  const QueryInput& input;
  const v1::Filter& filter;

  // To be filled in.
  std::string lead;  // what the tables say first, for the top of a page that has no verdict
  std::vector<Mark> marks;
  std::vector<Table> tables;
};

}  // namespace kheat
