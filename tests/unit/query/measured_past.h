#pragma once

#include <string>
#include <vector>

#include "tests/unit/query/past.h"

namespace kheat {

struct Occurred {
  std::string stack;  // as Past takes it
  std::uint64_t count = 0;
  std::int64_t total = 0;
  std::uint32_t flags = 0;
};

inline constexpr std::int64_t kTenth = (100 * kMillisecond).count();

// A second in which `busy` ran, and these occurred.
inline Window& add_measured(Past& past, const Measure& measure,
                            const std::vector<Occurred>& occurred) {
  std::vector<Samples> stacks;
  for (const Occurred& each : occurred) stacks.push_back({each.stack});
  stacks.push_back({"busy"});
  Window& window = past.add(stacks);
  MeasureTable& table = window.tables.emplace_back(MeasureTable{measure, kSecond});
  for (const Occurred& each : occurred) {
    const Row row = window.rows.front();
    window.rows.erase(window.rows.begin());
    table.rows.push_back({{.stack = row.stack,
                           .thread = row.thread,
                           .charged = row.charged,
                           .flags = each.flags,
                           .work = row.work},
                          {each.count, each.total}});
  }
  return window;
}

}  // namespace kheat
