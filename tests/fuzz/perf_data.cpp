// Feeds libFuzzer's inputs to the whole conversion of a perf.data file. What converts must be a
// recording that reads back. Every user file gets one index, whose table is the input's end, so
// that the walker of stack copies meets rules as well.
#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "daemon/base/mapped_bytes.h"
#include "daemon/helper/protocol/file_index.h"
#include "daemon/perf_data/conversion.h"
#include "daemon/store/store.h"
#include "tests/fuzz/entry.h"

namespace kheat {
namespace {

user::BlockingHelper::Answer answer_from(std::string_view input, const user::Request& request) {
  constexpr std::size_t kTableBytes = 256;
  if (!std::holds_alternative<user::IndexBuild>(request)) return {user::Failed{"none"}};
  user::BlockingHelper::Answer answer{user::FileIndexed{.is_elf = true}};
  answer.descriptors.push_back(memory_file());
  const std::size_t size = std::min(input.size() / 8 * 8, kTableBytes);
  user::write_index(answer.descriptors[0].get(),
                    {.segments = {{0, 1U << 20U, 0}},
                     .functions = {{0x1000, 0x10000, 0}},
                     .unwind_table = std::string(input.substr(input.size() - size))});
  return answer;
}

void convert_any(std::string_view input) {
  const UniqueFd file = memory_file();
  write_all(file.get(), input);
  std::vector<RecordingSource> converted(1);
  try {
    converted[0].file = perf::convert(
        {.path = fmt::format("/proc/self/fd/{}", file.get()),
         .salvage = true,
         .reader = {.root = "/nonexistent"},
         .ask = [&](const user::Request& request) { return answer_from(input, request); }});
  } catch (const Error&) {
    return;
  }
  try {
    const auto archive = open_recording_files(std::move(converted), false);
    const std::optional<TimeRange> extent = archive->extent();
    if (!extent) std::abort();
    archive->scan(*extent, {}, [](const WindowPtr& /*window*/) { return true; });
    archive->events(*extent);
  } catch (const Error&) {
    std::abort();
  }
}

}  // namespace

std::map<std::string_view, fuzz::Entry> fuzz::entries() { return {{"perf_data", convert_any}}; }

}  // namespace kheat
