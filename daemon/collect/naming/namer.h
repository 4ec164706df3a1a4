#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "daemon/collect/naming/cgroup_names.h"
#include "daemon/collect/naming/kernel_frames.h"
#include "daemon/collect/user_stacks.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/work.h"

namespace kheat {

// Turns the raw stacks and threads of one window into entries of its catalog. Collector thread
// only.
class Namer {
 public:
  Namer(const KernelCode& kernel, UserStacks& user, CgroupNames& cgroups,
        const CodeCapture* capture = nullptr);
  ~Namer();

  struct Stack {
    // User frames, then kernel frames, under a [truncated] root if either part is cut. Never kNone.
    StackId id = kNone;
    ImageId charged = kNone;           // who pays: see charging.h
    std::optional<Context> interrupt;  // the kind of interrupt that its frames show, if any
  };

  // UserStacks::prepare() must have seen the stack. `samples` is how many samples it counts as, in
  // the health counters and in bounds().
  Stack stack(const RawStack& raw, std::uint64_t samples = 0);

  // As stack(), for a stack that is already in the catalog and whose leaf is kernel code.
  Stack in_kernel(StackId stack);
  // `client` is the cgroup that a kernel thread worked for, or 0.
  ThreadId thread(const RawThread& thread, std::uint64_t client = 0);
  // `system_call` is a value of bpf/common/thread.h.
  WorkId work(StackId stack, Context context, std::uint16_t system_call = 0);

  CatalogBuilder& catalog() { return catalog_; }
  // For Window::bounds.
  const std::map<Bound, std::uint64_t>& bounds() const { return bounds_; }

 private:
  void count(std::optional<Bound> bound, std::uint64_t samples);
  StackId under_truncated_root(StackId stack);
  LabelId task_name(const TaskName& name);
  const Thread& member_of(std::uint64_t cgroup, std::uint32_t pid);

  CatalogBuilder catalog_;
  WorkReader works_{catalog_};
  const KernelCode& code_;
  KernelFrames kernel_;
  UserStacks& user_;
  CgroupNames& cgroups_;
  std::map<Bound, std::uint64_t> bounds_;
  struct Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace kheat
