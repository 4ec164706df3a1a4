#include "daemon/perf_data/open_files.h"

#include <fmt/format.h>

#include "common/recording_argument.h"
#include "daemon/base/allocator.h"
#include "daemon/base/log.h"
#include "daemon/perf_data/conversion.h"
#include "daemon/store/store.h"

namespace kheat {

std::unique_ptr<Archive> open_replayed_files(const std::vector<std::string>& paths, bool salvage) {
  user::BlockingHelper helper;
  const auto ask = [&](user::Request request) { return helper.ask(std::move(request)); };
  const auto warn = [](const std::string& message) { log::warning("{}", message); };
  std::vector<RecordingSource> sources;
  for (const std::string& argument : paths) {
    const auto [host, path] = parse_recording_argument(argument);
    UniqueFd file = perf::save_pipe(path);
    const std::string readable = file ? fmt::format("/proc/self/fd/{}", file.get()) : path;
    if (perf::is_perf_data(readable)) {
      file = perf::convert({readable, path, salvage, perf::Reader::here(), ask, warn});
      trim_heap();
    }
    sources.push_back({path, std::move(file), host});
  }
  if (const auto obstacle = helper.obstacle()) {
    log::warning("user code has no names: {}; fix: {}", obstacle->reason, obstacle->fix);
  }
  return open_recording_files(std::move(sources), salvage);
}

}  // namespace kheat
