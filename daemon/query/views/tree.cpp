#include <algorithm>
#include <utility>

#include "common/error.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/path_tree.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/engine/script_lines.h"
#include "daemon/query/views/views.h"

namespace kheat {
namespace {

constexpr std::uint32_t kScriptLinesOfTree = 5;

bool selects_kernel_work(const v1::Filter& filter) {
  return !filter.modules().empty() || !filter.subsystems().empty() || !filter.syscalls().empty() ||
         (filter.kernel() && !filter.user());
}

// Merges the rows' stacks in batches, and adds each batch to the tree that is shown.
class TreeGatherer : public RowSink {
 public:
  TreeGatherer(const v1::TreeRequest& request, std::size_t room)
      : request_(request),
        start_(request.callers().empty() ? request.callees() : request.callers()),
        room_(room),
        lists_script_lines_(start_.empty() && selects_kernel_work(request.filter())),
        shown_(request.limit(), request.depth(), room) {}

  // Scans again for as long as the weights are not exact: at most three times in all.
  v1::Coverage gather(const QueryInput& input) {
    v1::Coverage coverage = scan(input);
    if (choice_changed_) {
      shown_ = PathTree(request_.limit(), request_.depth(), room_);
      coverage = scan(input);
    }
    // With --follow, a stretch in which the function does not run is not an error.
    if (!start_.empty() && !request_.range().follow()) names_.find(start_);
    if (shown_.floor() == 0) return coverage;
    shown_.recount();
    return scan(input);
  }

  const PathTree& shown() const { return shown_; }
  const NameTable& names() const { return names_; }
  const ScriptLineTally& script_lines() const { return script_lines_; }
  // The roots that a request asks for are not split by line.
  bool has_whole_roots() const { return !start_.empty() || request_.bottom_up(); }

 private:
  v1::Coverage scan(const QueryInput& input) {
    script_lines_ = {};
    v1::Coverage coverage = scan_rows(input, request_.filter(), {.processes = false}, *this);
    add_batch();
    return coverage;
  }

  HostSum sums_hosts(const Measure& measure) const override {
    return rates_unless_counted(measure);
  }

  void enter(const Catalog& catalog) override {
    names_.enter(catalog);
    batch_.enter(catalog);
  }

  void leave(const Catalog& catalog) override { script_lines_.leave(catalog); }

  void add(const WindowRows& window, std::span<const Row> rows) override {
    for (const Row& row : rows) {
      if (lists_script_lines_) script_lines_.add(*window.catalog, row);
      const NodeId node = batch_.node_of(row.stack, names_);
      self_.resize(batch_.nodes().size());
      self_[node] += {row.weight.samples, row.weight.value};
      if (self_.size() > room_) add_batch();
    }
  }

  void add_batch() {
    choose();
    request_.callers().empty() && !request_.bottom_up() ? add_callees() : add_callers();
    batch_.clear();
    self_.assign(1, {});
  }

  // What a name means can depend on a function that only a later batch brings.
  void choose() {
    std::vector<bool> chosen(names_.symbols().size(), start_.empty());
    if (!start_.empty()) {
      for (const SymbolId symbol : names_.matching(start_)) chosen[symbol] = true;
      for (SymbolId id = 1; id < chosen.size(); ++id) chosen[id] = chosen[whole(id)];
    }
    choice_changed_ |= !std::equal(chosen_.begin(), chosen_.end(), chosen.begin());
    chosen_ = std::move(chosen);
  }

  SymbolId whole(SymbolId symbol) const { return names_.symbols()[symbol].function; }

  // What the chosen functions call. A recursive stack counts once, from its outermost call.
  void add_callees() {
    const std::vector<CallTree::Node>& nodes = batch_.nodes();
    std::vector<WeightSum> totals = self_;
    for (auto id = static_cast<NodeId>(nodes.size() - 1); id != kNone; --id) {
      totals[nodes[id].parent] += totals[id];
    }
    std::vector<bool> inside(nodes.size());
    std::vector<NodeId> copies(nodes.size(), kNone);
    for (NodeId id = 1; id < nodes.size(); ++id) {
      const auto [parent, symbol] = nodes[id];
      inside[id] = inside[parent] || chosen_[symbol];
      if (inside[parent] ? copies[parent] == kNone : !inside[id]) continue;
      const bool is_whole = !inside[parent] && has_whole_roots();
      copies[id] =
          shown_.add(copies[parent], is_whole ? whole(symbol) : symbol, self_[id], totals[id]);
    }
    shown_.stay_within_room();
  }

  // Who calls the chosen functions. A recursive stack counts once, from its innermost call.
  void add_callers() {
    const std::vector<CallTree::Node>& nodes = batch_.nodes();
    std::vector<WeightSum> weights = self_;
    for (auto id = static_cast<NodeId>(nodes.size() - 1); id != kNone; --id) {
      if (!chosen_[nodes[id].symbol]) weights[nodes[id].parent] += weights[id];
    }
    for (NodeId id = 1; id < nodes.size(); ++id) {
      if (!chosen_[nodes[id].symbol] || weights[id].empty()) continue;
      NodeId copy = shown_.add(kNone, whole(nodes[id].symbol), self_[id], weights[id]);
      std::uint32_t level = 1;
      for (NodeId at = nodes[id].parent; at != kNone && copy != kNone && level != request_.depth();
           at = nodes[at].parent, ++level) {
        copy = shown_.add(copy, nodes[at].symbol, {}, weights[id]);
      }
      shown_.stay_within_room();
    }
  }

  const v1::TreeRequest& request_;
  const std::string& start_;  // the function at the roots; empty for any
  const std::size_t room_;
  const bool lists_script_lines_;
  NameTable names_;
  ScriptLineTally script_lines_;
  std::vector<bool> chosen_;  // by symbol
  bool choice_changed_ = false;
  CallTree batch_;
  std::vector<WeightSum> self_{WeightSum{}};  // by node of the batch
  PathTree shown_;
};

// The nodes to show, each parent before its children and heavier siblings first. No child outweighs
// its parent, so the heaviest nodes always form a tree.
std::vector<NodeId> heaviest_nodes(const PathTree& shown, std::uint32_t limit,
                                   std::uint32_t depth) {
  const std::vector<PathTree::Node>& nodes = shown.nodes();
  std::vector<NodeId> kept;
  for (NodeId id = 1; id < nodes.size(); ++id) {
    // A node that is no heavier than the floor could be outranked by one that was dropped.
    if (shown.floor() != 0 && nodes[id].total.value <= shown.floor()) continue;
    if (depth == 0 || nodes[id].level <= depth) kept.push_back(id);
  }
  const std::size_t count = limit == 0 ? kept.size() : std::min<std::size_t>(limit, kept.size());
  std::partial_sort(kept.begin(), kept.begin() + static_cast<std::ptrdiff_t>(count), kept.end(),
                    [&](NodeId a, NodeId b) {
                      return std::pair(nodes[b].total.value, a) <
                             std::pair(nodes[a].total.value, b);
                    });
  kept.resize(count);
  return kept;
}

std::vector<NodeId> depth_first(const std::vector<CallTree::Node>& nodes,
                                const std::vector<NodeId>& heaviest) {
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

v1::TreeAnswer tree_view(const v1::TreeRequest& request, const QueryInput& input) {
  // A tree and a batch of this many nodes each take, together, about 20 MB.
  constexpr std::size_t kUsualRoom = 100'000;
  return tree_within(request, input, kUsualRoom);
}

v1::TreeAnswer tree_within(const v1::TreeRequest& request, const QueryInput& input,
                           std::size_t room) {
  if (!request.callees().empty() && (!request.callers().empty() || request.bottom_up())) {
    throw UsageError("a tree goes either up or down", "",
                     "use --callees without --callers and --bottom-up");
  }
  v1::TreeAnswer answer;
  TreeGatherer gatherer(request, room);
  v1::Coverage& coverage = *answer.mutable_coverage() = gatherer.gather(input);
  const PathTree& shown = gatherer.shown();
  const std::vector<CallTree::Node>& links = shown.links();

  std::vector<std::uint32_t> row_of(links.size());
  for (const NodeId id :
       depth_first(links, heaviest_nodes(shown, request.limit(), request.depth()))) {
    row_of[id] = static_cast<std::uint32_t>(answer.rows_size());
    v1::TreeNode& row = *answer.add_rows();
    if (links[id].parent != kNone) row.set_parent(row_of[links[id].parent]);
    const Module& module = gatherer.names().module_at(links[id].symbol);
    const Symbol& symbol = gatherer.names().symbols()[links[id].symbol];
    row.set_name(symbol.name);
    if (symbol.namesakes > 1) row.set_symbols(symbol.namesakes);
    row.set_module(module.name);
    if (symbol.builtin != kNone) row.set_builtin(gatherer.names().modules()[symbol.builtin].name);
    row.set_kind(std::string(gatherer.names().kind_at(links[id].symbol)));
    const bool is_whole = !row.has_parent() && gatherer.has_whole_roots();
    (is_whole ? symbol.place.at_start() : symbol.place).copy_to(row);
    const PathTree::Node& node = shown.nodes()[id];
    row.set_self(node.self.samples);
    row.set_total(node.total.samples);
    row.set_self_cores(cores_of(node.self.value, coverage));
    row.set_total_cores(cores_of(node.total.value, coverage));
    set_counts(node.self.value, node.total.value, coverage, row);
  }
  gatherer.script_lines().list(
      kScriptLinesOfTree, [&](std::int64_t value) { return cores_of(value, coverage); },
      *answer.mutable_script_lines());
  const auto rows = static_cast<std::uint32_t>(answer.rows_size());
  answer.set_omitted(static_cast<std::uint32_t>(shown.size_seen()) - rows);
  answer.set_omitted_at_least(!shown.is_whole());
  if (shown.floor() != 0 && rows < request.limit()) add_bound(coverage, Bound::tree_size);
  return answer;
}

}  // namespace kheat
