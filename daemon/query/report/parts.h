#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/time.h"
#include "daemon/query/source.h"

namespace kheat {

namespace v1 {
class Filter;
}

// What other features add to an HTML report. All of it is plain text, and is shown as such.
struct ReportParts {
  struct Hotspot {
    ImageKind kind = ImageKind::unknown;
    std::string module;
    std::string function;
  };

  // Shown on the timeline.
  struct Mark {
    WallTime from = 0;
    WallTime to = 0;   // `from`, for a moment
    std::string kind;  // "alert", or an event's kind
    std::string text;
  };

  struct Instruction {
    std::uint64_t offset = 0;  // from the function's first byte
    std::string text;
    std::string source;  // "file.c:12", and that line if it is known
    std::uint64_t samples = 0;
  };

  // A function's annotated code, or a note that says why there is none.
  struct Listing {
    Hotspot of;
    std::string note;
    std::vector<Instruction> instructions;
  };

  // Shown in the summary, as it is.
  struct Table {
    std::string title;
    std::string note;
    std::vector<std::string> columns;
    std::vector<std::vector<std::string>> rows;
  };

  // What the report is about.
  const Source& source;
  const v1::Filter& filter;
  std::vector<Hotspot> hottest;  // the functions worth a listing, the hottest first

  // To be filled in.
  std::vector<Mark> marks;
  std::vector<Listing> listings;
  std::vector<Table> tables;
};

}  // namespace kheat
