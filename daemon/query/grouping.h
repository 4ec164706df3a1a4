#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/query/source.h"
#include "daemon/query/stack_totals.h"

namespace kheat {

namespace v1 {
class TopRow;
}

// One `--by`: sorts rows into groups, whose small numbers outlast catalogs. One thread.
class Grouping {
 public:
  using Group = std::uint32_t;

  virtual ~Grouping() = default;

  // What it looks at. Throws Error if history has dropped that.
  virtual Needs needs(const Source& source) = 0;

  virtual void enter(const Catalog& catalog) = 0;
  // The group that was running.
  virtual Group group_of(const Row& row) = 0;

  // Modules also pay for work that they ask for.
  virtual bool charges() const { return false; }
  virtual Group payer_of(const Row& row) { return group_of(row); }

  // Functions and modules are also on the stack without running.
  virtual bool on_stacks() const { return false; }
  virtual void add_totals(const Catalog& /*catalog*/, StackTotals& /*stacks*/,
                          std::vector<StackTotals::Total>& /*totals*/) {}

  // Fills in the fields that say who the group is.
  virtual void describe(Group group, v1::TopRow& row) const = 0;
};

// Throws UsageError unless `by` is one of those in TopRequest.
std::unique_ptr<Grouping> make_grouping(std::string_view by);

}  // namespace kheat
