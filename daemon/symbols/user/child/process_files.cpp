#include "daemon/symbols/user/child/process_files.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/process/channel.h"
#include "daemon/process/sandbox/sandbox.h"
#include "daemon/symbols/user/child/open_files.h"

namespace kheat::user {
namespace {

// A listing is one message, and this leaves room for its head.
constexpr std::size_t kMostListingBytes = kLargestMessage - 4096;
// By default the kernel allows a process 65,530 of any kind.
constexpr std::size_t kMostListedMappings = 65536;
constexpr std::size_t kPerfMapPiece = 512U << 10U;
constexpr std::size_t kLongestJitName = 300;
// File times come from a clock that lags by up to a tick.
constexpr Nanos kFileClockLag = 10 * kMillisecond;

// Takes text up to the separator, and the spaces after it.
std::string_view take_field(std::string_view& line, char separator = ' ') {
  const std::string_view field = line.substr(0, line.find(separator));
  line.remove_prefix(std::min(line.size(), field.size() + 1));
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ')));
  return field;
}

std::optional<std::uint64_t> take_hex(std::string_view& line, char separator = ' ') {
  std::string_view field = take_field(line, separator);
  if (field.starts_with("0x")) field.remove_prefix(2);
  return parse_integer<std::uint64_t>(field, 16);
}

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

// Runs in the sandbox. A line that is still being written waits for the next read.
PerfMapRead read_piece(int file, PerfMapRead read) {
  std::string text(kPerfMapPiece, '\0');
  const ssize_t size =
      ::pread(file, text.data(), text.size(), static_cast<off_t>(read.cursor.offset));
  if (size < 0) throw Error("it cannot be read");
  read.more = static_cast<std::size_t>(size) == text.size();
  text.resize(static_cast<std::size_t>(size));
  const std::size_t whole = text.rfind('\n') + 1;
  if (whole == 0 && read.more) throw Error("it is not made of lines");
  read.entries = parse_perf_map(std::string_view(text).substr(0, whole));
  read.cursor.offset += whole;
  return read;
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
  const UniqueFd output =
      run_in_sandbox({file.get()},
                     [&](int to) {
                       write_all(to, encode(Numbered<Reply>{0, read_piece(file.get(), read)}));
                     },
                     {.time = kSecond});
  auto reply = decode_reply(read_whole(output.get(), kLargestMessage));
  auto* piece = reply ? std::get_if<PerfMapRead>(&reply->body) : nullptr;
  if (piece == nullptr) throw Error("its reader's answer makes no sense");
  // The parser has no say in which file is opened next.
  cursor.offset = piece->cursor.offset;
  read.more = piece->more;
  read.entries = std::move(piece->entries);
  const auto after = regular_file_status(path.get());
  read.written = std::min(mono_now(),
                          mono_time_of(stamp_of(after.value_or(*status)).modified) + kFileClockLag);
  return read;
}

}  // namespace kheat::user
