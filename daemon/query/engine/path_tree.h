#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "daemon/query/engine/call_tree.h"
#include "daemon/query/engine/weight_sum.h"

namespace kheat {

// The tree that `kheat tree` shows, whose paths may run down the stacks or up them. A long range
// can have millions of paths, of which only the heaviest are shown, so it finds those in bounded
// memory.
//
// It holds every path until it outgrows its room. From then on it drops the levels that cannot be
// shown, and if that is not enough, the lighter half of its nodes. A path that was dropped may come
// again, so a new node starts at floor(), the weight at or below which nodes were dropped. Weights
// are then upper bounds, and no missing path weighs more than floor(). After recount(), a second
// scan makes the weights exact again.
//
// One tree query owns it, on one thread. Adding a node costs one hash lookup, and each pruning one
// pass over the nodes. A request without a limit is pruned only by depth, so its memory has no
// bound.
class PathTree {
 public:
  struct Node {
    WeightSum self;
    WeightSum total;
    std::uint32_t level = 0;  // 1 for a root
  };

  // `limit` nodes and `depth` levels will be shown; 0 means any number.
  PathTree(std::uint32_t limit, std::uint32_t depth, std::size_t least_room);

  // Adds to a child of `parent`, and returns that. kNone if the tree does not keep it.
  NodeId add(NodeId parent, SymbolId symbol, const WeightSum& self, const WeightSum& total);

  // Call it between paths: it changes the ids.
  void stay_within_room();

  // Zeroes the weights and stops adding nodes. The caller then adds every path once more.
  void recount();

  const std::vector<CallTree::Node>& links() const { return tree_.nodes(); }
  const std::vector<Node>& nodes() const { return nodes_; }
  std::int64_t floor() const { return floor_; }
  bool is_whole() const { return most_levels_ == 0; }
  // How many nodes the whole tree has; at least how many, if this one is not whole.
  std::size_t size_seen() const { return std::max(size_seen_, nodes_.size() - 1); }

 private:
  template <typename Keep>
  void keep_only(Keep keep);
  void drop_lighter_half();

  std::uint32_t levels_shown_;
  std::size_t room_;
  bool shows_all_;

  CallTree tree_;
  std::vector<Node> nodes_{Node{}};
  std::uint32_t most_levels_ = 0;  // 0 while it is whole
  std::int64_t floor_ = 0;
  std::size_t size_seen_ = 0;
  bool recounting_ = false;
};

}  // namespace kheat
