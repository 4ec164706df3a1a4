#include "daemon/query/traces/wait_details.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "common/source_place.h"
#include "daemon/query/engine/limit.h"

namespace kheat {
namespace {

constexpr std::uint32_t kMostWaitStacks = 100;
constexpr std::uint32_t kMostOthers = 5;

}  // namespace

WaitDetails::WaitDetails(std::uint32_t stacks) : stacks_(stacks) {
  if (stacks > kMostWaitStacks) {
    throw UsageError("the request is too large", "the most is 100 stacks a row");
  }
}

void WaitDetails::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  names_.enter(catalog);
  tree_.enter(catalog);
}

void WaitDetails::add(const TableKey& key, const Amounts& amounts, Sums& sums) {
  if (key.waker != kNone) {
    const std::uint32_t pid = catalog_->threads[key.waker].pid;
    sums.others[{thread_title(*catalog_, key.waker), pid}] += amounts.count;
  }
  if (stacks_ == 0 || key.charged == kNone || key.stack == kNone) return;
  auto& [waits, time] = sums.stacks[tree_.node_of(key.stack, names_)];
  waits += amounts.count;
  time += Nanos(amounts.total);
}

void WaitDetails::add_frames(NodeId node,
                             google::protobuf::RepeatedPtrField<std::string>& frames) const {
  for (NodeId at = node; at != kNone; at = tree_.nodes()[at].parent) {
    const SymbolId symbol = tree_.nodes()[at].symbol;
    const Module& module = names_.module_at(symbol);
    const Symbol& entry = names_.symbols()[symbol];
    frames.Add(is_loadable(module.kind)
                   ? fmt::format("{} [{}]", entry.name, module.name)
                   : name_with_place(entry.name, entry.place.file, entry.place.line));
  }
}

void WaitDetails::list_frames(StackId stack,
                              google::protobuf::RepeatedPtrField<std::string>& frames) {
  if (stacks_ > 0 && stack != kNone) add_frames(tree_.node_of(stack, names_), frames);
}

void WaitDetails::list_others(const Sums& sums,
                              google::protobuf::RepeatedPtrField<v1::Waker>& others) {
  for (const auto& [who, count] : sums.others) {
    v1::Waker& other = *others.Add();
    other.set_name(who.first);
    if (who.second != 0) other.set_pid(who.second);
    other.set_count(count);
  }
  keep_first(others, kMostOthers,
             [](const auto& a, const auto& b) { return a.count() > b.count(); });
}

void WaitDetails::list_stacks(const Sums& sums,
                              google::protobuf::RepeatedPtrField<v1::WaitStack>& stacks) const {
  std::vector<std::pair<Nanos, NodeId>> heaviest;
  heaviest.reserve(sums.stacks.size());
  for (const auto& [node, sum] : sums.stacks) heaviest.emplace_back(sum.second, node);
  std::sort(heaviest.rbegin(), heaviest.rend());
  heaviest.resize(std::min<std::size_t>(heaviest.size(), stacks_));
  for (const auto& [time, node] : heaviest) {
    v1::WaitStack& stack = *stacks.Add();
    add_frames(node, *stack.mutable_frames());
    stack.set_count(sums.stacks.at(node).first);
    stack.set_total_ms(to_millis(time));
  }
}

}  // namespace kheat
