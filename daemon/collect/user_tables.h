#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "daemon/collect/options.h"
#include "daemon/kernel/sampling/unwind_maps.h"
#include "daemon/model/bounds.h"
#include "daemon/model/health.h"
#include "daemon/model/recent_problem.h"
#include "daemon/symbols/runtimes/runtime_search.h"
#include "daemon/symbols/user/processes.h"

namespace kheat::user {

// Answers the BPF walker's requests: has the files that it meets indexed, and keeps their unwind
// tables in the kernel while they are sampled, under a cap on bytes. Collector thread only.
class WalkerTables {
 public:
  WalkerTables(const UserStackOptions& options, const BpfMaps& maps, Processes& processes,
               const Indexes& indexes, RuntimeSearch& search);

  // Call work() when this is readable, and whenever more may be known about processes or files.
  int fd() const { return maps_.fd(); }
  void work(MonoTime now);

  // Unloads what has not been sampled for long. Once per window.
  void trim(MonoTime now);

  // The limit that kept this table from the walker at that time. Nothing if the table was only
  // waiting to be loaded.
  std::optional<Bound> why_missing(const ContentKey& key, MonoTime time) const;

  void report(Health& health) const;

 private:
  struct Awaited {
    user_request request;
    std::shared_ptr<MappedFile> file;  // null until the request's mapping is known
    MonoTime mapped{};
    std::uint64_t bias = 0;
  };

  struct Table {
    std::uint32_t slot = 0;
    std::uint64_t bytes = 0;
    std::uint64_t rows = 0;
    MonoTime last_used{};  // as of the last note_uses()
  };

  // A table was refused, or was unloaded to make room for another.
  struct Shortage {
    Bound bound = Bound::unwind_table_size;
    MonoTime noted{};
    MonoTime until = kForever;  // when it was loaded after all
  };

  struct Binding {
    std::uint32_t slot = 0;
    MonoTime made{};
  };

  using Tables = std::map<ContentKey, Table>;

  bool find_file(Awaited& awaited, MonoTime now);
  bool settle(Awaited& awaited, MonoTime now);
  void bind_to_table(std::uint64_t file_key, const LoadedIndex& loaded, MonoTime now);
  void note_uses(MonoTime now);
  void note_shortage(const ContentKey& key, MonoTime now);
  void note_refusal(int error, MonoTime now);
  bool make_room(std::uint64_t bytes, MonoTime now);
  Tables::iterator unload(Tables::iterator table);
  void make_room_for_binding(MonoTime now);
  void bind(std::uint64_t file_key, std::uint32_t slot, MonoTime now, std::uint32_t flags = 0);

  user_walk_settings settings_;
  std::uint64_t most_bytes_;
  UnwindMaps maps_;
  Processes& processes_;
  const Indexes& indexes_;
  RuntimeSearch& search_;
  std::vector<Awaited> awaited_;
  Tables tables_;
  std::vector<std::uint32_t> free_slots_;  // slots whose table was unloaded
  std::map<ContentKey, Shortage> shortages_;
  std::unordered_map<std::uint64_t, Binding> bindings_;
  std::uint64_t bytes_ = 0;
  MonoTime swept_{};
  MonoTime uses_noted_{};
  MonoTime bindings_short_until_{};
  RecentProblem kernel_refusal_{kMinute};
  std::uint64_t failures_seen_ = 0;
  std::uint64_t evicted_ = 0;
  std::uint64_t refused_ = 0;
  Nanos slowest_load_{};
};

}  // namespace kheat::user
