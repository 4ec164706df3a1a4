#include "daemon/symbols/user/child/index_job.h"

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "common/error.h"
#include "daemon/symbols/user/child/debug_files.h"
#include "daemon/symbols/user/child/index_cache.h"
#include "daemon/symbols/user/child/open_files.h"
#include "daemon/symbols/user/child/sandbox.h"
#include "daemon/symbols/user/elf/indexer.h"
#include "daemon/symbols/user/mapped_bytes.h"
#include "daemon/symbols/user/wire.h"

namespace kheat::user {
namespace {

// What a quick look at a file shows.
struct FileSurvey {
  bool is_elf = false;
  bool has_symtab = false;
  std::uint64_t digest = 0;
  DebugClues clues;
  std::string mismatch;  // for a debug file
};

FileSurvey survey_bytes(std::string_view bytes, const DebugClues* wanted) {
  if (wanted != nullptr) {
    std::string mismatch = debug_file_mismatch(bytes, *wanted);
    if (!mismatch.empty()) return {.mismatch = std::move(mismatch)};
  }
  if (!ElfFile::is_elf(bytes)) return {};
  const ElfFile elf(bytes);
  const DebugLink link = elf.debug_link().value_or(DebugLink{});
  return {.is_elf = true,
          .has_symtab = elf.section_of_type(SHT_SYMTAB) != nullptr,
          .digest = digest_of(elf),
          .clues = {elf.build_id(), link.name, link.checksum}};
}

// With clues, the file is meant to be the debug file that they describe.
FileSurvey survey(int file, const DebugClues* wanted = nullptr) {
  const UniqueFd output = run_confined({file}, [&](int to) {
    write_all(to, to_wire(survey_bytes(MappedBytes(file).bytes(), wanted)));
  });
  auto result = from_wire<FileSurvey>(read_whole(output.get(), 8192));
  if (!result) throw Error("its reader's answer makes no sense");
  return std::move(*result);
}

// The first candidate that belongs to the file. It becomes part of the key.
UniqueFd choose_debug_file(std::vector<DebugFile> candidates, const DebugClues& clues,
                           FileIndexed& result) {
  for (DebugFile& candidate : candidates) {
    FileSurvey found;
    try {
      found = survey(candidate.file.get(), &clues);
    } catch (const Error& error) {
      found.mismatch = error.what();
    }
    if (!found.mismatch.empty()) {
      result.warning = fmt::format("debug file {} is not used: {}", candidate.path, found.mismatch);
    } else if (found.has_symtab) {
      result.key.digest = result.key.digest * 31 + found.digest;
      return std::move(candidate.file);
    }
  }
  return {};
}

UniqueFd build_index(int file, int debug_file) {
  return run_confined({file, debug_file}, [&](int to) {
    const MappedBytes bytes(file);
    const ElfFile elf(bytes.bytes());
    if (debug_file < 0) return write_index(to, index_elf(elf, nullptr));
    const MappedBytes debug_bytes(debug_file);
    const ElfFile debug(debug_bytes.bytes());
    write_index(to, index_elf(elf, &debug));
  });
}

// The owner of a file that is still as it was when it was found.
std::uint32_t owner_if_unchanged(int file, const IndexFile& request) {
  const auto status = regular_file_status(file);
  if (status &&
      (request.path == kVdsoPath || (status->stx_size == request.stamp.size &&
                                     stamp_of(*status).modified == request.stamp.modified))) {
    return status->stx_uid;
  }
  throw Error("it changed while it was being read");
}

}  // namespace

FileIndexed index_file(const IndexFile& request, Descriptors& descriptors) {
  const Descriptors given = std::exchange(descriptors, {});
  if (given.size() != 2) throw Error("the daemon is out of descriptors");
  const UniqueFd file = open_for_reading(given[0].get());
  if (!file) throw Error(errno_text(errno));
  const FileSurvey found = survey(file.get());
  if (!found.is_elf) return {};
  FileIndexed result{.is_elf = true,
                     .key = {owner_if_unchanged(file.get(), request), found.digest}};

  const IndexCache cache(request.cache_dir);
  UniqueFd debug = choose_debug_file(open_debug_files(given[1].get(), request.path, found.clues),
                                     found.clues, result);
  result.stripped = !debug && !found.has_symtab && !found.clues.build_id.empty();
  // A fetched debug file is not kept, so its index is filed under a key that is known without it.
  const bool fetches = result.stripped && !request.debuginfod_urls.empty();
  if (fetches) result.key.digest = ~result.key.digest;
  if (std::find(request.held.begin(), request.held.end(), result.key) != request.held.end()) {
    return result;
  }
  UniqueFd index = cache.find(result.key);
  if (!index) {
    if (fetches) {
      debug = fetch_debug_file(request.debuginfod_urls, found.clues.build_id);
      const std::string mismatch = survey(debug.get(), &found.clues).mismatch;
      if (!mismatch.empty()) throw Error("debuginfod's debug file is not used: " + mismatch);
    }
    index = build_index(file.get(), debug.get());
    owner_if_unchanged(file.get(), request);
    index = cache.store(result.key, std::move(index));
    result.parsed = true;
  }
  descriptors.push_back(std::move(index));
  return result;
}

}  // namespace kheat::user
