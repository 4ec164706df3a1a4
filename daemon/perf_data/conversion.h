#pragma once

#include <functional>
#include <string>

#include "common/unique_fd.h"
#include "daemon/perf_data/naming/sources.h"

namespace kheat::perf {

struct ConversionJob {
  std::string path;
  std::string shown_path;  // for messages
  bool salvage = false;
  Reader reader;
  AskHelper ask;
  // Hears of samples that are left out.
  std::function<void(const std::string&)> warn = [](const std::string& /*message*/) {};
};

// Makes a recording of a perf.data file, and returns it as a file in memory. It reads the file
// twice, and holds only the records that are out of order and one block of windows. Throws Error.
UniqueFd convert(const ConversionJob& job);

}  // namespace kheat::perf
