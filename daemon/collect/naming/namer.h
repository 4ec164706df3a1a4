#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "daemon/collect/naming/cgroup_names.h"
#include "daemon/collect/naming/stack_namer.h"
#include "daemon/collect/user_stacks.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/symbols/kernel/kernel_code.h"

namespace kheat {

// Turns the raw stacks and threads of one window into entries of its catalog. Collector thread
// only.
class Namer : public StackNamer {
 public:
  Namer(const KernelCode& kernel, UserStacks& user, CgroupNames& cgroups,
        const CodeCapture* capture = nullptr);
  ~Namer();

  // UserStacks::prepare() must have seen the stack. `samples` is how many samples it counts as, in
  // the health counters and in take_bounds().
  Stack stack(const RawStack& raw, std::uint64_t samples = 0);

  // `client` is the cgroup that a kernel thread worked for, or 0.
  ThreadId thread(const RawThread& thread, std::uint64_t client = 0);
  // The same thread with its labels in the catalog, for a caller that adds many at once.
  Thread describe(const RawThread& thread, std::uint64_t client = 0);
  // `system_call` is a value of bpf/common/thread.h.
  WorkId work(StackId stack, Context context, std::uint16_t system_call = 0);

  // What has hurt the samples since the last call, for a window or a table.
  std::map<Bound, std::uint64_t> take_bounds() { return std::exchange(bounds_, {}); }

 private:
  void count(std::optional<Bound> bound, std::uint64_t samples);
  bool may_have_stale_user_frames(const RawStack& raw);
  LabelId task_name(const TaskName& name);
  const Thread& member_of(std::uint64_t cgroup, std::uint32_t pid);

  const KernelCode& code_;
  UserStacks& user_;
  CgroupNames& cgroups_;
  std::map<Bound, std::uint64_t> bounds_;
  struct Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace kheat
