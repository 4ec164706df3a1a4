#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/time.h"
#include "daemon/base/host.h"
#include "daemon/perf_data/format/events.h"

namespace kheat::perf {

// All that a file says about itself. An ordinary file has it in sections around the records. One
// that was written to a pipe has it in records of perf's own.
struct Header {
  using BuildIds = std::map<std::string, std::set<std::string>, std::less<>>;  // by path

  EventTable events;
  Host host;
  std::string perf_version;
  std::string cpu_model;
  std::vector<std::string> command;
  std::optional<Nanos> wall_minus_clock;  // only with perf record --clockid
  // perf read these from each path as it finished, so they need not be those of the files that ran.
  BuildIds user_builds;
  BuildIds kernel_builds;
  std::optional<bool> watches_all_tasks;
  std::set<std::uint32_t> cpus;  // those that events were opened on, if the file lists them
  bool is_of_counts = false;     // perf stat record wrote it
  bool has_hardware_trace = false;
  bool has_data_files = false;  // most records are in files beside this one

  // Both pass over what they do not know, and throw Malformed.
  void take_feature(std::uint64_t feature, std::string_view bytes);
  void take(const Record& record);
  // The section of an old file, or the body of its record.
  void take_event_types(std::string_view bytes);
};

// Whether a version such as "6.1.0-9-amd64" is this one or later. False if it is no version.
bool is_at_least(std::string_view version, unsigned major, unsigned minor);

}  // namespace kheat::perf
