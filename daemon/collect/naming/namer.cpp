#include "daemon/collect/naming/namer.h"

#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "daemon/collect/naming/entry_code.h"
#include "daemon/kernel/perf/stack_limit.h"
#include "daemon/model/charging.h"

namespace kheat {
namespace {

// The limit, if any, that explains why a kernel stack of this depth does not reach its root.
std::optional<Bound> why_kernel_stack_is_cut(std::size_t depth) {
  if (depth >= PERF_MAX_STACK_DEPTH) return Bound::kernel_stack_depth;
  if (depth >= perf_stack_limit()) return Bound::perf_stack_depth;
  return std::nullopt;
}

}  // namespace

struct Namer::Cache {
  // Many threads share each of these.
  boost::unordered_flat_map<std::pair<std::uint64_t, std::uint64_t>, LabelId> task_names;
  boost::unordered_flat_map<std::uint64_t, LabelId> cgroups;
};

Namer::Namer(const KernelCode& kernel, UserStacks& user, CgroupNames& cgroups,
             const CodeCapture* capture)
    : code_(kernel),
      kernel_(kernel, catalog_, capture),
      user_(user),
      cgroups_(cgroups),
      cache_(std::make_unique<Cache>()) {}

Namer::~Namer() = default;

StackId Namer::under_truncated_root(StackId stack) {
  const Catalog& built = catalog_.catalog();
  std::vector<FrameId> frames;
  for (StackId at = stack; at != kNone; at = built.stacks[at].caller) {
    if (built.functions[built.function_of(at)].name == kTruncatedName) return stack;
    frames.push_back(built.stacks[at].frame);
  }
  StackId rooted = catalog_.stack(kNone, catalog_.marker(kTruncatedName, false));
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    rooted = catalog_.stack(rooted, *frame);
  }
  return rooted;
}

void Namer::count(std::optional<Bound> bound, std::uint64_t samples) {
  if (bound && samples > 0) bounds_[*bound] += samples;
}

Namer::Stack Namer::stack(const RawStack& raw, std::uint64_t samples) {
  const UserStacks::Named user =
      user_.name(without_stale_user_frames(raw, code_), samples, catalog_);
  count(user.cut_by, samples);
  count(user.unnamed_by, samples);
  StackId callers = user.stack;
  if (raw.kernel.empty()) {
    if (callers == kNone) callers = catalog_.stack(kNone, catalog_.marker(kUnknownName, false));
    return {callers, catalog_.catalog().image_of(callers)};
  }
  if (!kernel_.is_whole(raw)) {
    const std::optional<Bound> cut_by = why_kernel_stack_is_cut(raw.kernel.size());
    if (cut_by != user.cut_by) count(cut_by, samples);
    // One [truncated] marker is the root. A second stands between the user and the kernel frames,
    // so that no call is shown across the cut.
    if (callers != kNone) callers = under_truncated_root(callers);
    callers = catalog_.stack(callers, catalog_.marker(kTruncatedName, true));
  }
  const KernelFrames::Appended named = kernel_.append(callers, raw);
  return named.is_plain ? Stack{named.stack, kernel_.vmlinux()} : in_kernel(named.stack);
}

Namer::Stack Namer::in_kernel(StackId stack) {
  const ImageId owner = nearest_owner(catalog_.catalog(), stack);
  return {stack, owner != kNone ? owner : kernel_.vmlinux(),
          interrupt_context(catalog_.catalog(), stack)};
}

LabelId Namer::task_name(const TaskName& name) {
  const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(name);
  LabelId& label = cache_->task_names[{words[0], words[1]}];
  if (label == kNone) label = catalog_.label(text_of(name));
  return label;
}

LabelId Namer::cgroup_of(const RawThread& thread) {
  LabelId& label = cache_->cgroups[thread.cgroup];
  if (label != kNone) return label;
  if (thread.cgroup == 0) return label = catalog_.label(kUnknownName);
  return label = catalog_.label(cgroups_.path(thread.cgroup, thread.process.pid));
}

ThreadId Namer::thread(const RawThread& thread) {
  if (thread.process.pid == 0) {
    const LabelId idle = catalog_.label("idle");
    return catalog_.thread({0, thread.tid, idle, idle, catalog_.label("/")});
  }
  return catalog_.thread({thread.process.pid, thread.tid, task_name(thread.process_name),
                          task_name(thread.name), cgroup_of(thread)});
}

}  // namespace kheat
