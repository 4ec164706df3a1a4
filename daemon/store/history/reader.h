#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/store/history/database.h"
#include "daemon/store/history/ledger.h"

// Reading history, from memory and the database together. Any thread. A block that turns out to be
// damaged is reported to the ledger and left out, so none of these fails.
namespace kheat {

void scan_history(Ledger& ledger, const Database& database, TimeRange range, const Needs& needs,
                  const Archive::Visit& visit);

std::vector<Event> read_history_events(Ledger& ledger, const Database& database, TimeRange range);

std::optional<std::string> read_history_blob(Ledger& ledger, const Database& database, BlobId id);

// All the windows of one block in the database. Throws sqlite::Failure if the disk fails.
std::vector<Window> read_history_block(Ledger& ledger, const Database& database,
                                       const IndexEntry& entry);

}  // namespace kheat
