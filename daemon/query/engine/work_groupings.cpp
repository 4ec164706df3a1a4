#include "daemon/query/engine/work_groupings.h"

#include <fmt/format.h>

#include <map>
#include <string>

#include "common/error.h"
#include "daemon/model/owner.h"
#include "daemon/query/engine/row_source.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

class ByWork : public Grouping {
 public:
  explicit ByWork(std::string_view by) : by_(by) {}

  Needs needs(const QueryInput& /*input*/) override {
    return {.processes = false, .functions = false};
  }
  void narrow(v1::Filter& filter, const QueryInput& input) const override {
    const Measure measure = measure_of(input, filter);
    if (!measure.has(kByModule)) {
      throw UsageError(fmt::format("cannot show {} by {}", measure.name, by_),
                       fmt::format("{}s are not told apart by it", measure.noun),
                       fmt::format("kheat top --measure {} shows them by function", measure.name));
    }
    if (filter.user() && !filter.kernel()) {
      throw UsageError(fmt::format("cannot use --user with --by {}", by_),
                       "that divides up the time in the kernel", "leave one out");
    }
    filter.set_kernel(true);
    filter.set_user(false);
  }
  bool shows_subsystems() const override { return by_ == "subsystem"; }

  void enter(const Catalog& catalog) override {
    groups_.clear();
    for (const Work& work : catalog.works) {
      const std::string_view entry =
          work.entry != kNone ? std::string_view(catalog.labels[work.entry]) : kUnknownName;
      const auto [known, added] = numbers_.try_emplace(
          std::string(shows_subsystems() ? name_of(work.subsystem) : entry), names_.size());
      if (added) names_.push_back(known->first);
      groups_.push_back(known->second);
    }
  }
  Group group_of(const Row& row) override { return groups_[row.work]; }
  Label label(Group group) const override { return {names_[group]}; }

 private:
  std::string by_;
  std::map<std::string, Group> numbers_;
  std::vector<std::string_view> names_;  // by group
  std::vector<Group> groups_;            // by work
};

}  // namespace

std::unique_ptr<Grouping> make_work_grouping(std::string_view by) {
  return by == "subsystem" || by == "syscall" ? std::make_unique<ByWork>(by) : nullptr;
}

}  // namespace kheat
