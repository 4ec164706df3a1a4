#include "daemon/symbols/user/child/inspect_job.h"

#include <fmt/core.h>
#include <sys/xattr.h>

#include <algorithm>

#include "common/error.h"
#include "daemon/symbols/user/child/open_files.h"
#include "daemon/symbols/user/child/process_files.h"
#include "daemon/symbols/user/child/sandbox.h"
#include "daemon/symbols/user/child/survey.h"
#include "daemon/symbols/user/elf/elf_file.h"
#include "daemon/symbols/user/inspection.h"
#include "daemon/symbols/user/mapped_bytes.h"

namespace kheat::user {
namespace {

constexpr std::size_t kMostProcessesTried = 16;

struct InspectedBuild {
  UniqueFd file;
  UniqueFd root;
  DebugClues clues;
};

// `access` is in the bits of "other". An access list can deny what the mode allows.
bool mode_allows(const std::string& path, const struct stat& status, const FileCaller& caller,
                 unsigned access) {
  if (status.st_uid == caller.uid) return (status.st_mode >> 6U & access) != 0;
  if (::lgetxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0) return false;
  const bool is_member =
      std::find(caller.groups.begin(), caller.groups.end(), status.st_gid) != caller.groups.end();
  return (status.st_mode >> (is_member ? 3U : 0U) & access) != 0;
}

// Whether the caller could open this very file at this path. In doubt, not.
bool caller_may_read(const FileCaller& caller, const std::string& path, int file) {
  if (caller.uid == 0) return true;
  struct stat status {};
  for (std::size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, std::max<std::size_t>(end, 1));
    if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
        !mode_allows(folder, status, caller, S_IXOTH)) {
      return false;
    }
  }
  struct stat opened {};
  return ::lstat(path.c_str(), &status) == 0 && ::fstat(file, &opened) == 0 &&
         status.st_dev == opened.st_dev && status.st_ino == opened.st_ino &&
         mode_allows(path, status, caller, S_IROTH);
}

// Pairs of O_PATH descriptors, as find_file() gives them: what the processes have mapped under that
// path, and then what is at the path now.
std::vector<Descriptors> builds_to_try(const SampledFile& sampled) {
  std::vector<Descriptors> builds;
  std::vector<std::uint32_t> pids = sampled.pids;
  pids.resize(std::min(pids.size(), kMostProcessesTried));
  for (const std::uint32_t pid : pids) {
    try {
      const MapsRead maps = read_maps({pid});
      const auto mapping =
          std::find_if(maps.mappings.begin(), maps.mappings.end(), [&](const auto& m) {
            return m.file.path == sampled.path || m.file.path == sampled.path + " (deleted)";
          });
      if (mapping == maps.mappings.end()) continue;
      Descriptors found;
      find_file({mapping->file, maps.task, 0, mapping->start, mapping->end}, found);
      builds.push_back(std::move(found));
    } catch (const Error&) {
      continue;  // it has exited
    }
  }
  Descriptors& here = builds.emplace_back();
  if (sampled.path == kVdsoPath) {
    find_file({.file = {.path = sampled.path}}, here);
  } else {
    here.push_back(path_in_root(root_of(0).get(), sampled.path));
    here.push_back(root_of(0));
  }
  return builds;
}

InspectedBuild find_sampled_build(const SampledFile& sampled) {
  const char* failure = "it is no longer there";
  for (Descriptors& candidate : builds_to_try(sampled)) {
    UniqueFd file = open_for_reading(candidate[0].get());
    const auto status = regular_file_status(file.get());
    if (!status) continue;
    if (sampled.path != kVdsoPath && !caller_may_read(sampled.caller, sampled.path, file.get())) {
      failure = "you may not read it";
      continue;
    }
    FileSurvey found = survey(file.get());
    const bool is_unchanged = stamp_of(*status).changed <= sampled.since;
    if (found.is_elf && found.clues.build_id == sampled.build_id &&
        (!sampled.build_id.empty() || is_unchanged)) {
      return {std::move(file), std::move(candidate[1]), std::move(found.clues)};
    }
    failure = "it has been replaced since it was sampled";
  }
  throw Error(failure);
}

}  // namespace

FileInspected inspect_file(const InspectFile& request) {
  const Inspection::Work work = Inspection::named(request.inspection);
  if (work == nullptr) throw Error("there is no such inspection");
  const InspectedBuild build = find_sampled_build(request.file);
  std::vector<DebugFile> candidates =
      open_debug_files(build.root.get(), request.file.path, build.clues);
  std::erase_if(candidates, [&](const DebugFile& candidate) {
    return !caller_may_read(request.file.caller, candidate.path, candidate.file.get());
  });
  const UniqueFd debug_file = choose_debug_file(std::move(candidates), build.clues).file;

  const auto inspect = [&](int to) {
    // libdw rewrites a section's header when it decompresses the section.
    const MappedBytes bytes(build.file.get(), MappedBytes::Access::private_copy);
    const ElfFile elf(bytes.bytes());
    if (!debug_file) return write_all(to, work(elf, nullptr, request.argument));
    const MappedBytes debug_bytes(debug_file.get(), MappedBytes::Access::private_copy);
    const ElfFile debug(debug_bytes.bytes());
    write_all(to, work(elf, &debug, request.argument));
  };
  constexpr std::size_t kLargestAnswer = kLargestMessage - 64;
  const UniqueFd answer =
      run_confined({build.file.get(), debug_file.get()}, inspect,
                   {.memory = std::uint64_t{2} << 30U, .output = kLargestAnswer});
  return {read_whole(answer.get(), kLargestAnswer)};
}

}  // namespace kheat::user
