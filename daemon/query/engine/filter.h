#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/model/owner.h"
#include "daemon/model/window.h"
#include "daemon/query/engine/query_input.h"

namespace kheat {

namespace v1 {
class Filter;
}

// Whether "[kind:]glob" names this module. A kernel module or built-in also answers to the other
// ways in which people spell it: nf-tables, nf_tables.ko and [nf_tables].
bool module_matches(std::string_view pattern, ImageKind kind, const std::string& name);

// The first option of the filter that the measure has no dimension for. Empty if there is none.
std::string_view option_beyond(const v1::Filter& filter, const Measure& measure);
// Throws UsageError if option_beyond() finds an option.
void refuse_options_beyond(const v1::Filter& filter, const Measure& measure);
// Throws UsageError if the filter chooses a measure: for a request whose subject is fixed.
void refuse_measure(const v1::Filter& filter);

// A request's filter, ready to test rows in a few instructions each. Globs are tried once per
// catalog entry. One thread.
class RowFilter {
 public:
  // Whether the caller tests whole rows with matches(), or a table's keys field by field. The
  // second way cannot apply a filter's `interrupted` or `measure`, so those are refused.
  enum class Tests : std::uint8_t { keys, rows };

  // Throws UsageError for an unknown context or subsystem, for more than 1,000 patterns, and for
  // what the caller would ignore.
  explicit RowFilter(const v1::Filter& filter, Tests tests = Tests::keys);

  // Adds what the filter looks at to `needs`. Throws Error if history has dropped some of it.
  void require(const QueryInput& input, Needs& needs) const;

  bool matches_all() const { return matches_all_; }

  // The ids given below belong to this catalog, which must stay alive.
  void enter(const Catalog& catalog);

  bool matches(const Row& row) const {
    return matches_context(row.context) && matches_cpu(row.cpu) && matches_code(row) &&
           matches_thread(row.thread) && (!interrupted_ || matches_bystander(row));
  }
  // By each dimension that the measure has.
  bool matches_key(const TableKey& key, const Measure& measure) const {
    return matches_code(key) && matches_thread(key.thread) &&
           (!measure.has(kByCpu) || matches_cpu(key.cpu)) &&
           (!measure.has(kByContext) || matches_context(key.context));
  }
  // Its module, its work and the functions on its stack. For a RowKey or a TableKey.
  template <typename Key>
  bool matches_code(const Key& key) const {
    return (images_.empty() || images_[key.charged] ||
            images_[catalog_->works[key.work].builtin]) &&
           (works_.empty() || works_[key.work]) &&
           (stacks_.empty() || stacks_[key.stack] == Found::yes);
  }
  bool matches_context(Context context) const {
    return contexts_[static_cast<std::size_t>(context)];
  }
  bool matches_cpu(std::uint32_t cpu) const {
    return cpus_.empty() || (cpu < cpus_.size() && cpus_[cpu]);
  }
  bool matches_thread(ThreadId thread) const { return threads_.empty() || threads_[thread]; }

  bool selects_subsystems() const { return subsystems_.any(); }
  bool selects_functions() const { return !functions_.empty(); }
  // Whether the stack fails to match, and may have matched before history folded it.
  bool lost_to_folding(StackId stack) const {
    return !stacks_.empty() && stacks_[stack] == Found::perhaps;
  }

 private:
  enum class Found : std::uint8_t { no, perhaps, yes };

  bool matches_bystander(const Row& row) const;
  void choose_threads(const Catalog& catalog);
  void choose_stacks(const Catalog& catalog);
  void choose_works(const Catalog& catalog);
  bool selects_threads() const;

  std::vector<std::string> modules_, comms_, cgroups_, containers_, pods_, functions_,
      function_modules_, syscalls_;
  std::vector<std::uint32_t> pids_, tids_;  // sorted
  std::bitset<kContextCount> contexts_;
  std::bitset<kSubsystemCount> subsystems_;  // none: any
  bool exact_cgroups_;
  bool comms_of_processes_;
  std::optional<bool> interrupted_;
  const Catalog* catalog_ = nullptr;
  // By number or by id. Empty: all match.
  std::vector<bool> cpus_, images_, threads_, works_;
  std::vector<Found> stacks_;
  bool matches_all_ = false;
};

}  // namespace kheat
