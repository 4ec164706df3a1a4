#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kheat {

// Something that the daemon can do where the kernel and the configuration allow it.
struct FeatureState {
  std::string name;
  bool on = true;
  std::string reason;  // why it is off, and what that costs; or a note on how it works
  std::string fix;
};

// What `kheat status` shows. Each part of the daemon adds its own entries.
struct Health {
  std::vector<FeatureState> features;
  std::vector<std::string> problems;  // what needs an operator now, one sentence each
  // Totals since the start and current sizes, as "part.what": "kernel_symbols.kallsyms_reads".
  std::map<std::string, std::uint64_t> counters;
};

}  // namespace kheat
