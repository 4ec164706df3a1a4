#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/base/polled_file.h"
#include "daemon/model/window.h"

namespace kheat {

// Turns the kernel's running totals for the whole host into each window's facts: pressure,
// switches, forks, interrupts and the clocksource. Four small reads a window. One thread.
class HostCounters {
 public:
  // `root` is put before each path.
  explicit HostCounters(const std::string& root);

  // Call it as each window ends, with what /proc/stat holds then. A new clocksource is also an
  // event.
  void fill(std::string_view stat, Window& window);

 private:
  std::array<PolledFile, 3> pressure_;
  PolledFile clocksource_file_;
  std::string clocksource_;
  std::map<FactKind, std::uint64_t> totals_;
};

// The number after the first `key` in a file of the kernel's.
std::optional<std::uint64_t> number_after(std::string_view key, std::string_view text);

}  // namespace kheat
