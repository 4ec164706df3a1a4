#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/model/measure.h"
#include "daemon/model/window.h"
#include "daemon/perf_data/notices.h"
#include "daemon/perf_data/survey.h"

namespace kheat::perf {

// Which of a window's measures each event of a file becomes.
struct EventPlan {
  struct Use {
    bool is_cpu_time = false;
    std::optional<std::size_t> table;  // in `tables`
  };

  std::vector<Use> uses;  // by event
  std::vector<Measure> tables;
  // The rest is about CPU time.
  bool has_cpu_time = false;
  SamplingEvent event = SamplingEvent::cpu_clock;
  std::uint32_t frequency = 0;
  double units_per_nanosecond = 1;  // of a sample's period
  bool is_scoped = true;
};

// The first of cycles, cpu-clock and task-clock that has samples is CPU time. So are events that
// count the same elsewhere: on another kind of core, or in another mode. Those are tables as well.
EventPlan plan_events(const Header& header, const Survey& survey, Notices& notices);

}  // namespace kheat::perf
