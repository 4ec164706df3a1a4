#include "daemon/query/engine/origin.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <vector>

#include "common/text.h"
#include "common/version.h"
#include "daemon/model/time_ranges.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

std::map<std::string, std::string> origin_here() {
  const Host here = this_host();
  return {{"host", here.name},
          {"kernel", here.kernel},
          {"machine", here.architecture},
          {"version", version()}};
}

}  // namespace

std::map<std::string, std::string> origin_of(const Archive& archive) {
  std::map<std::string, std::string> recorded = archive.origin();
  if (recorded.empty()) return origin_here();
  // These only tell recordings apart, and have no place in a report.
  for (const char* key : {"machine_id", "boot_id", "booted"}) recorded.erase(key);
  return recorded;
}

void name_recordings(const QueryInput& input, v1::Coverage& coverage) {
  std::uint32_t count = 0;
  std::vector<std::string> kernels;
  for (std::size_t number = 0; const Archive* file = input.archive.recording(number); ++number) {
    if (!overlap(file->extent().value_or(TimeRange{}), input.range)) continue;
    ++count;
    std::map<std::string, std::string> origin = file->origin();
    coverage.set_host(valid_utf8(origin["host"]));
    const std::string kernel = valid_utf8(origin["kernel"]);
    if (!kernel.empty() && std::ranges::find(kernels, kernel) == kernels.end()) {
      kernels.push_back(kernel);
    }
  }
  if (count > 1) coverage.set_recordings(count);
  if (!kernels.empty()) coverage.set_kernel_release(fmt::format("{}", fmt::join(kernels, ", ")));
  if (input.host.empty()) return;
  coverage.set_host(input.host);
  v1::Coverage alone = coverage;
  *coverage.add_hosts() = std::move(alone);
}

void name_this_machine(v1::Coverage& coverage, const std::vector<std::string>& kernels) {
  std::map<std::string, std::string> here = origin_here();
  coverage.set_host(here["host"]);
  if (std::ranges::count(kernels, "") == 0) {
    coverage.set_kernel_release(fmt::format("{}", fmt::join(kernels, ", ")));
    return;
  }
  WallTime first_data = wall_from_ns(coverage.from_unix_ns());
  if (!coverage.gaps().empty() && wall_from_ns(coverage.gaps(0).from_unix_ns()) == first_data) {
    first_data = wall_from_ns(coverage.gaps(0).to_unix_ns());
  }
  struct sysinfo machine {};
  ::sysinfo(&machine);
  // A rolled-up window starts on a round time, which may be before its first sample.
  const WallTime first_end = first_data + scaled(kSecond, coverage.resolution_seconds());
  if (first_end >= wall_now() - machine.uptime * kSecond) {
    coverage.set_kernel_release(here["kernel"]);
  }
}

}  // namespace kheat
