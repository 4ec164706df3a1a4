#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/time.h"
#include "daemon/kernel/sampling/cpu_choice.h"
#include "daemon/model/language.h"
#include "daemon/model/window.h"

namespace kheat {

// The [user_stacks] section of the configuration.
struct UserStackOptions {
  bool unwind_tables = true;                // false: frame pointers only
  std::uint64_t table_bytes = 128U << 20U;  // the cap on unwind tables in the kernel
  std::vector<std::string> debuginfod_urls;
  std::set<Language> runtimes_off;
  std::string state_dir;  // where tables are cached; empty: nowhere
};

inline constexpr std::uint32_t kHighestFrequency = 10'000;

// The [sampling] section of the configuration, and --pid.
struct CollectorOptions {
  std::uint32_t frequency = kUsualFrequency;
  bool auto_rate = false;  // `frequency` is then the full rate
  Nanos window = kSecond;
  std::optional<std::uint32_t> pid;  // record only this process and its descendants
  CpuChoice cpus;
  std::uint32_t table_rows = 0;  // per CPU and window; 0: as many as the frequency needs
  // Features to do without, as on a kernel that lacks them: see kOptionalFeatures.
  std::set<std::string> disable;
  UserStackOptions user_stacks;
};

inline const std::vector<std::string> kOptionalFeatures{"cycles", "module_tracepoints",
                                                        "preempt_count", "ring_fallback"};

}  // namespace kheat
