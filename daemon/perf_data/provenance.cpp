#include "daemon/perf_data/provenance.h"

#include <algorithm>
#include <cstdlib>

namespace kheat::perf {
namespace {

// The clock that dates files lags by up to a tick.
constexpr Nanos kFileClockTick = 10 * kMillisecond;

// perf's clock is not disciplined as the others are, and perf takes a while to finish a file.
Nanos slack_after(Nanos uptime) { return kMinute + uptime / 1000; }

}  // namespace

Reader Reader::here() {
  const char* chosen = ::secure_getenv("PERF_BUILDID_DIR");
  const char* home = ::secure_getenv("HOME");
  const WallTime now = wall_now();
  return {.host = this_host(),
          .now = now,
          .uptime = read_clock(CLOCK_MONOTONIC),
          .booted = now - read_clock(CLOCK_BOOTTIME),
          .perf_cache =
              chosen != nullptr ? chosen : std::string(home != nullptr ? home : "") + "/.debug"};
}

Provenance::Provenance(const FileOrigin& file, const Reader& reader) : finished_(file.modified) {
  const Nanos last = file.last.time_since_epoch();
  // No time may come out before 1970.
  shown_ =
      std::max(file.wall_minus_clock.value_or(finished_.time_since_epoch() + kFileClockTick - last),
               kDay - file.first.time_since_epoch());
  latest_ = earliest_ = shown_;

  is_this_host_ = !file.host.name.empty() && file.host.name == reader.host.name &&
                  file.host.architecture == reader.host.architecture;
  const bool has_this_kernel = is_this_host_ && file.host.kernel == reader.host.kernel;
  if (file.wall_minus_clock) {
    may_be_this_boot_ = fits_this_boot_ = has_this_kernel && wall_time(file.first) >= reader.booted;
    return;
  }
  if (!file.counts_from_boot) {
    may_be_this_boot_ = has_this_kernel && finished_ >= reader.booted;
    earliest_ = reader.booted.time_since_epoch() - last;
    return;
  }
  const Nanos slack = slack_after(reader.uptime);
  const Nanos of_this_boot = reader.now.time_since_epoch() - reader.uptime;
  may_be_this_boot_ =
      has_this_kernel && last <= reader.uptime + slack && finished_ >= reader.booted;
  fits_this_boot_ = may_be_this_boot_ && std::chrono::abs(shown_ - of_this_boot) <= slack;
  earliest_ = std::min(shown_, of_this_boot);
  if (!is_this_host_) return;
  // A copy's date says nothing, but on this host the recording is of this boot or an earlier one.
  latest_ = std::min(
      latest_, may_be_this_boot_ ? of_this_boot + slack : reader.booted.time_since_epoch() - last);
}

}  // namespace kheat::perf
