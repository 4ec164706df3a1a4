#include "daemon/query/engine/host_groupings.h"

#include <algorithm>

#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/pair_index.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

class ByHost : public Grouping {
 public:
  Needs needs(const QueryInput& input) override {
    if (!has_several_hosts(input)) enter_host(host_of(input));
    return {.processes = false, .functions = false};
  }
  void enter_host(const std::string& name) override {
    current_ = static_cast<Group>(std::ranges::find(names_, name) - names_.begin());
    if (current_ == names_.size()) names_.push_back(name);
  }
  void enter(const Catalog& /*catalog*/) override {}
  Group group_of(const Row& /*row*/) override { return current_; }
  Label label(Group group) const override { return {names_[group]}; }
  void add_details(Group group, v1::TopRow& row) const override { row.set_host(names_[group]); }

 private:
  std::vector<std::string> names_{std::string()};
  Group current_ = kNone;
};

// A group for each pair of a host and a group of another grouping.
class OnEachHost : public Grouping {
 public:
  explicit OnEachHost(std::unique_ptr<Grouping> inner) : inner_(std::move(inner)) {}

  Needs needs(const QueryInput& input) override { return inner_->needs(input); }
  bool is_of_one_host() const override { return true; }
  void enter_host(const std::string& name) override { hosts_.enter_host(name); }
  void enter(const Catalog& catalog) override { inner_->enter(catalog); }
  Group group_of(const Row& row) override {
    const Pair pair{hosts_.group_of(row), inner_->group_of(row)};
    Group& group = numbers_(pair.host, pair.inner);
    if (group == kNone) {
      group = static_cast<Group>(pairs_.size());
      pairs_.push_back(pair);
    }
    return group;
  }
  Label label(Group group) const override { return inner_->label(pairs_[group].inner); }
  void add_details(Group group, v1::TopRow& row) const override {
    inner_->add_details(pairs_[group].inner, row);
    hosts_.add_details(pairs_[group].host, row);
  }

 private:
  struct Pair {
    Group host = kNone;
    Group inner = kNone;
  };

  std::unique_ptr<Grouping> inner_;
  ByHost hosts_;
  PairIndex numbers_;
  std::vector<Pair> pairs_{Pair{}};
};

}  // namespace

std::unique_ptr<Grouping> make_host_grouping() { return std::make_unique<ByHost>(); }

std::unique_ptr<Grouping> apart_by_host(std::unique_ptr<Grouping> grouping,
                                        const QueryInput& input) {
  if (!grouping->is_of_one_host() || !has_several_hosts(input)) return grouping;
  return std::make_unique<OnEachHost>(std::move(grouping));
}

}  // namespace kheat
