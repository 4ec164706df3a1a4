#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/query/engine/grouping.h"

namespace kheat {

// What an exported stack starts with: its thread's name, or its group. Heads are numbered from 1,
// by their text. One thread.
class StackHeads {
 public:
  // `by` is empty for threads. Narrows the filter to the rows that the grouping divides up.
  StackHeads(std::string_view by, v1::Filter& filter, const QueryInput& input);

  const Needs& needs() const { return needs_; }
  bool shows_subsystems() const { return grouping_ && grouping_->shows_subsystems(); }

  // As in RowSink. A process, cgroup, container or pod then has its host in its text.
  void enter_host(const std::string& name);

  // The rows given below belong to this catalog, which must stay alive.
  void enter(const Catalog& catalog);
  std::uint32_t head_of(const Row& row);
  const std::string& text(std::uint32_t head) const { return *texts_[head - 1]; }

 private:
  std::unique_ptr<Grouping> grouping_;
  std::string suffix_;
  Needs needs_{.threads = true};
  const Catalog* catalog_ = nullptr;
  std::map<std::string, std::uint32_t> numbers_;
  std::vector<const std::string*> texts_;
  std::vector<std::uint32_t> heads_;  // by thread, or by group
};

}  // namespace kheat
