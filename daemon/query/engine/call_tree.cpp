#include "daemon/query/engine/call_tree.h"

#include <algorithm>

namespace kheat {

NodeId CallTree::child(NodeId parent, SymbolId symbol) {
  NodeId& id = children_(parent, symbol);
  if (id != kNone) return id;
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
    node = by_stack_[*at] = child(node, names.symbol_in_stack(catalog_->stacks[*at].frame));
  }
  return node;
}

void CallTree::clear() {
  nodes_.resize(1);
  children_.clear();
  std::fill(by_stack_.begin(), by_stack_.end(), kNone);
}

}  // namespace kheat
