#include "daemon/config/sampling_config.h"

namespace kheat {
namespace {

void read_sampling(const Setting& section, Config& config) {
  CollectorOptions& options = config.sampling;
  if (const Setting* it = section.find("frequency")) {
    options.frequency = static_cast<std::uint32_t>(it->count(1, kHighestFrequency, "hz"));
  }
  if (const Setting* it = section.find("table_rows")) {
    options.table_rows = static_cast<std::uint32_t>(it->count(0, 1U << 16U));
  }
  if (const Setting* it = section.find("disable")) {
    options.disable = it->choices(kOptionalFeatures);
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

}  // namespace

ConfigSection sampling_section() {
  return {"sampling", {"frequency", "table_rows", "disable"}, read_sampling};
}

ConfigSection user_stacks_section() {
  return {"user_stacks", {"unwind_tables", "table_size", "debuginfod_urls"}, read_user_stacks};
}

std::vector<std::string> sampling_keys_needing_restart(const CollectorOptions& was,
                                                       const CollectorOptions& now) {
  std::vector<std::string> keys;
  const auto compare = [&keys](const char* key, const auto& before, const auto& after) {
    if (before != after) keys.emplace_back(key);
  };
  compare("sampling.table_rows", was.table_rows, now.table_rows);
  compare("sampling.disable", was.disable, now.disable);
  compare("user_stacks.unwind_tables", was.user_stacks.unwind_tables,
          now.user_stacks.unwind_tables);
  compare("user_stacks.table_size", was.user_stacks.table_bytes, now.user_stacks.table_bytes);
  compare("user_stacks.debuginfod_urls", was.user_stacks.debuginfod_urls,
          now.user_stacks.debuginfod_urls);
  return keys;
}

}  // namespace kheat
