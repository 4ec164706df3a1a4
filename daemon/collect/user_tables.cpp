#include "daemon/collect/user_tables.h"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "bpf/unwind/table_format.h"
#include "common/error.h"
#include "daemon/base/byte_reader.h"
#include "daemon/kernel/sampling/code_address_mask.h"

namespace kheat::user {
namespace {

constexpr std::size_t kMostAwaitedFiles = 256;
constexpr unsigned kMostMisses = 3;
constexpr std::size_t kMostPendingChanges = 256;
constexpr std::size_t kMostIdleChanges = 64;
// After this long, the side-band events from before a request have been applied.
constexpr Nanos kEventDelay = 200 * kMillisecond;
// The walker asks again for as long as the file is sampled.
constexpr Nanos kRequestLifetime = 2 * kSecond;
// A table that was used this recently is not evicted, so a full cache does not thrash.
constexpr Nanos kTableInUse = 3 * kSecond;
constexpr Nanos kTableIdleTime = 10 * kMinute;
// Nothing tells when a file is deleted. So with this many more bindings than tables, the old ones
// are dropped, and the walker asks again for those that it still meets.
constexpr std::size_t kSpareBindings = 512;
constexpr std::size_t kMostShortages = std::size_t{2} * USER_TABLE_SLOTS;

user_walk_settings walk_settings_for(const UserStackOptions& options) {
  utsname system{};
  ::uname(&system);
  user_walk_mode mode = options.unwind_tables ? USER_WALK_TABLES : USER_WALK_FRAME_POINTERS;
  if (may_deadlock_reading_user_memory(system.release, system.version,
                                       running_kernel_has_backported_deadlock)) {
    mode = USER_WALK_BY_KERNEL;
  }
  return {.mode = mode,
          .page_bits = static_cast<__u32>(std::countr_zero(static_cast<unsigned>(::getpagesize()))),
          .daemon_started = static_cast<std::uint64_t>(ns_of(mono_now())),
          .code_address_mask = code_address_mask()};
}

// Whether the walker asks about memory that has replaced the program's text.
bool is_for_copied_text(const user_request& request) {
  return ((request.address - request.bias) & UNWIND_FROM_TEXT) != 0;
}

// Whether the walker, which counts from the start of such text, finds the rows of this mapping.
bool fits_copied_text(const user_request& request, std::uint64_t bias, const LoadedIndex& loaded) {
  const auto header = ByteReader(loaded.index.unwind_table()).read<unwind_header>();
  const std::uint64_t start = std::uint64_t{header.first_bucket} << UNWIND_BUCKET_BITS;
  return request.bias + UNWIND_FROM_TEXT - bias == start - start % UNWIND_TEXT_ALIGNMENT;
}

}  // namespace

WalkerTables::WalkerTables(const UserStackOptions& options, const BpfMaps& maps,
                           Processes& processes, const Indexes& indexes, RuntimeSearch& search)
    : settings_(walk_settings_for(options)),
      most_bytes_(options.table_bytes),
      maps_(maps, settings_),
      processes_(processes),
      indexes_(indexes),
      search_(search) {}

void WalkerTables::work(MonoTime now) {
  for (const user_request& request : maps_.take_requests()) {
    const auto time = mono_from_ns(request.time);
    const auto is_alike = [&](const Awaited& other) {
      return other.request.file_key == request.file_key &&
             (other.file || other.request.pid == request.pid);
    };
    if (request.file_key == 0) {
      const auto process = processes_.find(request.pid, mono_from_ns(request.started), time, time);
      if (!process) continue;
      processes_.want(process, request.address, time, now);
      search_.follow({request.pid, request.exec_id, mono_from_ns(request.started)}, process,
                     request.address, time);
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

// The walker's file key means nothing outside the kernel. So the file is found by the request's
// address, in the mappings that the daemon knows for that time.
bool WalkerTables::find_file(Awaited& awaited, MonoTime now) {
  const user_request& request = awaited.request;
  const auto time = mono_from_ns(request.time);
  const auto process = processes_.find(request.pid, mono_from_ns(request.started), time, time);
  if (!process) return false;
  const CodeMapping* mapping = process->space->at(request.address, time);
  if (mapping == nullptr) {
    processes_.want(process, request.address, time, now);
    return false;
  }
  // On overlayfs the walker and the side band can see different inode numbers. So a mismatch is
  // accepted once all earlier events have been applied.
  const bool is_settled = now - time > kEventDelay;
  if (!mapping->file) {
    // Shared anonymous memory. Only a listing tells whether it is a copy of the text instead.
    if (is_settled && (!is_for_copied_text(request) || process->space->listed())) {
      bind(request.file_key, USER_TABLE_NONE, now);
    }
    return false;
  }
  const bool has_other_bias = mapping->bias != request.bias && !is_for_copied_text(request);
  if (has_other_bias || (mapping->file->id.inode != request.inode && !is_settled)) {
    return false;
  }
  awaited.file = mapping->file;
  awaited.mapped = mapping->since;
  awaited.bias = mapping->bias;
  awaited.file->doubt = true;
  awaited.file->found = {};
  processes_.want(process, request.address, time, now);
  return true;
}

// Answers the request if it can. True if the request is done with, and false if it should be tried
// again.
bool WalkerTables::settle(Awaited& awaited, MonoTime now) {
  const user_request& request = awaited.request;
  const Nanos age = now - mono_from_ns(request.time);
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

  const bool misfits = is_for_copied_text(request) && content->loaded &&
                       !fits_copied_text(request, awaited.bias, *content->loaded);
  if (content->state == FileContent::State::not_elf || misfits ||
      settings_.mode != USER_WALK_TABLES) {
    bind(request.file_key, USER_TABLE_NONE, now);
  } else if (content->loaded && (request.size == 0 || request.size == content->stamp.size)) {
    bind_to_table(request.file_key, *content->loaded, now);
    slowest_load_ = std::max(slowest_load_, age);
  } else {
    bind(request.file_key, USER_TABLE_MISSING, now);
  }
  return true;
}

void WalkerTables::bind_to_table(std::uint64_t file_key, const LoadedIndex& loaded, MonoTime now) {
  const std::uint32_t flags = loaded.index.has_runtime() ? USER_TABLE_HAS_RUNTIME : 0;
  if (const auto known = tables_.find(loaded.key); known != tables_.end()) {
    return bind(file_key, known->second.slot, now, flags);
  }
  const std::string_view cells = loaded.index.unwind_table();
  if (cells.empty()) return bind(file_key, USER_TABLE_MISSING, now);
  const std::uint64_t bytes = UnwindMaps::bytes_for(cells.size());
  if (!make_room(bytes, now)) {
    ++refused_;
    note_shortage(loaded.key, now);
    return bind(file_key, USER_TABLE_MISSING, now);
  }
  if (free_slots_.empty()) free_slots_.push_back(static_cast<std::uint32_t>(tables_.size()));
  const std::uint32_t slot = free_slots_.back();
  make_room_for_binding(now);
  if (!maps_.load(slot, cells, file_key, flags)) {
    ++refused_;
    note_refusal(errno, now);
    return bind(file_key, USER_TABLE_MISSING, now);
  }
  loaded.file.release();
  free_slots_.pop_back();
  bindings_[file_key] = {slot, now};
  tables_[loaded.key] = {slot, bytes, loaded.index.unwind_rows(), now};
  bytes_ += bytes;
  if (const auto shortage = shortages_.find(loaded.key); shortage != shortages_.end()) {
    shortage->second.until = now + kEventDelay;
  }
}

void WalkerTables::note_uses(MonoTime now) {
  if (now - uses_noted_ < kEventDelay) return;
  uses_noted_ = now;
  for (auto& [key, table] : tables_) {
    table.last_used = std::max(table.last_used, indexes_.last_used(key));
  }
}

void WalkerTables::note_shortage(const ContentKey& key, MonoTime now) {
  if (shortages_.size() == kMostShortages) shortages_.erase(shortages_.begin());
  const bool lacks_slot = tables_.size() == USER_TABLE_SLOTS;
  shortages_[key] = {lacks_slot ? Bound::unwind_table_count : Bound::unwind_table_size, now};
}

void WalkerTables::note_refusal(int error, MonoTime now) {
  kernel_refusal_.note(
      fmt::format("The kernel refuses unwind tables ({}), so user stacks are truncated. Give "
                  "kheatd more memory or descriptors.",
                  errno_text(error)),
      now);
}

std::optional<Bound> WalkerTables::why_missing(const ContentKey& key, MonoTime time) const {
  const auto shortage = shortages_.find(key);
  if (shortage != shortages_.end() && time < shortage->second.until) return shortage->second.bound;
  if (time < bindings_short_until_) return Bound::unwind_table_count;
  return std::nullopt;
}

bool WalkerTables::make_room(std::uint64_t bytes, MonoTime now) {
  if (bytes > most_bytes_) return false;
  while (tables_.size() == USER_TABLE_SLOTS || bytes_ + bytes > most_bytes_) {
    note_uses(now);
    const auto oldest = std::min_element(
        tables_.begin(), tables_.end(),
        [](const auto& a, const auto& b) { return a.second.last_used < b.second.last_used; });
    if (now - oldest->second.last_used < kTableInUse) return false;
    note_shortage(oldest->first, now);
    unload(oldest);
    ++evicted_;
  }
  return true;
}

// The files are unbound first, and the kernel's unloading waits for walks in progress. So no walk
// can use the slot's next table for one of the old files.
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

// Drops the oldest binding if there is no room. If its file is still in use, the walker asks for it
// again.
void WalkerTables::make_room_for_binding(MonoTime now) {
  if (bindings_.size() < USER_TABLE_FILES) return;
  const auto oldest =
      std::min_element(bindings_.begin(), bindings_.end(),
                       [](const auto& a, const auto& b) { return a.second.made < b.second.made; });
  maps_.unbind(oldest->first);
  bindings_.erase(oldest);
  bindings_short_until_ = now + kTableInUse;
}

void WalkerTables::bind(std::uint64_t file_key, std::uint32_t slot, MonoTime now,
                        std::uint32_t flags) {
  make_room_for_binding(now);
  maps_.bind(file_key, slot | flags);
  bindings_[file_key] = {slot, now};
}

void WalkerTables::trim(MonoTime now) {
  if (const std::uint64_t failures = maps_.failures(); failures != failures_seen_) {
    failures_seen_ = failures;
    note_refusal(maps_.last_error(), now);
  }
  if (now - swept_ < kTableInUse) return;
  swept_ = now;
  note_uses(now);
  // Each unload takes an RCU grace period and delays new tables, so only a few are queued at a
  // time.
  for (auto table = tables_.begin();
       table != tables_.end() && maps_.backlog() < kMostIdleChanges;) {
    const bool is_idle = now - table->second.last_used > kTableIdleTime;
    table = is_idle ? unload(table) : std::next(table);
  }
  const bool has_too_many = bindings_.size() > tables_.size() + kSpareBindings;
  std::erase_if(bindings_, [&](const auto& binding) {
    const Nanos age = now - binding.second.made;
    const bool lapsed = (binding.second.slot == USER_TABLE_MISSING && age > kTableInUse) ||
                        (has_too_many && age > kTableIdleTime);
    if (lapsed) maps_.unbind(binding.first);
    return lapsed;
  });
  // A shortage is forgotten once its table would have been unloaded as idle anyway.
  std::erase_if(shortages_, [&](const auto& s) { return now - s.second.noted > kTableIdleTime; });
}

void WalkerTables::report(Health& health) const {
  std::uint64_t rows = 0;
  for (const auto& table : tables_) rows += table.second.rows;
  health.counters["user_stacks.tables"] = tables_.size();
  health.counters["user_stacks.table_bytes"] = bytes_;
  health.counters["user_stacks.table_rows"] = rows;
  health.counters["user_stacks.bound_files"] = bindings_.size();
  health.counters["user_stacks.bound_files_room"] = maps_.file_capacity();
  health.counters["user_stacks.tables_evicted"] = evicted_;
  health.counters["user_stacks.tables_refused"] = refused_ + maps_.failures();
  health.counters["user_stacks.slowest_table_ms"] = slowest_load_ / kMillisecond;
  kernel_refusal_.report(health, mono_now());

  FeatureState tables{.name = "unwind_tables", .on = settings_.mode == USER_WALK_TABLES};
  if (settings_.mode == USER_WALK_FRAME_POINTERS) {
    tables.reason = "turned off, so user stacks follow frame pointers only";
    tables.fix = "set unwind_tables = true in [user_stacks]";
  } else if (settings_.mode == USER_WALK_BY_KERNEL) {
    tables.reason =
        "reading user memory from an interrupt can deadlock this kernel, so user stacks follow "
        "frame pointers only";
    tables.fix =
        "run a kernel with the fix to copy_from_user_nofault(), such as Linux 6.1.36 or a later "
        "6.1, or 6.3.10 or later";
  }
  health.features.push_back(std::move(tables));
}

}  // namespace kheat::user
