#include "daemon/query/engine/stack_totals.h"

#include <algorithm>

#include "daemon/model/frame_roles.h"

namespace kheat {

// A block stores its stacks depth first. In that order the weight under a node is what a running
// sum gains while the node is on the path, and no tree need be built. Adds the weights up to the
// first node that breaks the order, and returns that node. `keys` has an entry for each frame.
StackId StackTotals::add_depth_first(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                                     std::vector<WeightSum>& totals) {
  struct Level {
    StackId node = kNone;
    std::uint32_t key = kNone;
    WeightSum before;
  };
  std::vector<Level> path(1);
  WeightSum sum;
  on_path_.assign(totals.size(), 0);
  const auto return_to = [&](StackId caller) {
    for (; path.back().node > caller; path.pop_back()) {
      const Level& level = path.back();
      if (--on_path_[level.key] != 0) continue;
      totals[level.key] += {sum.samples - level.before.samples, sum.value - level.before.value};
    }
  };
  StackId id = 1;
  for (; id < places_.size(); ++id) {
    const StackNode node = catalog.stacks[id];
    return_to(node.caller);
    if (path.back().node != node.caller) break;
    path.push_back({id, keys[node.frame], sum});
    ++on_path_[keys[node.frame]];
    sum += weights_[places_[id]];
  }
  return_to(kNone);
  return id;
}

// Earlier stacks count as having no rows.
void StackTotals::start_nodes(StackId first) {
  nodes_.assign(places_.size(), Node{});
  for (StackId id = first; id < nodes_.size(); ++id) nodes_[id].weight = weights_[places_[id]];
}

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
  std::vector<std::uint32_t> by_frame(catalog.frames.size());
  for (FrameId id = 0; id < by_frame.size(); ++id) by_frame[id] = keys[catalog.frames[id].function];
  add_by_frame(catalog, by_frame, totals);
}

void StackTotals::add_by_frame(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                               std::vector<WeightSum>& totals) {
  const StackId rest = add_depth_first(catalog, keys, totals);
  if (rest == places_.size()) return;
  start_nodes(rest);
  for (auto id = static_cast<StackId>(nodes_.size() - 1); id != kNone; --id) {
    if (nodes_[id].weight.empty()) continue;
    link(id, catalog.stacks[id].caller, keys[catalog.stacks[id].frame]);
  }
  walk(totals);
}

void StackTotals::add_by_image(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                               std::vector<WeightSum>& totals) {
  start_nodes(1);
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
