#include "daemon/helper/files/process_files.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/base/line_fields.h"
#include "daemon/helper/files/open_files.h"
#include "daemon/helper/parse/sandboxed.h"
#include "daemon/process/channel.h"

namespace kheat::user {
namespace {

// A listing is one message, and this leaves room for its head.
constexpr std::size_t kMostListingBytes = kLargestMessage - 4096;
// By default the kernel allows a process 65,530 of any kind.
constexpr std::size_t kMostListedMappings = 65536;
// File times come from a clock that lags by up to a tick.
constexpr Nanos kFileClockLag = 10 * kMillisecond;

// Subvolumes share the device that /proc shows, and each numbers its inodes by itself.
std::uint64_t subvolume_of(std::uint32_t task, const ListedMapping& mapping) {
  if (mapping.file.device_major != 0 || mapping.file.inode == 0) return 0;
  const std::string link =
      fmt::format("/proc/{}/map_files/{:x}-{:x}", task, mapping.start, mapping.end);
  const auto status = regular_file_status(UniqueFd(::open(link.c_str(), O_PATH | O_CLOEXEC)).get());
  return status ? stamp_of(*status).device : 0;
}

MapsRead list_task(std::uint32_t task) {
  MapsRead read{.task = task};
  for_each_line(fmt::format("/proc/{}/maps", task), [&](std::string_view line) {
    if (auto mapping = parse_maps_line(line)) read.mappings.push_back(std::move(*mapping));
  });
  read.is_partial = keep_largest_mappings(read.mappings, kMostListedMappings, kMostListingBytes);
  for (ListedMapping& mapping : read.mappings) {
    mapping.file.generation = subvolume_of(task, mapping);
  }
  return read;
}

void identify_process(std::uint32_t pid, PerfMapCursor& cursor) {
  for_each_line(fmt::format("/proc/{}/status", pid), [&](std::string_view line) {
    const bool is_pids = line.starts_with("NSpid:");
    if (!is_pids && !line.starts_with("Uid:") && !line.starts_with("Pid:")) return;
    const auto last = parse_integer<std::uint32_t>(split_words(line).back());
    (line.starts_with("Uid:") ? cursor.uid : cursor.inner_pid) = last.value_or(0);
  });
}

}  // namespace

std::optional<ListedMapping> parse_maps_line(std::string_view line) {
  const auto start = take_hex(line, '-');
  const auto end = take_hex(line);
  const std::string_view permissions = take_field(line);
  if (!start || !end || permissions.size() != 4 || permissions[2] != 'x') return std::nullopt;
  const auto offset = take_hex(line);
  const auto major = take_hex(line, ':');
  const auto minor = take_hex(line);
  const auto inode = parse_integer<std::uint64_t>(take_field(line));
  if (!offset || !major || !minor || !inode || *end <= *start) return std::nullopt;
  return ListedMapping{*start,
                       *end,
                       *offset,
                       {static_cast<std::uint32_t>(*major), static_cast<std::uint32_t>(*minor),
                        *inode, 0, std::string(line)}};
}

bool keep_largest_mappings(std::vector<ListedMapping>& mappings, std::size_t most,
                           std::size_t most_bytes) {
  std::ranges::stable_sort(mappings, std::greater{}, [](const ListedMapping& mapping) {
    return std::pair(mapping.file.inode != 0 || mapping.file.path == kVdsoPath,
                     mapping.end - mapping.start);
  });
  std::size_t kept = 0;
  for (std::size_t bytes = 0; kept < std::min(most, mappings.size()); ++kept) {
    bytes += sizeof(ListedMapping) + mappings[kept].file.path.size();
    if (bytes > most_bytes) break;
  }
  const bool leaves_out = kept < mappings.size();
  mappings.resize(kept);
  std::ranges::sort(mappings, {}, &ListedMapping::start);
  return leaves_out;
}

MapsRead read_maps(const ReadMaps& request) {
  MapsRead read = list_task(request.pid);
  if (read.mappings.empty()) {
    // A leader that has exited shows nothing, though its threads go on.
    for (const std::string& task : list_directory(fmt::format("/proc/{}/task", request.pid))) {
      read = list_task(parse_integer<std::uint32_t>(task).value_or(0));
      if (!read.mappings.empty()) break;
    }
  }
  if (read.mappings.empty()) throw Error("it has exited, or may not be read");
  read.time = mono_now();
  return read;
}

PerfMapRead read_perf_map(const ReadPerfMap& request) {
  PerfMapRead read{.cursor = request.cursor};
  PerfMapCursor& cursor = read.cursor;
  identify_process(request.pid, cursor);
  if (cursor.inner_pid == 0) throw Error("it has exited");
  UniqueFd root = root_of(request.pid);
  // Once the process is gone, the daemon's own /tmp may still have the file.
  const bool is_gone = !root;
  if (is_gone) root = root_of(0);
  const UniqueFd path =
      path_in_root(root.get(), fmt::format("/tmp/perf-{}.map", cursor.inner_pid), false);
  const auto status = regular_file_status(path.get());
  if (!status || (status->stx_uid != cursor.uid && status->stx_uid != 0)) return read;
  const bool is_same = status->stx_ino == cursor.inode;
  if (is_gone && !is_same && cursor.inner_pid != request.pid) return read;
  const MonoTime modified = mono_time_of(stamp_of(*status).modified) + kFileClockLag;
  if (modified < request.started) return read;

  read.restarted = cursor.offset > 0 && (!is_same || status->stx_size < cursor.offset);
  if (read.restarted) cursor.offset = 0;
  cursor.inode = status->stx_ino;
  if (status->stx_size == cursor.offset) return read;
  const UniqueFd file = open_for_reading(path.get());
  PerfMapRead piece = parse_perf_map_piece(file.get(), cursor.offset);
  // Only the offset is taken from the parser's cursor, so it cannot choose the next file to open.
  cursor.offset = piece.cursor.offset;
  read.more = piece.more;
  read.entries = std::move(piece.entries);
  const auto after = regular_file_status(path.get());
  read.written = std::min(mono_now(),
                          mono_time_of(stamp_of(after.value_or(*status)).modified) + kFileClockLag);
  return read;
}

}  // namespace kheat::user
