#pragma once

#include <cstdint>
#include <memory>

#include "daemon/collect/cgroup_names.h"
#include "daemon/collect/kernel_frames.h"
#include "daemon/collect/user_stacks.h"
#include "daemon/kernel/raw_samples.h"
#include "daemon/model/catalog_builder.h"

namespace kheat {

// Turns the raw stacks and threads of one window into entries of its catalog. Collector thread
// only.
class Namer {
 public:
  Namer(const KernelCode& kernel, UserStacks& user, CgroupNames& cgroups,
        const CodeKeeper* keeper = nullptr);
  ~Namer();

  // User frames, then kernel frames, under a [truncated] root if either part is cut. Never kNone.
  // The user part must have been prepared. `samples` is what it counts for in the health counters.
  StackId stack(const RawStack& stack, std::uint64_t samples = 0);

  ThreadId thread(const RawThread& thread);

  // Who pays for a stack: see charging.h.
  ImageId charged(StackId stack);

  CatalogBuilder& catalog() { return catalog_; }

 private:
  StackId under_truncated_root(StackId stack);

  CatalogBuilder catalog_;
  KernelFrames kernel_;
  UserStacks& user_;
  CgroupNames& cgroups_;
  struct Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace kheat
