#include "daemon/helper/parse/perf_map.h"

#include <unistd.h>

#include <string>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/line_fields.h"

namespace kheat::user {
namespace {

constexpr std::size_t kPerfMapPiece = 512U << 10U;
constexpr std::size_t kLongestJitName = 300;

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

PerfMapRead read_perf_map_piece(int file, std::uint64_t offset) {
  PerfMapRead read;
  std::string text(kPerfMapPiece, '\0');
  const ssize_t size = ::pread(file, text.data(), text.size(), static_cast<off_t>(offset));
  if (size < 0) throw Error("it cannot be read");
  read.more = static_cast<std::size_t>(size) == text.size();
  text.resize(static_cast<std::size_t>(size));
  const std::size_t whole = text.rfind('\n') + 1;
  if (whole == 0 && read.more) throw Error("it is not made of lines");
  read.entries = parse_perf_map(std::string_view(text).substr(0, whole));
  read.cursor.offset = offset + whole;
  return read;
}

}  // namespace kheat::user
