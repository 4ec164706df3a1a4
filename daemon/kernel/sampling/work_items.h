#pragma once

#include <string_view>

struct work_layouts;

namespace kheat {

// Tells the sampler where dm-crypt and btrfs keep the cgroup of a work item. They may be modules
// that are loaded after the sampler, so libbpf cannot do that. Collector thread only.
class WorkItems {
 public:
  // A worker of this queue was sampled. The first of each module's costs one reading of the
  // kernel's BTF. Where that lacks the module's types, its part of `layouts` stays 0.
  void learn(std::string_view queue, work_layouts& layouts);

 private:
  bool tried_crypt_ = false;
  bool tried_btrfs_ = false;
};

}  // namespace kheat
