#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "daemon/perf_data/naming/recorded_files.h"
#include "daemon/perf_data/naming/recorded_kernel.h"
#include "daemon/symbols/user/processes.h"

namespace kheat::perf {

struct RecordedProcess {
  user::Process code;
  std::string name;
  std::uint64_t version = 0;  // no other state of any process's mappings has it
  MonoTime changed{};         // when the last of them was made
  bool has_memory = false;    // a kernel thread has none
  bool by_kernel = false;     // a kernel thread forked it
  bool is_crowded = false;    // it had too many mappings, and the earlier ones were dropped
};

struct RecordedTask {
  std::uint32_t pid = 0;
  std::shared_ptr<RecordedProcess> process;
  std::string name;
  MonoTime exited = kForever;
  // Its entry in a catalog. It stands while the rest of this is the same.
  struct {
    ThreadId id = kNone;
    std::uint64_t names_version = 0;
    std::uint64_t cgroup = 0;
  } entry;
};

// The threads and processes of a recording, as of the last record that it was given. Records come
// in order of time, so a pid that is used again, or a program that replaces another, needs no
// history.
class RecordedTasks {
 public:
  // It tells the kernel of the programs that may load and unload modules.
  RecordedTasks(const Sources& sources, RecordedKernel& kernel)
      : sources_(sources), kernel_(kernel), files_(sources) {}

  // Passes over records that are not about tasks.
  void take(const Record& record);

  // It is made if no record has told of it. The reference lasts until the next call.
  RecordedTask& task(std::uint32_t pid, std::uint32_t tid);
  // Its entry in the catalog. Call catalog_done() before giving another catalog.
  ThreadId thread(RecordedTask& task, std::uint32_t tid, std::uint64_t cgroup,
                  CatalogBuilder& catalog);
  void catalog_done() { ++names_version_; }

  // Reads what naming code in this mapping of the process needs, unless that has been done.
  void prepare(RecordedProcess& process, const user::CodeMapping& mapping);
  RecordedFiles& files() { return files_; }

 private:
  using ProcessPtr = std::shared_ptr<RecordedProcess>;

  const ProcessPtr& process(std::uint32_t pid);
  void set_space(RecordedProcess& process, std::shared_ptr<user::AddressSpace> space);
  void take_name(const Record& record);
  void take_mapping(const Record& record);
  void take_fork(const Record& record);
  void take_exit(const Record& record);
  void forget_task(std::uint32_t tid);
  void read_perf_map(RecordedProcess& process);

  Sources sources_;
  RecordedKernel& kernel_;
  RecordedFiles files_;
  boost::unordered_flat_map<std::uint32_t, RecordedTask> tasks_;
  boost::unordered_flat_map<std::uint32_t, ProcessPtr> processes_;
  boost::unordered_flat_map<std::uint64_t, std::string> cgroups_;
  std::deque<std::pair<MonoTime, std::uint32_t>> exits_;
  std::uint64_t last_version_ = 0;
  std::uint64_t names_version_ = 1;
};

}  // namespace kheat::perf
