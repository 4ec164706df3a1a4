#pragma once

#include <optional>
#include <string>

#include "common/time.h"
#include "daemon/base/host.h"

namespace kheat::perf {

// The machine that reads a file.
struct Reader {
  Host host;
  WallTime now{};
  Nanos uptime{};  // without the time that it was suspended, as on perf's clock
  WallTime booted{};
  std::string root;        // is put before /proc and /sys
  std::string perf_cache;  // perf's build-id cache

  static Reader here();
};

// What a file says of where and when it was made.
struct FileOrigin {
  Host host;
  MonoTime first{};  // of its records
  MonoTime last{};
  WallTime modified{};
  std::optional<Nanos> wall_minus_clock;
  bool counts_from_boot = true;  // as perf's own clock does; a file may have another, or none
};

// How a recording relates to the machine that reads it.
//
// perf's clock counts from boot, and a file has no boot id and seldom a date. What it has is its
// time of modification, which is a little after its last record, or much later if it is a copy.
class Provenance {
 public:
  Provenance(const FileOrigin& file, const Reader& reader);

  // The time to show. A copy's are as late as the copying.
  WallTime wall_time(MonoTime time) const { return WallTime(time.time_since_epoch() + shown_); }
  // Bounds on the true time. The earliest is meaningful only for this boot.
  WallTime at_latest(MonoTime time) const { return WallTime(time.time_since_epoch() + latest_); }
  WallTime at_earliest(MonoTime time) const {
    return WallTime(time.time_since_epoch() + earliest_);
  }
  // perf had finished the file by then.
  WallTime finished() const { return finished_; }

  bool is_this_host() const { return is_this_host_; }
  // The name, the release and the uptime allow it.
  bool may_be_this_boot() const { return may_be_this_boot_; }
  // And the file's date is where its clock would be in this boot.
  bool fits_this_boot() const { return fits_this_boot_; }

 private:
  Nanos shown_{}, latest_{}, earliest_{};  // the wall clock less the recording's
  WallTime finished_{};
  bool is_this_host_ = false;
  bool may_be_this_boot_ = false;
  bool fits_this_boot_ = false;
};

}  // namespace kheat::perf
