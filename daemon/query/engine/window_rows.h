#pragma once

#include <memory>
#include <span>

#include "daemon/model/window.h"

namespace kheat {

// What one window holds of one measure.
struct WindowRows {
  WallTime start{};
  WallTime end{};
  Nanos covered{};             // how long the measure was on
  const Host* host = nullptr;  // null if history does not say
  std::shared_ptr<const Catalog> catalog;
  std::span<const Row> rows;

  // Only for CPU time.
  std::uint32_t frequency = 0;
  std::span<const CpuTally> cpus;
  const HostFacts* facts = nullptr;
  std::span<const MeasureTable> beside;  // the window's other measures

  // Null for CPU time.
  const MeasureTable* table = nullptr;
};

inline WindowRows cpu_time_in(const Window& window) {
  return {window.start, window.end,       window.covered, window.host.get(), window.catalog,
          window.rows,  window.frequency, window.cpus,    &window.facts,     window.tables};
}

}  // namespace kheat
