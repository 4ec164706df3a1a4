#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/query/engine/query_input.h"
#include "daemon/query/findings/episodes.h"
#include "daemon/query/findings/parts.h"
#include "daemon/query/findings/trouble_meter.h"

namespace kheat {

// All that the scans learn about one trouble's worst episode.
struct TroubleRecord {
  Trouble trouble;
  Episode episode;

  // Within the episode.
  Nanos covered{};
  Parts involved;
  StackParts stacks{trouble.rule->signs};
  Parts all;  // every row that the filter selects
  HostFacts facts;

  // Before it.
  WallTime began = episode.range.from;
  Nanos usual_covered{};  // 0: it may have begun sooner than `began`
  std::int64_t usual_time = 0;
  std::optional<WallTime> history_from;           // the start of the oldest window that was read
  std::map<std::string, WallTime> first_sampled;  // of the processes that cause it
};

// Fills in what happened within the episodes, in one scan.
void study_episodes(const QueryInput& input, const v1::Filter& filter,
                    std::vector<TroubleRecord>& records);

// After that: looks back for when each trouble began, and for what was usual before. It reads
// further only while some trouble lacks either, and a day at most.
void study_past(const QueryInput& input, const v1::Filter& filter,
                std::vector<TroubleRecord>& records);

}  // namespace kheat
