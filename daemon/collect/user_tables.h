#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "daemon/collect/options.h"
#include "daemon/kernel/sampling/unwind_maps.h"
#include "daemon/model/health.h"
#include "daemon/symbols/user/processes.h"

namespace kheat::user {

// Answers the BPF walker's requests: has the files that it meets indexed, and keeps their unwind
// tables in the kernel, under a cap on bytes. Collector thread only.
class WalkerTables {
 public:
  WalkerTables(const UserStackOptions& options, const BpfMaps& maps, Processes& processes);

  // Call work() when this is readable, and whenever more may be known about processes or files.
  int fd() const { return maps_.fd(); }
  void work(MonoTime now);

  // Unloads what has not been sampled for long. Once per window.
  void trim(MonoTime now);

  void report(Health& health) const;

 private:
  struct Awaited {
    user_request request;
    std::shared_ptr<MappedFile> file;  // null until the request's mapping is known
    MonoTime mapped = 0;
  };

  struct Table {
    std::uint32_t slot = 0;
    std::uint64_t bytes = 0;
    std::uint64_t rows = 0;
    std::weak_ptr<LoadedIndex> index;  // tells when it was last sampled
    MonoTime loaded = 0;

    MonoTime last_used() const;
  };

  struct Binding {
    std::uint32_t slot = 0;
    MonoTime made = 0;
  };

  using Tables = std::map<ContentKey, Table>;

  bool find_file(Awaited& awaited, MonoTime now);
  bool settle(Awaited& awaited, MonoTime now);
  std::uint32_t slot_for(const std::shared_ptr<LoadedIndex>& loaded, MonoTime now);
  bool make_room(std::uint64_t bytes, MonoTime now);
  Tables::iterator unload(Tables::iterator table);
  void bind(std::uint64_t file_key, std::uint32_t slot, MonoTime now);

  user_walk_settings settings_;
  std::uint64_t most_bytes_;
  UnwindMaps maps_;
  Processes& processes_;
  std::vector<Awaited> awaited_;
  Tables tables_;
  std::vector<std::uint32_t> free_slots_;
  std::unordered_map<std::uint64_t, Binding> bindings_;
  std::uint64_t bytes_ = 0;
  MonoTime swept_ = 0;
  std::uint64_t evicted_ = 0;
  std::uint64_t refused_ = 0;
  Nanos slowest_load_ = 0;
};

}  // namespace kheat::user
