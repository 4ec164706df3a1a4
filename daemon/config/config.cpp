#include "daemon/config/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "common/text.h"
#include "common/units.h"
#include "daemon/base/files.h"
#include "daemon/config/alert_config.h"
#include "daemon/config/config_section.h"
#include "daemon/config/event_config.h"
#include "daemon/config/push_config.h"
#include "daemon/config/sampling_config.h"
#include "daemon/model/measure.h"
#include "daemon/post/endpoint.h"

namespace kheat {
namespace {

constexpr std::size_t kLargestConfig = 1U << 20U;

// Misreading this value would delete history, so it is parsed more strictly than other durations.
Nanos read_keep(const Setting& keep) {
  keep.parsed(refuse_unclear_mark);
  const std::string_view text = trim(keep.text());
  const bool bare = text.find_first_not_of("0123456789.") == std::string_view::npos;
  if (bare && keep.parsed(parse_duration) < kHour) {
    throw keep.error(fmt::format("it is ambiguous: {} could be seconds or days", text),
                     fmt::format(R"(add the unit, as in "{} days")", text));
  }
  return keep.duration(kMinute, 3650 * kDay);
}

void read_history(const Setting& section, Config& config) {
  StoreOptions& options = config.history;
  if (const Setting* it = section.find("state_dir")) options.state_dir = it->absolute_path();
  if (const Setting* it = section.find("keep")) options.keep = read_keep(*it);
  if (const Setting* it = section.find("max_size")) {
    options.max_bytes = it->bytes(kMegabyte, 1'000'000 * kMegabyte);
  }
}

void read_trace(const Setting& section, Config& config) {
  if (const Setting* it = section.find("always")) {
    config.trace.always.merge(it->choices(trace_names()));
  }
  if (const Setting* it = section.find("events")) {
    for (const Setting* item : it->items()) keep_event_on(*item, item->parsed(event_named), config);
  }
  if (const Setting* it = section.find("wait_threshold")) {
    config.trace.wait_threshold = it->duration(0ns, kMinute);
  }
}

void read_http(const Setting& section, Config& config) {
  HttpOptions& options = config.http;
  if (section.children.empty()) return;
  options.listen = section.need("listen", R"("127.0.0.1:9477")").parsed(parse_listen_address);
  if (const Setting* it = section.find("token_file")) {
    options.token = it->explaining([path = it->secrets_path()] { return read_token(path); });
  }
  if (const Setting* it = section.find("pprof")) options.pprof = it->flag();
}

void read_queries(const Setting& section, Config& config) {
  if (const Setting* it = section.find("memory")) {
    config.query_memory = it->bytes(32 * kMegabyte, 1'000'000 * kMegabyte);
  }
}

std::vector<ConfigSection> config_sections() {
  return {
      sampling_section(),
      user_stacks_section(),
      {"history", {"state_dir", "keep", "max_size"}, read_history},
      {"trace", {"always", "events", "wait_threshold"}, read_trace},
      {"http", {"listen", "token_file", "pprof"}, read_http},
      {"queries", {"memory"}, read_queries},
      alert_section(),
      sink_section(),
      push_section(),
  };
}

// Uncommenting a key and not the heading above it is the commonest slip.
void refuse_misplaced_keys(const Setting& table, const std::vector<std::string>& own_keys,
                           const std::vector<ConfigSection>& sections) {
  for (const Setting& child : table.children) {
    if (std::count(own_keys.begin(), own_keys.end(), child.key) != 0) continue;
    for (const ConfigSection& home : sections) {
      if (std::count(home.keys.begin(), home.keys.end(), child.key) == 0) continue;
      const std::string heading = home.repeats ? "[[" + home.name + "]]" : "[" + home.name + "]";
      throw child.error("it is not in its section", "put it below a line that says " + heading);
    }
  }
}

}  // namespace

Config parse_config(std::string_view text, const std::string& file) {
  const Setting whole = parse_settings(text, file);
  const std::vector<ConfigSection> sections = config_sections();
  std::vector<std::string> names;
  names.reserve(sections.size());
  for (const ConfigSection& section : sections) names.push_back(section.name);
  refuse_misplaced_keys(whole, names, sections);
  whole.expect_keys(names);

  Config config;
  if (whole.find("alert") != nullptr) config.alerts.rules.clear();
  for (const ConfigSection& section : sections) {
    const Setting* written = whole.find(section.name);
    if (written == nullptr) continue;
    for (const Setting* table : section.repeats ? written->items() : std::vector{written}) {
      if (table->shape == Setting::Shape::table) {
        refuse_misplaced_keys(*table, section.keys, sections);
      }
      table->expect_keys(section.keys);
      section.read(*table, config);
    }
  }
  config.sampling.cpus.named = cpus_sampled_for(config.alerts.rules);
  return config;
}

Config load_config(const Flags& flags) {
  std::optional<std::string> text = "";
  if (!flags.config.empty()) text = read_file(flags.config, kLargestConfig);
  if (!text) {
    const int code = errno;
    throw UsageError(fmt::format("cannot read {}", flags.config),
                     code == EFBIG ? "it is larger than 1 MiB" : errno_text(code),
                     "check the path that follows --config");
  }
  Config config = parse_config(*text, flags.config);
  if (flags.frequency) {
    config.sampling.frequency = *flags.frequency;
    config.sampling.auto_rate = flags.auto_rate;
  }
  config.sampling.pid = flags.pid;
  config.history.state_dir = flags.state_dir.value_or(config.history.state_dir);
  if (!flags.replay.empty()) {
    config.history.state_dir.clear();
    config.http = {};
    config.pushes.clear();
  }
  config.sampling.user_stacks.state_dir = config.history.state_dir;
  return config;
}

std::vector<std::string> keys_needing_restart(const Config& running, const Config& wanted) {
  std::vector<std::string> keys = sampling_keys_needing_restart(running.sampling, wanted.sampling);
  if (running.history.state_dir != wanted.history.state_dir) keys.emplace_back("history.state_dir");
  return keys;
}

}  // namespace kheat
