#pragma once

#include <cstdint>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/query/engine/weight_sum.h"

namespace kheat {

// Finds the `total` of every function or image in one catalog: the weight of the stacks that it is
// on, each counted once however often it recurs. O(stack nodes), whatever the rows and depths.
// One thread. It keeps its buffers from one catalog to the next.
class StackTotals {
 public:
  void enter(const Catalog& catalog) {
    places_.assign(catalog.stacks.size(), 0);
    weights_.resize(1);
  }
  // For a row that is to be added soon.
  [[gnu::always_inline]] void prefetch(const Row& row) const {
    __builtin_prefetch(&places_[row.stack]);
  }
  void add(const Row& row) {
    std::uint32_t& place = places_[row.stack];
    if (place == 0) {
      place = static_cast<std::uint32_t>(weights_.size());
      weights_.emplace_back();
    }
    weights_[place] += {row.weight.samples, row.weight.value};
  }

  // Call only one of these three after each enter(): each overwrites the weights that were added.
  // Functions that share a key, as the copies of one function in two builds do, count as one.
  // `keys` has an entry for each function, and `totals` one for each key.
  void add_by_function(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                       std::vector<WeightSum>& totals);
  // `keys` has an entry for each frame.
  void add_by_frame(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                    std::vector<WeightSum>& totals);
  // `keys` has an entry for each image. As in images_on_stack(), the code that an interrupt
  // displaced is left out.
  void add_by_image(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                    std::vector<WeightSum>& totals);
  // After add_by_image(): the same for parts of images. `keys` has an entry for each function, and
  // the entry of `totals` for kNone means nothing.
  void add_parts(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                 std::vector<WeightSum>& totals);

 private:
  struct Node {
    WeightSum weight;  // its own, and after link() its callees' too
    StackId first_callee = kNone;
    StackId next_sibling = kNone;
    StackId caller = kNone;
    std::uint32_t key = kNone;
  };

  StackId add_depth_first(const Catalog& catalog, const std::vector<std::uint32_t>& keys,
                          std::vector<WeightSum>& totals);
  void start_nodes(StackId first);
  void link(StackId id, StackId caller, std::uint32_t key);
  void walk(std::vector<WeightSum>& totals);

  std::vector<std::uint32_t> places_;            // by stack, in weights_
  std::vector<WeightSum> weights_{WeightSum{}};  // the first is that of every stack without rows
  std::vector<Node> nodes_;
  std::vector<std::uint32_t> on_path_;  // by key
};

}  // namespace kheat
