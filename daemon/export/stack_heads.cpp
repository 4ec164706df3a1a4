#include "daemon/export/stack_heads.h"

#include "daemon/query/engine/host_groupings.h"

namespace kheat {

StackHeads::StackHeads(std::string_view by, v1::Filter& filter, const QueryInput& input) {
  if (by.empty()) return;
  grouping_ = apart_by_host(make_grouping(by), input);
  grouping_->narrow(filter, input);
  needs_ = grouping_->needs(input);
  needs_.functions = true;
  needs_.leaves = false;
}

void StackHeads::enter_host(const std::string& name) {
  if (!grouping_) return;
  grouping_->enter_host(name);
  if (grouping_->is_of_one_host()) suffix_ = " on " + name;
}

void StackHeads::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  if (grouping_) {
    grouping_->enter(catalog);
  } else {
    heads_.assign(catalog.threads.size(), kNone);
  }
}

std::uint32_t StackHeads::head_of(const Row& row) {
  std::uint32_t key = row.thread;
  if (grouping_) {
    key = grouping_->part_paying(row);
    if (key == kNone) key = grouping_->payer_of(row);
    if (key >= heads_.size()) heads_.resize(key + 1);
  }
  std::uint32_t& number = heads_[key];
  if (number != kNone) return number;
  const auto [entry, added] = numbers_.try_emplace(
      grouping_ ? grouping_->label(key).title() + suffix_ : thread_title(*catalog_, key),
      texts_.size() + 1);
  if (added) texts_.push_back(&entry->first);
  return number = entry->second;
}

}  // namespace kheat
