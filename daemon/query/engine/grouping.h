#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/query/engine/names.h"
#include "daemon/query/engine/query_input.h"
#include "daemon/query/engine/stack_totals.h"

namespace kheat {

namespace v1 {
class Filter;
class TopRow;
}  // namespace v1

// One `--by`: sorts rows into groups, whose small numbers outlast catalogs. One thread.
class Grouping {
 public:
  using Group = std::uint32_t;

  // What a group is called. It points into the grouping, and lasts until that takes another row.
  struct Label {
    std::string_view name;
    std::string_view module;
    std::string_view kind;
    bool interrupted = false;
    SourcePlace place;

    auto operator<=>(const Label&) const = default;
    // With "(interrupted)" where that applies.
    std::string title() const;
  };

  virtual ~Grouping() = default;

  // The dimensions that it reads. Throws Error if history has dropped one.
  virtual Needs needs(const QueryInput& input) = 0;

  // Narrows a filter to the rows that it has groups for. Throws UsageError if that leaves none.
  virtual void narrow(v1::Filter& /*filter*/, const QueryInput& /*input*/) const {}
  virtual bool shows_subsystems() const { return false; }

  // Whether a group is a thing of one host, as a process is and a function is not.
  virtual bool is_of_one_host() const { return false; }
  // As in RowSink.
  virtual void enter_host(const std::string& /*name*/) {}

  virtual void enter(const Catalog& catalog) = 0;
  // The group that was running.
  virtual Group group_of(const Row& row) = 0;

  // Modules and script lines also pay for work that they ask for.
  virtual bool charges() const { return false; }
  virtual Group payer_of(const Row& row) { return group_of(row); }

  // The modules' groups include built-ins, whose costs are also in that of vmlinux. kNone if none
  // was running, or pays.
  virtual Group part_running(const Row& /*row*/) { return kNone; }
  virtual Group part_paying(const Row& /*row*/) { return kNone; }
  bool is_part(Group group) const { return label(group).kind == name_of(ImageKind::builtin); }

  // Functions and modules are also on the stack without running.
  virtual bool on_stacks() const { return false; }
  virtual void add_totals(const Catalog& /*catalog*/, StackTotals& /*stacks*/,
                          std::vector<WeightSum>& /*totals*/) {}

  virtual Label label(Group group) const = 0;
  // Fills in the group's other identifying fields, such as a pid.
  virtual void add_details(Group /*group*/, v1::TopRow& /*row*/) const {}
};

// Throws UsageError unless `by` is one of those in TopRequest.
std::unique_ptr<Grouping> make_grouping(std::string_view by);

}  // namespace kheat
