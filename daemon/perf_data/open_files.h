#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/model/archive.h"

namespace kheat {

// As open_recordings(), for paths that may also be perf.data files, or pipes with either in them.
// It names all of a perf.data file before it returns.
std::unique_ptr<Archive> open_replayed_files(const std::vector<std::string>& paths, bool salvage);

}  // namespace kheat
