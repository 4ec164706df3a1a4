#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/alerts/options.h"
#include "daemon/collect/options.h"
#include "daemon/push/options.h"
#include "daemon/server/http_options.h"
#include "daemon/store/store.h"

namespace kheat {

// kheatd's command line. What it sets wins over the configuration file.
struct Flags {
  std::string config;  // empty: no file is read
  std::string socket;
  std::optional<std::string> state_dir;
  std::optional<std::uint32_t> frequency;
  bool auto_rate = false;  // with `frequency` as its full rate
  std::optional<std::uint32_t> pid;
  std::vector<std::string> replay;
  bool salvage = false;
};

// The [trace] section of the configuration.
struct TraceOptions {
  // On even while nobody asks. Alert rules add theirs.
  std::set<std::string> always;  // of trace_names()
  std::set<std::string> events;  // by their usual names
  std::optional<Nanos> wait_threshold;

  bool operator==(const TraceOptions&) const = default;
};

// Everything that docs/configuration.md describes, with its defaults.
struct Config {
  CollectorOptions sampling;
  StoreOptions history;
  TraceOptions trace;
  HttpOptions http;
  AlertOptions alerts;
  std::vector<PushOptions> pushes;
  std::optional<std::uint64_t> query_memory;  // bytes, for all queries together
};

// Parses the text, and reads the token file that [http] names. Throws UsageError, naming the file,
// the line and the key.
Config parse_config(std::string_view text, const std::string& file);

// Reads the file that the flags name, if any, and then applies the flags. Throws UsageError.
Config load_config(const Flags& flags);

// The keys that differ and that a reload cannot apply.
std::vector<std::string> keys_needing_restart(const Config& running, const Config& wanted);

}  // namespace kheat
