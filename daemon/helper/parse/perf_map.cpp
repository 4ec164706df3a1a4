#include "daemon/helper/parse/perf_map.h"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <string>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/line_fields.h"

namespace kheat::user {
namespace {

constexpr std::size_t kPerfMapPiece = 512U << 10U;
constexpr std::size_t kLongestJitName = 300;
// A JVM writes its whole map again, to the same file. An entry that comes or goes moves all that
// follow it, so the end of what was read shows a change further back too.
constexpr std::size_t kComparedBytes = 1U << 20U;

std::uint64_t digest_of_end(std::string_view bytes) {
  return std::hash<std::string_view>{}(
      bytes.substr(bytes.size() - std::min(bytes.size(), kComparedBytes)));
}

}  // namespace

std::vector<PerfMapEntry> parse_perf_map(std::string_view lines) {
  std::vector<PerfMapEntry> entries;
  for (std::string_view line : split(lines, '\n')) {
    const auto start = take_hex(line);
    const auto size = take_hex(line);
    const std::string_view name = trim(line).substr(0, kLongestJitName);
    if (!start || !size || *start + *size <= *start || name.empty()) continue;
    entries.push_back({*start, *size, std::string(name)});
  }
  return entries;
}

PerfMapRead read_perf_map_piece(int file, const PerfMapCursor& cursor) {
  const std::size_t known = std::min<std::uint64_t>(cursor.offset, kComparedBytes);
  std::string text(known + kPerfMapPiece, '\0');
  const ssize_t size =
      ::pread(file, text.data(), text.size(), static_cast<off_t>(cursor.offset - known));
  if (size < 0) throw Error("it cannot be read");
  PerfMapRead read{.more = static_cast<std::size_t>(size) == text.size()};
  const std::string_view bytes(text.data(), static_cast<std::size_t>(size));
  if (known > 0 &&
      (bytes.size() < known || digest_of_end(bytes.substr(0, known)) != cursor.digest)) {
    return {.restarted = true, .more = true};
  }
  const std::size_t whole = bytes.substr(known).rfind('\n') + 1;
  if (whole == 0 && read.more) throw Error("it is not made of lines");
  read.entries = parse_perf_map(bytes.substr(known, whole));
  read.cursor.offset = cursor.offset + whole;
  read.cursor.digest = digest_of_end(bytes.substr(0, known + whole));
  return read;
}

}  // namespace kheat::user
