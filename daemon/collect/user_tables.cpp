#include "daemon/collect/user_tables.h"

#include <sys/utsname.h>

#include <algorithm>

namespace kheat::user {
namespace {

constexpr std::size_t kMostAwaitedFiles = 256;
constexpr unsigned kMostMisses = 3;
constexpr std::size_t kMostPendingChanges = 256;
// By then the events that came before a request have been applied.
constexpr Nanos kEventDelay = 200 * kMillisecond;
// The walker asks again for as long as the file is sampled.
constexpr Nanos kRequestLifetime = 2 * kSecond;
// A table that was sampled since then is not evicted, so a full cache does not thrash.
constexpr Nanos kTableInUse = 3 * kSecond;
constexpr Nanos kTableIdleTime = 10 * kMinute;

user_walk_settings walk_settings_for(const UserStackOptions& options) {
  utsname system{};
  ::uname(&system);
  user_walk_mode mode = options.unwind_tables ? USER_WALK_TABLES : USER_WALK_FRAME_POINTERS;
  if (may_deadlock_reading_user_memory(system.release, system.version)) mode = USER_WALK_BY_KERNEL;
  return {.mode = mode, .daemon_started = static_cast<std::uint64_t>(mono_now())};
}

}  // namespace

MonoTime WalkerTables::Table::last_used() const {
  const auto held = index.lock();
  return std::max(loaded, held ? held->last_used : 0);
}

WalkerTables::WalkerTables(const UserStackOptions& options, const BpfMaps& maps,
                           Processes& processes)
    : settings_(walk_settings_for(options)),
      most_bytes_(options.table_bytes),
      maps_(maps, settings_),
      processes_(processes) {
  for (std::uint32_t slot = USER_TABLE_SLOTS; slot > 0; --slot) free_slots_.push_back(slot - 1);
}

void WalkerTables::work(MonoTime now) {
  for (const user_request& request : maps_.take_requests()) {
    const auto time = static_cast<MonoTime>(request.time);
    const auto is_alike = [&](const Awaited& other) {
      return other.request.file_key == request.file_key &&
             (other.file || other.request.pid == request.pid);
    };
    if (request.file_key == 0) {
      const auto process =
          processes_.find(request.pid, static_cast<MonoTime>(request.started), time, time);
      if (process) processes_.want(process, request.address, time, now);
    } else if (awaited_.size() < kMostAwaitedFiles && !bindings_.contains(request.file_key) &&
               std::none_of(awaited_.begin(), awaited_.end(), is_alike)) {
      awaited_.push_back({request});
    }
  }
  std::vector<Awaited> unsettled;
  for (Awaited& awaited : awaited_) {
    if (!settle(awaited, now)) unsettled.push_back(std::move(awaited));
  }
  awaited_ = std::move(unsettled);
}

// The walker's key means nothing outside the kernel, so the file is the one that the daemon knows
// to have been at the request's address.
bool WalkerTables::find_file(Awaited& awaited, MonoTime now) {
  const user_request& request = awaited.request;
  const auto time = static_cast<MonoTime>(request.time);
  const auto process =
      processes_.find(request.pid, static_cast<MonoTime>(request.started), time, time);
  if (!process) return false;
  const CodeMapping* mapping = process->space->at(request.address, time);
  if (mapping == nullptr) {
    processes_.want(process, request.address, time, now);
    return false;
  }
  // An overlay can give the two sides different inode numbers.
  const bool is_settled = now - time > kEventDelay;
  if (!mapping->file) {
    if (is_settled) bind(request.file_key, USER_TABLE_NONE, now);  // shared anonymous memory
    return false;
  }
  if (mapping->bias != request.bias || (mapping->file->id.inode != request.inode && !is_settled)) {
    return false;
  }
  awaited.file = mapping->file;
  awaited.mapped = mapping->since;
  awaited.file->doubt = true;
  awaited.file->found = 0;
  processes_.want(process, request.address, time, now);
  return true;
}

// False while the request is worth keeping.
bool WalkerTables::settle(Awaited& awaited, MonoTime now) {
  const user_request& request = awaited.request;
  const Nanos age = now - static_cast<MonoTime>(request.time);
  if (bindings_.contains(request.file_key)) return true;
  if (!awaited.file && !find_file(awaited, now)) return age > kRequestLifetime;
  if (awaited.file->finding) return false;
  // Another file has been moved to that address.
  if (awaited.file->has_true_inode && awaited.file->id.inode != request.inode) return true;
  const FileContent* content = awaited.file->seen_at(awaited.mapped);
  // A file that cannot be found would be asked for ten times a second.
  if (content == nullptr && awaited.file->misses >= kMostMisses) {
    bind(request.file_key, USER_TABLE_MISSING, now);
  }
  if (content == nullptr || content->state == FileContent::State::absent) return true;
  if (content->state == FileContent::State::indexing) return false;
  if (maps_.backlog() > kMostPendingChanges) return true;

  std::uint32_t slot = USER_TABLE_MISSING;
  if (content->state == FileContent::State::not_elf || settings_.mode != USER_WALK_TABLES) {
    slot = USER_TABLE_NONE;
  } else if (content->loaded && (request.size == 0 || request.size == content->stamp.size)) {
    slot = slot_for(content->loaded, now);
    slowest_load_ = std::max(slowest_load_, age);
  }
  bind(request.file_key, slot, now);
  return true;
}

std::uint32_t WalkerTables::slot_for(const std::shared_ptr<LoadedIndex>& loaded, MonoTime now) {
  if (const auto known = tables_.find(loaded->key); known != tables_.end()) {
    known->second.index = loaded;
    return known->second.slot;
  }
  const std::string_view cells = loaded->index.unwind_table();
  if (cells.empty()) return USER_TABLE_MISSING;
  const std::uint64_t bytes = UnwindMaps::bytes_for(cells.size());
  if (!make_room(bytes, now) || !maps_.load(free_slots_.back(), cells)) {
    ++refused_;
    return USER_TABLE_MISSING;
  }
  loaded->file.release();
  const std::uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  tables_[loaded->key] = {slot, bytes, loaded->index.unwind_rows(), loaded, now};
  bytes_ += bytes;
  return slot;
}

bool WalkerTables::make_room(std::uint64_t bytes, MonoTime now) {
  if (bytes > most_bytes_) return false;
  while (free_slots_.empty() || bytes_ + bytes > most_bytes_) {
    const auto oldest = std::min_element(
        tables_.begin(), tables_.end(),
        [](const auto& a, const auto& b) { return a.second.last_used() < b.second.last_used(); });
    if (now - oldest->second.last_used() < kTableInUse) return false;
    unload(oldest);
    ++evicted_;
  }
  return true;
}

// The files are unbound first, and unloading waits for walks in progress, so none can take the
// slot's next table for its own.
WalkerTables::Tables::iterator WalkerTables::unload(Tables::iterator table) {
  const std::uint32_t slot = table->second.slot;
  std::erase_if(bindings_, [&](const auto& binding) {
    if (binding.second.slot == slot) maps_.unbind(binding.first);
    return binding.second.slot == slot;
  });
  maps_.unload(slot);
  free_slots_.push_back(slot);
  bytes_ -= table->second.bytes;
  return tables_.erase(table);
}

void WalkerTables::bind(std::uint64_t file_key, std::uint32_t slot, MonoTime now) {
  if (bindings_.size() == USER_TABLE_FILES) {
    // If it is still in use, the walker asks for it again.
    const auto oldest = std::min_element(
        bindings_.begin(), bindings_.end(),
        [](const auto& a, const auto& b) { return a.second.made < b.second.made; });
    maps_.unbind(oldest->first);
    bindings_.erase(oldest);
  }
  maps_.bind(file_key, slot);
  bindings_[file_key] = {slot, now};
}

void WalkerTables::trim(MonoTime now) {
  if (now - swept_ < kTableInUse) return;
  swept_ = now;
  for (auto table = tables_.begin(); table != tables_.end();) {
    const bool is_idle = now - table->second.last_used() > kTableIdleTime;
    table = is_idle ? unload(table) : std::next(table);
  }
  std::erase_if(bindings_, [&](const auto& binding) {
    const bool lapsed =
        binding.second.slot == USER_TABLE_MISSING && now - binding.second.made > kTableInUse;
    if (lapsed) maps_.unbind(binding.first);
    return lapsed;
  });
}

void WalkerTables::report(Health& health) const {
  std::uint64_t rows = 0;
  for (const auto& table : tables_) rows += table.second.rows;
  health.counters["user_stacks.tables"] = tables_.size();
  health.counters["user_stacks.table_bytes"] = bytes_;
  health.counters["user_stacks.table_rows"] = rows;
  health.counters["user_stacks.tables_evicted"] = evicted_;
  health.counters["user_stacks.tables_refused"] = refused_ + maps_.failures();
  health.counters["user_stacks.slowest_table_ms"] = slowest_load_ / kMillisecond;

  Feature tables{.name = "unwind_tables", .on = settings_.mode == USER_WALK_TABLES};
  if (settings_.mode == USER_WALK_FRAME_POINTERS) {
    tables.reason = "turned off, so user stacks follow frame pointers only";
    tables.fix = "set unwind_tables = true in [user_stacks]";
  } else if (settings_.mode == USER_WALK_BY_KERNEL) {
    tables.reason =
        "reading user memory from an interrupt can deadlock this kernel, so user stacks follow "
        "frame pointers only";
    tables.fix = "run Linux 6.1.36 or a later 6.1, or 6.3.10 or later";
  }
  health.features.push_back(std::move(tables));
}

}  // namespace kheat::user
