#include "daemon/query/call_tree.h"

#include <fmt/core.h>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/scan.h"

namespace kheat {
namespace {

class StackGatherer : public RowSink {
 public:
  explicit StackGatherer(StackProfile& profile) : profile_(profile) {}

  void enter(const Catalog& catalog) override {
    profile_.names.enter(catalog);
    profile_.tree.enter(catalog);
  }

  void add(const Window& /*window*/, std::span<const Row> rows) override {
    for (const Row& row : rows) {
      const NodeId node = profile_.tree.node_of(row.stack, profile_.names);
      if (node >= profile_.self.size()) profile_.self.resize(profile_.tree.nodes().size());
      profile_.self[node] += row.weight;
    }
  }

 private:
  StackProfile& profile_;
};

}  // namespace

NodeId CallTree::child(NodeId parent, SymbolId symbol) {
  NodeId& id = children_(parent, symbol);
  if (id != kNone) return id;
  if (nodes_.size() >= kMostNodes) {
    throw Error("the call tree is too large",
                fmt::format("it has more than {} nodes", with_commas(kMostNodes)),
                "narrow the range, or add a filter such as --module or --comm");
  }
  nodes_.push_back({parent, symbol});
  return id = static_cast<NodeId>(nodes_.size() - 1);
}

void CallTree::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  by_stack_.assign(catalog.stacks.size(), kNone);
}

NodeId CallTree::node_of(StackId stack, NameTable& names) {
  unseen_.clear();
  for (; stack != kNone && by_stack_[stack] == kNone; stack = catalog_->stacks[stack].caller) {
    unseen_.push_back(stack);
  }
  NodeId node = by_stack_[stack];
  for (auto at = unseen_.rbegin(); at != unseen_.rend(); ++at) {
    node = by_stack_[*at] = child(node, names.symbol_of(catalog_->function_of(*at)));
  }
  return node;
}

StackProfile gather_stacks(const Source& source, const v1::Filter& filter) {
  StackProfile profile;
  StackGatherer gatherer(profile);
  profile.coverage = scan_rows(source, filter, {.processes = false}, gatherer);
  profile.self.resize(profile.tree.nodes().size());
  return profile;
}

}  // namespace kheat
