#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/store/history/block_cache.h"
#include "daemon/store/history/database.h"

// Reading history, from memory and the database together. Any thread. A block that turns out to be
// damaged is reported to the block cache and left out, so none of these fails.
namespace kheat {

void scan_history(BlockCache& cache, const Database& database, TimeRange range, const Needs& needs,
                  const Archive::Visit& visit);

std::vector<Event> read_history_events(BlockCache& cache, const Database& database,
                                       TimeRange range);

std::optional<std::string> read_history_blob(BlockCache& cache, const Database& database,
                                             BlobId id);

// All the windows of one block in the database. Throws sqlite::Failure if the disk fails.
std::vector<Window> read_history_block(BlockCache& cache, const Database& database,
                                       const IndexEntry& entry);

}  // namespace kheat
