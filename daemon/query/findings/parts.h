#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/query/engine/pair_index.h"
#include "daemon/query/engine/script_lines.h"
#include "kheat/v1/why.pb.h"

namespace kheat {

using Shares = google::protobuf::RepeatedPtrField<v1::Share>;
// Nanoseconds, by name.
using TimeByName = std::map<std::string, std::int64_t>;

// The heaviest few names, without those that are under a twentieth of the first.
void list_heaviest(const TimeByName& times, Nanos covered, Shares& shares);

// Rows, added up by who ran. Processes of one name are one.
class TaskTimes {
 public:
  void add(const Catalog& catalog, ThreadId thread, std::int64_t time);

  // With `all`, each also says what share that is of its time there.
  void list_processes(Nanos covered, Shares& shares, const TaskTimes* all = nullptr) const;
  void list_cgroups(Nanos covered, Shares& shares, const TaskTimes* all = nullptr) const;

 private:
  struct Process {
    std::uint32_t pid = 0;  // 0 if there are several, or history has dropped it
    TimeByName cgroups;
  };

  TimeByName processes_, cgroups_;
  std::map<std::string, Process> details_;
};

// Some rows, added up in each way that an answer shows. It adds by id within a catalog, and turns
// to names once, in leave(). One thread.
class Parts {
 public:
  void add(const Catalog& catalog, const Row& row);
  void leave(const Catalog& catalog);

  Weight weight;
  TaskTimes doers;  // who did the work
  TaskTimes hosts;  // whose time it took: tasks that did it or were interrupted, not kernel threads
  TimeByName subsystems, syscalls;
  bool lacks_owners = false;  // some rows are from before subsystems were kept
  std::map<Signs, std::int64_t> signs;

 private:
  std::vector<std::int64_t> doers_, hosts_, works_;  // by id
};

// The stacks of some rows, for the functions that a finding names. One thread.
class StackParts {
 public:
  explicit StackParts(Signs signs) : signs_(signs) {}

  void add(const Catalog& catalog, const Row& row);
  void leave(const Catalog& catalog);

  // Those that were running.
  void list_functions(Nanos covered, Shares& shares) const;
  void list_script_lines(Nanos covered, ScriptLineTally::Lines& lines) const;

  // The outermost function on each stack that gives one of the signs.
  TimeByName showing;
  // The nearest caller of that function which is not a lock's own code.
  TimeByName lockers;

 private:
  Signs signs_;
  std::vector<std::pair<StackId, std::int64_t>> stacks_;  // few of a catalog's, so not by id
  PairIndex places_;                                      // in stacks_, from 1
  TimeByName running_;                          // a script's function goes by its place too
  std::map<std::string, v1::Share> functions_;  // by those names
  ScriptLineTally script_lines_;
};

// Empty if there is none.
std::pair<std::string, std::int64_t> heaviest(const TimeByName& times);

}  // namespace kheat
