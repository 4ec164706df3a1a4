#include "daemon/query/engine/query_input.h"

#include <fmt/format.h>

#include "common/error.h"

namespace kheat {

void require_dimension(const QueryInput& input, Dimension dimension, std::string_view option) {
  const Resolution resolution = input.archive.resolution(input.range);
  const auto refuse_unless = [&](bool kept, std::string_view what) {
    if (kept) return;
    throw Error(fmt::format("cannot use {} on this range", option),
                fmt::format("history that old is rolled up into windows of {}, without the {}",
                            format_duration(resolution.window), what),
                fmt::format("ask about a more recent range, or do without {}", option));
  };
  if (dimension == Dimension::thread) refuse_unless(resolution.threads, "thread");
  if (dimension == Dimension::cpu) refuse_unless(resolution.cpus, "cpu");
  if (dimension == Dimension::pid) refuse_unless(resolution.pids, "pid");
}

QueryInput narrowed(const QueryInput& input, TimeRange range) {
  return {input.archive, range, input.loaded_images, input.cancelled, input.host, input.owned};
}

}  // namespace kheat
