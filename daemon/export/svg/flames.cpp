#include "daemon/export/svg/flames.h"

#include <algorithm>
#include <functional>

#include "common/source_place.h"
#include "daemon/export/stack_heads.h"
#include "daemon/query/engine/call_tree.h"
#include "daemon/query/engine/scan.h"

namespace kheat {
namespace {

// A browser takes seconds to draw many more.
constexpr std::size_t kMostFlames = 20'000;
// In the tree of flames, this marks a head's number in place of a symbol.
constexpr SymbolId kHeadMark = 1U << 31U;

class FlameTally : public RowSink {
 public:
  explicit FlameTally(StackHeads& heads) : heads_(heads) {}

  bool shows_subsystems() const override { return heads_.shows_subsystems(); }

  HostSum sums_hosts(const Measure& measure) const override {
    return rates_unless_counted(measure);
  }
  void enter_host(const ScannedHost& host) override { heads_.enter_host(host.name); }

  void enter(const Catalog& catalog) override {
    names_.enter(catalog);
    stacks_.enter(catalog);
    heads_.enter(catalog);
  }

  void add(const WindowRows& /*window*/, std::span<const Row> rows) override {
    for (const Row& row : rows) {
      const NodeId node = node_of(heads_.head_of(row), stacks_.node_of(row.stack, names_));
      totals_.resize(tree_.nodes().size());
      totals_[node] += {row.weight.samples, row.weight.value};
    }
  }

  std::vector<Flame> finish() {
    for (std::size_t node = totals_.size(); node-- > 1;) {
      totals_[tree_.nodes()[node].parent] += totals_[node];
    }
    const std::int64_t too_light = heaviest_left_out();
    std::vector<std::vector<NodeId>> callees(totals_.size());
    for (NodeId node = 1; node < totals_.size(); ++node) {
      if (totals_[node].value > too_light) callees[tree_.nodes()[node].parent].push_back(node);
    }
    std::vector<Flame> boxes;
    std::vector<std::pair<Flame, NodeId>> pending{{{.name = "all", .weight = totals_[0]}, 0}};
    while (!pending.empty()) {
      const NodeId node = pending.back().second;
      const Flame& caller = boxes.emplace_back(std::move(pending.back().first));
      pending.pop_back();
      const auto first = static_cast<std::ptrdiff_t>(pending.size());
      for (const NodeId callee : callees[node]) pending.emplace_back(flame_of(callee), callee);
      std::sort(pending.begin() + first, pending.end(),
                [](const auto& a, const auto& b) { return a.first.name > b.first.name; });
      std::int64_t start = caller.start;
      for (auto next = pending.rbegin(); next != pending.rend() - first; ++next) {
        next->first.level = caller.level + 1;
        next->first.start = std::exchange(start, start + next->first.weight.value);
      }
    }
    return boxes;
  }

 private:
  NodeId node_of(std::uint32_t head, NodeId stack) {
    std::vector<NodeId> unseen;
    for (; stack != kNone && nodes_.find(head, stack) == kNone;
         stack = stacks_.nodes()[stack].parent) {
      unseen.push_back(stack);
    }
    NodeId node = stack != kNone ? nodes_.find(head, stack) : tree_.child(kNone, kHeadMark | head);
    for (auto next = unseen.rbegin(); next != unseen.rend(); ++next) {
      nodes_(head, *next) = node = tree_.child(node, stacks_.nodes()[*next].symbol);
    }
    return node;
  }

  std::int64_t heaviest_left_out() const {
    if (totals_.size() <= kMostFlames) return 0;
    std::vector<std::int64_t> values;
    values.reserve(totals_.size());
    for (const WeightSum& total : totals_) values.push_back(total.value);
    std::ranges::nth_element(values, values.begin() + kMostFlames, std::greater());
    return values[kMostFlames];
  }

  Flame flame_of(NodeId node) const {
    const SymbolId id = tree_.nodes()[node].symbol;
    if ((id & kHeadMark) != 0) {
      return {.name = heads_.text(id ^ kHeadMark), .weight = totals_[node]};
    }
    const Symbol& symbol = names_.symbols()[id];
    const Module& home = names_.modules()[symbol.builtin != kNone ? symbol.builtin : symbol.module];
    Flame flame{.name = name_with_place(symbol.name, symbol.place.file, symbol.place.line),
                .weight = totals_[node]};
    if (home.kind == ImageKind::unknown) return flame;
    flame.module = home.name;
    if (home.kind == ImageKind::user) {
      flame.kind = symbol.is_script() ? Flame::Kind::script : Flame::Kind::user;
    } else {
      flame.kind = home.kind == ImageKind::vmlinux ? Flame::Kind::kernel : Flame::Kind::module;
    }
    return flame;
  }

  StackHeads& heads_;
  NameTable names_;
  CallTree stacks_;
  CallTree tree_;    // of heads, and the stacks under each
  PairIndex nodes_;  // of that tree, by head and stack
  std::vector<WeightSum> totals_{WeightSum{}};
};

}  // namespace

Flames lay_out_flames(v1::Filter filter, const QueryInput& input, std::string_view by) {
  StackHeads heads(by, filter, input);
  FlameTally tally(heads);
  Flames flames{scan_rows(input, filter, heads.needs(), tally)};
  flames.boxes = tally.finish();
  return flames;
}

}  // namespace kheat
