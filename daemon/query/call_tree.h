#pragma once

#include <cstdint>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/query/names.h"
#include "daemon/query/pair_index.h"
#include "daemon/query/source.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

using NodeId = std::uint32_t;

// Stacks as paths of functions, merged across catalogs and call sites. Node 0 is above the roots,
// and a parent's id is smaller than its children's. One thread.
class CallTree {
 public:
  struct Node {
    NodeId parent = kNone;
    SymbolId symbol = kNone;
  };

  // The most nodes that one query may make. Beyond it, child() throws Error.
  static constexpr std::size_t kMostNodes = 4'000'000;

  NodeId child(NodeId parent, SymbolId symbol);
  const std::vector<Node>& nodes() const { return nodes_; }

  // The stacks given to node_of() belong to this catalog, which `names` must have entered too.
  void enter(const Catalog& catalog);
  // One hash lookup for each stack node that is new in this catalog.
  NodeId node_of(StackId stack, NameTable& names);

 private:
  std::vector<Node> nodes_{Node{}};
  PairIndex children_;
  const Catalog* catalog_ = nullptr;
  std::vector<NodeId> by_stack_;
  std::vector<StackId> unseen_;
};

// The weight of every distinct stack in a range.
struct StackProfile {
  v1::Coverage coverage;
  NameTable names;
  CallTree tree;
  std::vector<Weight> self;  // by node: the samples whose stack ends there
};

StackProfile gather_stacks(const Source& source, const v1::Filter& filter);

}  // namespace kheat
