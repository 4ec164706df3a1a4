#include <algorithm>
#include <utility>

#include "common/error.h"
#include "daemon/query/call_tree.h"
#include "daemon/query/scan.h"
#include "daemon/query/views.h"

namespace kheat {
namespace {

// A tree as it is shown: its paths may run down the stacks or up them.
struct WeighedTree {
  CallTree tree;
  std::vector<Weight> self{Weight{}};
  std::vector<Weight> total{Weight{}};

  NodeId child(NodeId parent, SymbolId symbol) {
    const NodeId node = tree.child(parent, symbol);
    self.resize(tree.nodes().size());
    total.resize(tree.nodes().size());
    return node;
  }

  void sum_self_into_total() {
    total = self;
    for (auto id = static_cast<NodeId>(total.size() - 1); id != kNone; --id) {
      total[tree.nodes()[id].parent] += total[id];
    }
  }
};

// A follower outlasts a stretch in which its function happens not to run.
std::vector<bool> symbols_named(const NameTable& names, const std::string& name, bool following) {
  std::vector<bool> chosen(names.symbols().size());
  for (const SymbolId symbol : following ? names.matching(name) : names.find(name)) {
    chosen[symbol] = true;
  }
  return chosen;
}

// What the chosen functions call. A recursive stack counts once, from its outermost call.
WeighedTree callees_of(const StackProfile& profile, const std::vector<bool>& chosen) {
  const std::vector<CallTree::Node>& nodes = profile.tree.nodes();
  WeighedTree shown;
  std::vector<NodeId> copies(nodes.size(), kNone);
  for (NodeId id = 1; id < nodes.size(); ++id) {
    const NodeId above = copies[nodes[id].parent];
    if (above == kNone && !chosen[nodes[id].symbol]) continue;
    copies[id] = shown.child(above, nodes[id].symbol);
    shown.self[copies[id]] += profile.self[id];
  }
  shown.sum_self_into_total();
  return shown;
}

// Who calls the chosen functions, or with none chosen, each running one. A recursive stack counts
// once, from its innermost call.
WeighedTree callers_of(const StackProfile& profile, const std::vector<bool>& chosen,
                       std::uint32_t depth) {
  const std::vector<CallTree::Node>& nodes = profile.tree.nodes();
  const auto starts_at = [&](NodeId id) { return chosen.empty() || chosen[nodes[id].symbol]; };
  std::vector<Weight> weights = profile.self;
  for (auto id = static_cast<NodeId>(nodes.size() - 1); id != kNone; --id) {
    if (!starts_at(id)) weights[nodes[id].parent] += weights[id];
  }

  WeighedTree shown;
  for (NodeId id = 1; id < nodes.size(); ++id) {
    if (!starts_at(id) || weights[id].samples == 0) continue;
    NodeId copy = kNone;
    std::uint32_t level = 0;
    for (NodeId at = id; at != kNone && (depth == 0 || level < depth); at = nodes[at].parent) {
      copy = shown.child(copy, nodes[at].symbol);
      shown.total[copy] += weights[id];
      if (level++ == 0) shown.self[copy] += profile.self[id];
    }
  }
  return shown;
}

WeighedTree tree_for(const v1::TreeRequest& request, StackProfile& profile) {
  const auto named = [&](const std::string& name) {
    return symbols_named(profile.names, name, request.range().follow());
  };
  if (!request.callers().empty()) {
    return callers_of(profile, named(request.callers()), request.depth());
  }
  if (!request.callees().empty()) {
    return callees_of(profile, named(request.callees()));
  }
  if (request.bottom_up()) return callers_of(profile, {}, request.depth());
  WeighedTree shown{std::move(profile.tree), std::move(profile.self)};
  shown.sum_self_into_total();
  return shown;
}

// The nodes to show, each parent before its children and heavier siblings first. No child outweighs
// its parent, so the heaviest nodes always form a tree.
std::vector<NodeId> heaviest_nodes(const WeighedTree& shown, std::uint32_t limit,
                                   std::uint32_t depth) {
  const std::vector<CallTree::Node>& nodes = shown.tree.nodes();
  std::vector<std::uint32_t> levels(nodes.size());
  std::vector<NodeId> kept;
  for (NodeId id = 1; id < nodes.size(); ++id) {
    levels[id] = levels[nodes[id].parent] + 1;
    if (depth == 0 || levels[id] <= depth) kept.push_back(id);
  }
  const std::size_t count = limit == 0 ? kept.size() : std::min<std::size_t>(limit, kept.size());
  std::partial_sort(kept.begin(), kept.begin() + static_cast<std::ptrdiff_t>(count), kept.end(),
                    [&](NodeId a, NodeId b) {
                      return std::pair(shown.total[b].time, a) < std::pair(shown.total[a].time, b);
                    });
  kept.resize(count);
  return kept;
}

std::vector<NodeId> depth_first(const CallTree& tree, const std::vector<NodeId>& heaviest) {
  const std::vector<CallTree::Node>& nodes = tree.nodes();
  std::vector<NodeId> first_child(nodes.size(), kNone);
  std::vector<NodeId> next_sibling(nodes.size(), kNone);
  for (auto at = heaviest.rbegin(); at != heaviest.rend(); ++at) {
    next_sibling[*at] = std::exchange(first_child[nodes[*at].parent], *at);
  }
  std::vector<NodeId> order;
  for (std::vector<NodeId> pending{first_child[kNone]}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (id == kNone) continue;
    order.push_back(id);
    pending.push_back(next_sibling[id]);
    pending.push_back(first_child[id]);
  }
  return order;
}

}  // namespace

v1::TreeAnswer tree_view(const v1::TreeRequest& request, const Source& source) {
  if (!request.callees().empty() && (!request.callers().empty() || request.bottom_up())) {
    throw UsageError("a tree goes either up or down", "",
                     "use --callees without --callers and --bottom-up");
  }
  StackProfile profile = gather_stacks(source, request.filter());
  const WeighedTree shown = tree_for(request, profile);
  const std::vector<CallTree::Node>& nodes = shown.tree.nodes();

  v1::TreeAnswer answer;
  *answer.mutable_coverage() = profile.coverage;
  std::vector<std::uint32_t> row_of(nodes.size());
  for (const NodeId id :
       depth_first(shown.tree, heaviest_nodes(shown, request.limit(), request.depth()))) {
    row_of[id] = static_cast<std::uint32_t>(answer.rows_size());
    v1::TreeNode& row = *answer.add_rows();
    if (nodes[id].parent != kNone) row.set_parent(row_of[nodes[id].parent]);
    const Module& module = profile.names.module_at(nodes[id].symbol);
    row.set_name(profile.names.symbols()[nodes[id].symbol].name);
    row.set_module(module.name);
    row.set_kind(std::string(name_of(module.kind)));
    row.set_self(shown.self[id].samples);
    row.set_total(shown.total[id].samples);
    row.set_self_cores(cores_of(shown.self[id].time, profile.coverage));
    row.set_total_cores(cores_of(shown.total[id].time, profile.coverage));
  }
  answer.set_omitted(static_cast<std::uint32_t>(nodes.size() - 1) -
                     static_cast<std::uint32_t>(answer.rows_size()));
  return answer;
}

}  // namespace kheat
