#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/export/html/parts.h"
#include "daemon/export/html/samples.h"
#include "daemon/model/locating.h"
#include "kheat/v1/annotate.pb.h"

namespace kheat {

// All that a page shows: an offline report has every part, and `kheat web` asks for some at a time.
struct PageContents {
  // The input and the filter must outlive it.
  PageContents(const QueryInput& input, const v1::Filter& filter, const CellDetail& detail);

  // Either the input's samples over time, or those of one range or of each side of a comparison.
  void add_timeline(const code::LocateFunction& locate);
  void add_step(const QueryInput& side, const code::LocateFunction& locate);
  // After the samples.
  void add_events();
  void add_verdict(const QueryInput& input);

  std::string title;
  std::vector<std::string> findings;
  std::vector<std::string> filters;           // as options, such as "--module xfs"
  std::map<std::string, std::string> origin;  // host, kernel and version
  Measure measure;
  std::vector<v1::Coverage> coverages;  // one, or before and after
  std::string why = "null";             // the JSON of `kheat why`
  ReportSamples samples;
  std::vector<v1::AnnotateAnswer> listings;
  ReportParts parts;

  // Only for `kheat web`.
  std::optional<TimeRange> history;  // all that there is to browse
  std::size_t windows_read = 0;      // if not 0, stacks are estimated from so many of `windows`
  std::size_t windows = 0;
};

}  // namespace kheat
