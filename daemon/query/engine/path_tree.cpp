#include "daemon/query/engine/path_tree.h"

#include <utility>

namespace kheat {
namespace {

// The room is at least this many nodes for each row shown. With less, floor() would rise to the
// weight of those rows.
constexpr std::size_t kRoomPerRow = 16;

std::uint32_t or_any(std::uint32_t most) { return most != 0 ? most : UINT32_MAX; }

}  // namespace

// A node comes with all those above it, so none lies deeper than the number of rows.
PathTree::PathTree(std::uint32_t limit, std::uint32_t depth, std::size_t least_room)
    : levels_shown_(std::min(or_any(limit), or_any(depth))),
      room_(limit == 0 && depth == 0 ? SIZE_MAX : std::max(least_room, kRoomPerRow * limit)),
      shows_all_(limit == 0) {}

NodeId PathTree::add(NodeId parent, SymbolId symbol, const WeightSum& self,
                     const WeightSum& total) {
  const std::uint32_t level = nodes_[parent].level + 1;
  if (level > or_any(most_levels_)) return kNone;
  const NodeId id = recounting_ ? tree_.find(parent, symbol) : tree_.child(parent, symbol);
  if (id == kNone) return kNone;
  if (id == nodes_.size()) nodes_.push_back({.total = {.value = floor_}, .level = level});
  nodes_[id].self += self;
  nodes_[id].total += total;
  return id;
}

void PathTree::stay_within_room() {
  if (recounting_ || nodes_.size() <= room_) return;
  size_seen_ = size_seen();
  if (is_whole()) {
    most_levels_ = levels_shown_;
    keep_only([this](const Node& node) { return node.level <= most_levels_; });
  }
  if (!shows_all_ && nodes_.size() > room_ / 2) drop_lighter_half();
}

void PathTree::drop_lighter_half() {
  std::vector<std::int64_t> values;
  values.reserve(nodes_.size());
  for (NodeId id = 1; id < nodes_.size(); ++id) {
    // A child that came later started at a higher floor, but cannot outweigh its parent.
    const NodeId parent = links()[id].parent;
    std::int64_t& value = nodes_[id].total.value;
    if (parent != kNone) value = std::min(value, nodes_[parent].total.value);
    values.push_back(value);
  }
  const auto middle = values.end() - static_cast<std::ptrdiff_t>(room_ / 2);
  std::nth_element(values.begin(), middle, values.end());
  // Above 0, so that floor() tells whether anything was dropped.
  floor_ = std::max({floor_, *middle, std::int64_t{1}});
  keep_only([this](const Node& node) { return node.total.value > floor_; });
}

// No node may be kept without its parent.
template <typename Keep>
void PathTree::keep_only(Keep keep) {
  const CallTree old = std::exchange(tree_, {});
  std::vector<NodeId> moved(nodes_.size(), kNone);
  for (NodeId id = 1; id < moved.size(); ++id) {
    if (!keep(nodes_[id])) continue;
    moved[id] = tree_.child(moved[old.nodes()[id].parent], old.nodes()[id].symbol);
    nodes_[moved[id]] = nodes_[id];
  }
  nodes_.resize(tree_.nodes().size());
}

void PathTree::recount() {
  recounting_ = true;
  for (Node& node : nodes_) node = {.level = node.level};
}

}  // namespace kheat
