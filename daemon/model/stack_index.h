#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "daemon/base/hash.h"
#include "daemon/base/id_index.h"
#include "daemon/model/catalog.h"

namespace kheat {

// Finds a node of a tree of stacks by its caller and frame. Stacks are added from the root, so most
// nodes directly follow their caller in the table. Only the others are hashed. One thread.
class StackIndex {
 public:
  void reserve(std::size_t branches) { branches_.reserve(branches); }

  // Appends the node if it is new.
  StackId intern(std::vector<StackNode>& nodes, StackNode node) {
    const auto next = static_cast<StackId>(nodes.size());
    const StackId following = node.caller + 1;
    if (following != next) {
      if (nodes[following] == node) return following;
      const StackId found = find_or_add(nodes, node, next);
      if (found != next) return found;
    }
    nodes.push_back(node);
    return next;
  }

  [[gnu::always_inline]] void prefetch(StackNode node) const { branches_.prefetch(hash_of(node)); }

  // Makes a node that is in the table already one that intern() finds.
  void add(const std::vector<StackNode>& nodes, StackId id) {
    if (nodes[id].caller + 1 != id) find_or_add(nodes, nodes[id], id);
  }

 private:
  static std::uint64_t hash_of(StackNode node) {
    return hash_words(id_pair(node.caller, node.frame));
  }

  StackId find_or_add(const std::vector<StackNode>& nodes, StackNode node, StackId next) {
    return branches_.find_or_add(
        hash_of(node), next, [&](StackId id) { return nodes[id] == node; },
        [&](StackId id) { return hash_of(nodes[id]); });
  }

  IdIndex branches_;
};

}  // namespace kheat
