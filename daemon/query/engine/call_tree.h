#pragma once

#include <cstdint>
#include <vector>

#include "daemon/query/engine/names.h"
#include "daemon/query/engine/pair_index.h"

namespace kheat {

using NodeId = std::uint32_t;

// Stacks as paths of functions, merged across catalogs and native call sites. Node 0 is above the
// roots, and a parent's id is smaller than its children's. One thread.
class CallTree {
 public:
  struct Node {
    NodeId parent = kNone;
    SymbolId symbol = kNone;
  };

  NodeId child(NodeId parent, SymbolId symbol);
  // kNone if there is no such child.
  NodeId find(NodeId parent, SymbolId symbol) const { return children_.find(parent, symbol); }
  const std::vector<Node>& nodes() const { return nodes_; }

  // The stacks given to node_of() belong to this catalog, which `names` must have entered too.
  void enter(const Catalog& catalog);
  // One hash lookup for each stack node that is new in this catalog.
  NodeId node_of(StackId stack, NameTable& names);
  // Starts anew, in the same catalog.
  void clear();

 private:
  std::vector<Node> nodes_{Node{}};
  PairIndex children_;
  const Catalog* catalog_ = nullptr;
  std::vector<NodeId> by_stack_;
  std::vector<StackId> unseen_;
};

}  // namespace kheat
