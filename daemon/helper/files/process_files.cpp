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
// Each takes a parser.
constexpr int kMostTextCopies = 8;
// File times come from a clock that lags by up to a tick.
constexpr Nanos kFileClockLag = 10 * kMillisecond;

std::optional<ListedMapping> parse_mapping(std::string_view line, bool only_code) {
  const auto start = take_hex(line, '-');
  const auto end = take_hex(line);
  const std::string_view permissions = take_field(line);
  if (!start || !end || permissions.size() != 4 || (only_code && permissions[2] != 'x')) {
    return std::nullopt;
  }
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

// Subvolumes share the device that /proc shows, and each numbers its inodes by itself.
std::uint64_t subvolume_of(std::uint32_t task, const ListedMapping& mapping) {
  if (mapping.file.device_major != 0 || mapping.file.inode == 0) return 0;
  const std::string link =
      fmt::format("/proc/{}/map_files/{:x}-{:x}", task, mapping.start, mapping.end);
  const auto status = regular_file_status(UniqueFd(::open(link.c_str(), O_PATH | O_CLOEXEC)).get());
  return status ? stamp_of(*status).device : 0;
}

// The start and the end of the program's text, or zeros.
std::pair<std::uint64_t, std::uint64_t> text_of_program(const std::string& folder) {
  constexpr std::size_t kStartAfterName = 23;
  const std::string stat = read_file(folder + "/stat").value_or("");
  const auto fields = split_words(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (fields.size() <= kStartAfterName + 1) return {};
  return {parse_integer<std::uint64_t>(fields[kStartAfterName]).value_or(0),
          parse_integer<std::uint64_t>(fields[kStartAfterName + 1]).value_or(0)};
}

// The program's file as the process's mappings give it. If all its text is gone, its data is left.
std::optional<ListedMapping> mapping_of_program(const std::string& folder) {
  const std::string path = link_target(folder + "/exe");
  std::optional<ListedMapping> found;
  for_each_line(folder + "/maps", [&](std::string_view line) {
    if (!found && !path.empty() && line.ends_with(path)) found = parse_mapping(line, false);
  });
  return found;
}

// A program gets huge pages for its text by copying that to anonymous memory. Such memory is listed
// as the part of the file that it equals.
void list_copied_text(std::uint32_t task, std::vector<ListedMapping>& mappings) {
  const std::string folder = fmt::format("/proc/{}", task);
  const auto [text_start, text_end] = text_of_program(folder);
  int copies_left = kMostTextCopies;
  for (ListedMapping& mapping : mappings) {
    const bool has_file =
        mapping.file.inode != 0 && !mapping.file.path.starts_with("/anon_hugepage");
    if (has_file || mapping.start >= text_end || mapping.end <= text_start) continue;
    const auto known = mapping_of_program(folder);
    const UniqueFd program =
        open_for_reading(UniqueFd(::open((folder + "/exe").c_str(), O_PATH | O_CLOEXEC)).get());
    const UniqueFd memory(::open((folder + "/mem").c_str(), O_RDONLY | O_CLOEXEC));
    if (!known || !program || !memory || copies_left-- == 0) return;
    try {
      const auto offset =
          locate_copy(program.get(), memory.get(), {text_start, mapping.start, mapping.end});
      if (!offset) continue;
      mapping.file_offset = *offset;
      mapping.file = known->file;
      mapping.file.generation = subvolume_of(task, *known);
    } catch (const Error&) {
      return;  // the rest of the listing holds without it
    }
  }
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
  list_copied_text(task, read.mappings);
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
  return parse_mapping(line, true);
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

  const WallTime changed = stamp_of(*status).modified;
  const bool has_same_size = status->stx_size == cursor.offset;
  if (is_same && has_same_size && changed == cursor.modified) return read;
  // A write that has left the size as it was is no addition.
  read.restarted =
      cursor.offset > 0 && (!is_same || (has_same_size && cursor.modified != WallTime{}));
  if (read.restarted) cursor.offset = 0;
  cursor.inode = status->stx_ino;
  const bool is_settled = modified < mono_now();
  const UniqueFd file = open_for_reading(path.get());
  PerfMapRead piece = parse_perf_map_piece(file.get(), cursor);
  // Nothing else is taken from the parser's cursor, so it cannot choose the next file to open.
  cursor.offset = piece.cursor.offset;
  cursor.digest = piece.cursor.digest;
  cursor.modified = is_settled && cursor.offset == status->stx_size ? changed : WallTime{};
  read.restarted = read.restarted || piece.restarted;
  read.more = piece.more;
  read.entries = std::move(piece.entries);
  const auto after = regular_file_status(path.get());
  read.written = std::min(mono_now(),
                          mono_time_of(stamp_of(after.value_or(*status)).modified) + kFileClockLag);
  return read;
}

}  // namespace kheat::user
