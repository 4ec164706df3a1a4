#include "daemon/config/sampling_config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/text.h"
#include "daemon/kernel/cpus.h"

namespace kheat {
namespace {

std::vector<unsigned> read_cpus(const Setting& setting) {
  const std::string list = lower_case(trim(fmt::format("{}", fmt::join(setting.texts(), ","))));
  const std::vector<unsigned> cpus = setting.explaining([&] {
    return parse_cpu_list(list == "all" ? fmt::format("0-{}", possible_cpu_count("") - 1) : list);
  });
  if (cpus.empty()) {
    throw setting.error("it names no CPU", R"(write "all", or a list such as "0-3")");
  }
  return cpus;
}

void read_frequency(const Setting& setting, CollectorOptions& options) {
  options.auto_rate = lower_case(trim(setting.text())) == "auto";
  if (options.auto_rate) return;
  try {
    options.frequency = static_cast<std::uint32_t>(setting.count(1, kHighestFrequency, "hz"));
  } catch (const UsageError& error) {
    throw UsageError(
        error.what(), error.cause(),
        fmt::format(R"(write "auto", or a number of Hz from 1 to {})", kHighestFrequency));
  }
}

void read_sampling(const Setting& section, Config& config) {
  CollectorOptions& options = config.sampling;
  if (const Setting* it = section.find("frequency")) read_frequency(*it, options);
  if (const Setting* it = section.find("cpus")) options.cpus.listed = read_cpus(*it);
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
  for (const Language language : kScriptLanguages) {
    const Setting* it = section.find(name_of(language));
    if (it != nullptr && !it->flag()) options.runtimes_off.insert(language);
  }
}

}  // namespace

ConfigSection sampling_section() {
  return {"sampling", {"frequency", "cpus", "table_rows", "disable"}, read_sampling};
}

ConfigSection user_stacks_section() {
  ConfigSection section{
      "user_stacks", {"unwind_tables", "table_size", "debuginfod_urls"}, read_user_stacks};
  for (const Language language : kScriptLanguages) section.keys.emplace_back(name_of(language));
  return section;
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
  for (const Language language : kScriptLanguages) {
    compare(fmt::format("user_stacks.{}", name_of(language)).c_str(),
            was.user_stacks.runtimes_off.contains(language),
            now.user_stacks.runtimes_off.contains(language));
  }
  return keys;
}

}  // namespace kheat
