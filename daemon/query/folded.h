#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "daemon/query/call_tree.h"

namespace kheat {

// Collects stacks as "thread name;root;...;leaf count" lines, the input of flame graph tools.
// Kernel frames end in _[k]. One thread.
class FoldedStacks {
 public:
  // The ids given to add() belong to this catalog, which must stay alive.
  void enter(const Catalog& catalog);
  void add(ThreadId thread, StackId stack, std::uint64_t count);

  // Sorted, each stack once. Throws Error if that is more than 256 MB.
  std::string text() const;

 private:
  struct Line {
    std::uint32_t thread_name = 0;
    NodeId node = kNone;
    std::uint64_t count = 0;
  };

  const Catalog* catalog_ = nullptr;
  NameTable names_;
  CallTree tree_;
  std::map<std::string, std::uint32_t> thread_names_;  // numbered from 1
  std::vector<std::uint32_t> by_thread_;
  PairIndex line_index_;
  std::vector<Line> lines_;
};

}  // namespace kheat
