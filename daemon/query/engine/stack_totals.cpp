#include "daemon/query/engine/stack_totals.h"

#include <algorithm>

#include "daemon/model/frame_roles.h"

namespace kheat {

// Callees have larger ids, so going down the ids finishes each node before its caller needs it.
void StackTotals::link(StackId id, StackId caller, std::uint32_t key) {
  Node& node = nodes_[id];
  Node& above = nodes_[caller];
  node.key = key;
  node.caller = caller;
  node.next_sibling = above.first_callee;
  above.first_callee = id;
  above.weight += node.weight;
}

// Depth first. The outermost node with a key carries all the weight of those inside it.
void StackTotals::walk(std::vector<WeightSum>& totals) {
  on_path_.assign(totals.size(), 0);
  for (StackId at = nodes_[kNone].first_callee; at != kNone;) {
    const Node& node = nodes_[at];
    if (on_path_[node.key]++ == 0) totals[node.key] += node.weight;
    if (node.first_callee != kNone) {
      at = node.first_callee;
      continue;
    }
    for (; at != kNone; at = nodes_[at].caller) {
      --on_path_[nodes_[at].key];
      if (nodes_[at].next_sibling != kNone) break;
    }
    at = nodes_[at].next_sibling;
  }
}

void StackTotals::add_by_function(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                                  std::vector<WeightSum>& totals) {
  for (auto id = static_cast<StackId>(nodes_.size() - 1); id != kNone; --id) {
    if (nodes_[id].weight.empty()) continue;
    link(id, catalog.stacks[id].caller, keys[catalog.function_of(id)]);
  }
  walk(totals);
}

void StackTotals::add_by_frame(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                               std::vector<WeightSum>& totals) {
  for (auto id = static_cast<StackId>(nodes_.size() - 1); id != kNone; --id) {
    if (nodes_[id].weight.empty()) continue;
    link(id, catalog.stacks[id].caller, keys[catalog.stacks[id].frame]);
  }
  walk(totals);
}

void StackTotals::add_by_image(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                               std::vector<WeightSum>& totals) {
  std::vector<FrameRole> roles(catalog.functions.size());
  for (FunctionId id = 1; id < roles.size(); ++id) roles[id] = role_of(catalog, id);
  for (auto id = static_cast<StackId>(nodes_.size() - 1); id != kNone; --id) {
    if (nodes_[id].weight.empty()) continue;
    const FunctionId function = catalog.function_of(id);
    // An interrupt's entry starts a stack of its own, and the mark of a cut stack is nobody's code.
    StackId caller = opens_interrupt(roles[function]) ? kNone : catalog.stacks[id].caller;
    while (caller != kNone && roles[catalog.function_of(caller)] == FrameRole::cut) {
      caller = catalog.stacks[caller].caller;
    }
    link(id, caller, keys[catalog.functions[function].image]);
  }
  walk(totals);
}

void StackTotals::add_parts(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                            std::vector<WeightSum>& totals) {
  if (std::ranges::all_of(keys, [](std::uint32_t key) { return key == kNone; })) return;
  for (StackId id = 1; id < nodes_.size(); ++id) {
    if (!nodes_[id].weight.empty()) nodes_[id].key = keys[catalog.function_of(id)];
  }
  walk(totals);
}

}  // namespace kheat
