#include "daemon/helper/files/index_job.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/error.h"
#include "daemon/helper/files/debug_files.h"
#include "daemon/helper/files/index_cache.h"
#include "daemon/helper/files/open_files.h"
#include "daemon/helper/parse/sandboxed.h"

namespace kheat::user {
namespace {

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
  DebugChoice choice =
      choose_debug_file(open_debug_files(given[1].get(), request.path, found.clues), found.clues);
  UniqueFd debug = std::move(choice.file);
  result.key.digest += 31 * choice.digest;
  if (const auto status = regular_file_status(debug.get())) {
    result.key.debug_owner = status->stx_uid;
  }
  result.warning = std::move(choice.refusal);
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
    IndexCache::Stored stored = cache.store(result.key, std::move(index));
    index = std::move(stored.index);
    result.cached = stored.is_copy;
    result.cache_error = stored.error;
    result.parsed = true;
  }
  descriptors.push_back(std::move(index));
  return result;
}

}  // namespace kheat::user
