#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/symbols/user/processes.h"

namespace kheat::user {

// False for a file that is not known to have a runtime.
bool may_have_runtime(const CodeMapping& mapping);

// A guess from the file's name alone, before it has been read.
bool suggests_a_runtime(std::string_view path);

// Finds the language runtime of a process. A file's index says whether it has one, but only files
// that are sampled have an index, and a JIT compiler's own file may never be. So generated code
// starts a search of the process's mappings, for files that are named like a runtime. Collector
// thread only.
class RuntimeSearch {
 public:
  using Found = std::function<void(const ProcessKey&, const RuntimeFile&, std::uint64_t load_bias)>;

  RuntimeSearch(Processes& processes, Found found)
      : processes_(processes), found_(std::move(found)) {}

  // The process ran code at this address, and Processes::want() has been told.
  void follow(const ProcessKey& key, const ProcessPtr& process, std::uint64_t address,
              MonoTime time);
  // Call it whenever more may be known about processes or files.
  void work(MonoTime now);

 private:
  struct Lead {
    ProcessKey key;
    ProcessPtr process;
    std::uint64_t address = 0;
    MonoTime time{};
    bool is_named_alike = false;  // it is the result of a search, and starts none
  };

  bool settle(const Lead& lead, MonoTime now);
  bool search_mappings(const Lead& lead, MonoTime now);

  Processes& processes_;
  Found found_;
  std::vector<Lead> leads_;
  std::map<ProcessKey, MonoTime> searched_;
};

}  // namespace kheat::user
