#include "daemon/app/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "daemon/alerts/delivery.h"
#include "daemon/app/alert_config.h"
#include "daemon/app/setting.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

constexpr std::size_t kLargestConfig = 1U << 20U;
constexpr std::uint64_t kMegabyte = 1'000'000;

std::set<std::string> read_choices(const Setting& list, const std::vector<std::string>& choices) {
  std::set<std::string> chosen;
  for (const Setting* item : list.items()) chosen.insert(item->choice(choices));
  return chosen;
}

void read_sampling(const Setting& section, Config& config) {
  CollectorOptions& options = config.sampling;
  if (const Setting* it = section.find("frequency")) {
    options.frequency = static_cast<std::uint32_t>(it->count(1, kHighestFrequency, "hz"));
  }
  if (const Setting* it = section.find("table_rows")) {
    options.table_rows = static_cast<std::uint32_t>(it->count(0, 1U << 16U));
  }
  if (const Setting* it = section.find("disable")) {
    options.disable = read_choices(*it, kOptionalFeatures);
  }
}

void read_user_stacks(const Setting& section, Config& config) {
  UserStackOptions& options = config.sampling.user_stacks;
  if (const Setting* it = section.find("unwind_tables")) options.unwind_tables = it->flag();
  if (const Setting* it = section.find("table_size")) {
    options.table_bytes = it->bytes(kMegabyte, 1074 * kMegabyte);
  }
  if (const Setting* it = section.find("debuginfod_urls")) options.debuginfod_urls = it->texts();
}

void read_history(const Setting& section, Config& config) {
  StoreOptions& options = config.history;
  if (const Setting* it = section.find("state_dir")) options.state_dir = it->absolute_path();
  if (const Setting* it = section.find("keep")) options.keep = it->duration(kMinute, 3650 * kDay);
  if (const Setting* it = section.find("max_size")) {
    options.max_bytes = it->bytes(kMegabyte, 1'000'000 * kMegabyte);
  }
}

void read_trace(const Setting& section, Config& config) {
  if (const Setting* it = section.find("always")) {
    config.trace.always = read_choices(*it, {"latency", "irq", "kvm"});
  }
  if (const Setting* it = section.find("wait_threshold")) {
    config.trace.wait_threshold = it->duration(0, kMinute);
  }
}

void read_http(const Setting& section, Config& config) {
  HttpOptions& options = config.http;
  if (section.children.empty()) return;
  options.listen = section.need("listen", R"("127.0.0.1:9477")").parsed(parse_listen_address);
  if (const Setting* it = section.find("token_file")) {
    options.token = it->explaining([path = it->absolute_path()] { return read_token(path); });
  }
  if (const Setting* it = section.find("pprof")) options.pprof = it->flag();
}

void read_alert(const Setting& table, Config& config) {
  add_alert_rule(table, config.alerts.rules);
}

void read_sink(const Setting& table, Config& config) { add_sink(table, config.alerts.sinks); }

struct ConfigSection {
  std::string name;
  std::vector<std::string> keys;
  void (*read)(const Setting&, Config&);
  bool repeats = false;  // written [[name]]
};

std::vector<ConfigSection> config_sections() {
  return {
      {"sampling", {"frequency", "table_rows", "disable"}, read_sampling},
      {"user_stacks", {"unwind_tables", "table_size", "debuginfod_urls"}, read_user_stacks},
      {"history", {"state_dir", "keep", "max_size"}, read_history},
      {"trace", {"always", "wait_threshold"}, read_trace},
      {"http", {"listen", "token_file", "pprof"}, read_http},
      {"alert",
       {"name", "module", "exclude", "context", "cpu", "above", "floor", "for", "severity",
        "enabled"},
       read_alert,
       true},
      {"sink",
       {"type", "name", "command", "url", "token_file", "ca_file", "user", "timeout"},
       read_sink,
       true},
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
  config.sampling.frequency = flags.frequency.value_or(config.sampling.frequency);
  config.sampling.pid = flags.pid;
  config.history.state_dir = flags.state_dir.value_or(config.history.state_dir);
  if (!flags.replay.empty()) {
    config.history.state_dir.clear();
    config.http = {};
  }
  config.sampling.user_stacks.state_dir = config.history.state_dir;
  return config;
}

std::vector<std::string> keys_needing_restart(const Config& running, const Config& wanted) {
  std::vector<std::string> keys;
  const auto compare = [&keys](const char* key, const auto& before, const auto& after) {
    if (before != after) keys.emplace_back(key);
  };
  const CollectorOptions& was = running.sampling;
  const CollectorOptions& now = wanted.sampling;
  compare("sampling.table_rows", was.table_rows, now.table_rows);
  compare("sampling.disable", was.disable, now.disable);
  compare("user_stacks.unwind_tables", was.user_stacks.unwind_tables,
          now.user_stacks.unwind_tables);
  compare("user_stacks.table_size", was.user_stacks.table_bytes, now.user_stacks.table_bytes);
  compare("user_stacks.debuginfod_urls", was.user_stacks.debuginfod_urls,
          now.user_stacks.debuginfod_urls);
  compare("history.state_dir", running.history.state_dir, wanted.history.state_dir);
  return keys;
}

}  // namespace kheat
