#include "daemon/helper/files/recorded_builds.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/helper/files/debug_files.h"
#include "daemon/helper/files/debug_search.h"
#include "daemon/helper/files/open_files.h"
#include "daemon/helper/parse/sandboxed.h"
#include "daemon/model/catalog.h"

namespace kheat::user {
namespace {

// The times of a recording are found from that of its file, which perf goes on writing for a while.
constexpr Nanos kRecordedTimeSlack = kMinute;

UniqueFd open_regular(const std::string& path) {
  if (!path.starts_with('/')) return {};
  return open_for_reading(UniqueFd(::open(path.c_str(), O_PATH | O_CLOEXEC)).get());
}

UniqueFd own_vdso() {
  Descriptors copy;
  find_file({.file = {.path = std::string(kVdsoPath)}}, copy);
  return std::move(copy.front());
}

// perf's cache has a folder for each build. Before perf 4.8 it had the file itself there.
std::string cache_entry(const std::string& cache, const std::string& build_id) {
  const std::string by_id = build_id_path(build_id);
  return by_id.empty() ? "" : cache + by_id.substr(0, by_id.rfind('.'));
}

// When the content can last have changed. perf's cache links to files, which changes their ctime.
WallTime last_change(const struct statx& status) {
  const FileStamp stamp = stamp_of(status);
  if (status.stx_nlink == 1 || (status.stx_mask & STATX_BTIME) == 0) return stamp.changed;
  return std::max(stamp.modified, time_of(status.stx_btime));
}

bool has_recorded_inode(int file, const struct statx& status, const FileId& recorded) {
  if (recorded.inode == 0 || !is_mapped_file(file, status, recorded)) return false;
  long generation = 0;
  return recorded.generation == 0 || ::ioctl(file, FS_IOC_GETVERSION, &generation) != 0 ||
         static_cast<std::uint32_t>(generation) == static_cast<std::uint32_t>(recorded.generation);
}

// Empty if the file at the recorded path is the very one that was mapped, and is unchanged.
std::string why_not_mapped_file(int file, const IndexBuild& request) {
  if (!request.is_of_this_host) return "it was recorded on another machine or boot";
  if (request.file.path == kVdsoPath) return {};
  const auto status = regular_file_status(file);
  if (!status) return "it is gone, or you may not read it";
  if (request.file.inode == 0) return "the recording does not have its inode";
  if (!has_recorded_inode(file, *status, request.file)) return "another file is at its path now";
  return last_change(*status) > request.mapped_by ? "it has changed since it ran" : "";
}

// Whether the path got other content after the mapping, and before perf took a build-id from it.
bool was_replaced_while_recording(int file, const IndexBuild& request) {
  const auto status = regular_file_status(file);
  if (!request.is_late_id || !request.is_of_this_host || !status || request.file.inode == 0 ||
      request.file.path == kVdsoPath) {
    return false;
  }
  const WallTime changed = last_change(*status);
  if (changed >= request.recorded_until) return false;
  if (has_recorded_inode(file, *status, request.file)) return changed > request.mapped;
  return status->stx_dev_major == request.file.device_major &&
         status->stx_dev_minor == request.file.device_minor &&
         changed > request.recorded_from - kRecordedTimeSlack;
}

bool holds_build(int file, const std::string& build_id) {
  try {
    if (file < 0) return false;
    const FileSurvey found = survey(file);
    return found.has_code && is_recorded_build(found.clues.build_id, build_id);
  } catch (const Error&) {
    return false;
  }
}

code::ListingJob search_for(ImageKind kind, std::string name, std::string build_id) {
  return {.kind = static_cast<std::uint8_t>(kind),
          .image = std::move(name),
          .build_id = std::move(build_id)};
}

code::ListingJob search_for(const IndexBuild& request, std::string build_id) {
  const std::string& path = request.file.path;
  return search_for(ImageKind::user, path.substr(path.rfind('/') + 1), std::move(build_id));
}

UniqueFd find_build(const IndexBuild& request) {
  UniqueFd file = request.file.path == kVdsoPath ? own_vdso() : open_regular(request.file.path);
  const std::string doubt = why_not_mapped_file(file.get(), request);
  if (request.build_id.empty()) {
    if (!doubt.empty()) throw Error(doubt);
    return file;
  }
  if (was_replaced_while_recording(file.get(), request)) {
    throw Error("it was replaced during the recording, and perf noted the later build");
  }
  const bool is_at_path = holds_build(file.get(), request.build_id);
  if (is_at_path && doubt.empty()) return file;
  const char* absence =
      file ? "another build is at its path" : "it is gone, or you may not read it";
  UniqueFd at_path = std::exchange(file, {});
  const auto take = [&](const std::string& path) {
    file = open_regular(path);
    return holds_build(file.get(), request.build_id);
  };
  // Builds that differ only in their names have one build-id, so the copy from then comes first.
  const std::string entry = cache_entry(request.perf_cache, request.build_id);
  if (take(entry + "/elf") || take(entry + "/vdso") || take(entry)) return file;
  if (is_at_path) return at_path;
  bool found = false;
  code::search_debug_files(search_for(request, request.build_id),
                           [&](const std::string& path) { return found = take(path); });
  if (!found) throw Error(absence);
  return file;
}

UniqueFd find_symbols_of_build(const IndexBuild& request, const FileSurvey& own) {
  UniqueFd debug =
      choose_debug_file(open_debug_files(root_of(0).get(), request.file.path, own.clues), own.clues)
          .file;
  if (debug || own.has_symtab || own.clues.build_id.empty()) return debug;
  const auto take = [&](const std::string& path) {
    std::vector<DebugFile> candidate;
    if (UniqueFd file = open_regular(path)) candidate.push_back({path, std::move(file)});
    debug = choose_debug_file(std::move(candidate), own.clues).file;
    return static_cast<bool>(debug);
  };
  // The cache has the file as it was, which may have been stripped since.
  const std::string entry = cache_entry(request.perf_cache, own.clues.build_id);
  if (!take(entry + "/debug") && !take(entry + "/elf")) {
    code::search_debug_files(search_for(request, own.clues.build_id), take);
  }
  return debug;
}

// Nothing if there is no such process.
std::optional<WallTime> start_of_process(std::uint32_t pid) {
  constexpr std::size_t kStartField = 19;  // counted from the one after the name
  const std::string line = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const auto fields = split_words(std::string_view(line).substr(line.rfind(')') + 1));
  const auto ticks =
      fields.size() > kStartField ? parse_integer<std::int64_t>(fields[kStartField]) : std::nullopt;
  if (!ticks) return std::nullopt;
  return wall_now() - read_clock(CLOCK_BOOTTIME) + *ticks * (kSecond / ::sysconf(_SC_CLK_TCK));
}

}  // namespace

FileIndexed index_build(const IndexBuild& request, Descriptors& descriptors) {
  const UniqueFd file = find_build(request);
  const FileSurvey found = survey(file.get());
  if (!found.is_elf) return {};
  descriptors.push_back(build_index(file.get(), find_symbols_of_build(request, found).get()));
  return {.is_elf = true, .parsed = true};
}

KernelBuildRead read_kernel_build(const ReadKernelBuild& request, Descriptors& descriptors) {
  std::string problem = "no file of this build was found";
  const auto take = [&](const std::string& path) {
    try {
      UniqueFd file = open_regular(path);
      if (!file) return false;
      // perf's cache keeps a module packed as it was, under another name.
      std::string head(4, '\0');
      if (::pread(file.get(), head.data(), head.size(), 0) > 0 && head != "\177ELF") {
        file = code::unpack_module(file.get());
      }
      if (!is_recorded_build(read_build_id(file.get()), request.build_id)) {
        throw Error("it is another build");
      }
      descriptors.push_back(list_kernel_file(file.get()));
    } catch (const Error& error) {
      problem = fmt::format("{} is not used, as {}", path, error.what());
    }
    return !descriptors.empty();
  };
  const std::string entry = cache_entry(request.perf_cache, request.build_id);
  if (!take(request.path) && !take(entry + "/elf") && !take(entry + "/debug")) {
    const ImageKind kind = request.module.empty() ? ImageKind::vmlinux : ImageKind::module;
    code::ListingJob job = search_for(kind, request.module, request.build_id);
    job.kernel_release = request.kernel_release;
    code::search_debug_files(job, take);
  }
  if (descriptors.empty()) throw Error(problem);
  return {};
}

PerfMapRead read_left_perf_map(const ReadLeftPerfMap& request) {
  const UniqueFd path =
      path_in_root(root_of(0).get(), fmt::format("/tmp/perf-{}.map", request.pid), false);
  const auto status = regular_file_status(path.get());
  if (!status) return {};
  const WallTime modified = stamp_of(*status).modified;
  const auto running_since = start_of_process(request.pid);
  const bool still_runs = running_since && *running_since <= request.recorded_until;
  const bool is_of_earlier_process =
      modified < (still_runs ? *running_since - kSecond : request.started - kRecordedTimeSlack);
  const bool is_of_later_process =
      !still_runs && modified > request.recorded_until + kRecordedTimeSlack;
  // Anyone can write in /tmp. Root, which reads for others, takes a map from any one user.
  const bool is_foreign =
      ::geteuid() != 0 && status->stx_uid != ::geteuid() && status->stx_uid != 0;
  const UniqueFd file = open_for_reading(path.get());
  if (!file || is_of_earlier_process || is_of_later_process || is_foreign) return {};
  return parse_perf_map_piece(file.get(), request.cursor);
}

}  // namespace kheat::user
