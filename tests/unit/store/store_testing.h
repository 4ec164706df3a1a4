#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "daemon/store/store.h"
#include "tests/unit/store/synthetic_host.h"

namespace kheat {

// 2026-12-25T00:00:00Z.
inline constexpr WallTime kMidnight = WallTime(1'798'156'800s);
inline constexpr TimeRange kAllTime{WallTime{}, WallTime(4 * kMidnight.time_since_epoch())};

// A folder that is removed, with what is in it, at the end of a test.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string file(const std::string& name) const { return path_ + "/" + name; }
  std::uint64_t bytes() const;

 private:
  std::string path_;
};

void write_whole_file(const std::string& path, std::string_view content);

// Everything in a window, as sorted lines without ids, so that windows can be compared.
std::vector<std::string> spelt_out(const Window& window);

// What folding and rolling up must keep: each module's self, charged and total by context, the
// tallies, the time covered, and each table's totals.
using Totals = std::map<std::string, std::uint64_t>;
void add_totals(const Window& window, Totals& totals);
Totals totals_of(const std::vector<WindowPtr>& windows);

std::vector<WindowPtr> scanned(const Archive& archive, TimeRange range = kAllTime,
                               const Needs& needs = {});

// Appends `count` windows, one every `step`, and returns them.
std::vector<WindowPtr> feed(Store& store, SyntheticHost& host, WallTime start, int count,
                            Nanos step = kSecond, Nanos length = kSecond);

std::vector<Event> gaps_in(const Archive& archive);
Health health_of(const Store& store);

}  // namespace kheat
