#include "daemon/collect/naming/namer.h"

#include <fmt/format.h>

#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "bpf/common/thread.h"
#include "daemon/arch/arch.h"
#include "daemon/collect/naming/entry_code.h"
#include "daemon/kernel/perf/stack_limit.h"
#include "daemon/model/charging.h"

namespace kheat {
namespace {

constexpr std::string_view kKilledEntry = "[fatal signal]";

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
  boost::unordered_flat_map<std::uint64_t, Thread> cgroups;
  boost::unordered_flat_map<std::uint16_t, LabelId> system_calls;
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
  count(user.unmapped_by, samples);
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

// A thread with nothing but the cgroup's labels.
const Thread& Namer::member_of(std::uint64_t cgroup, std::uint32_t pid) {
  Thread& member = cache_->cgroups[cgroup];
  if (member.cgroup != kNone) return member;
  const CgroupNames::Names& names = cgroups_.names(cgroup, pid);
  member.cgroup = catalog_.label(names.path);
  member.container = catalog_.label(names.container);
  member.pod = catalog_.label(names.pod);
  return member;
}

ThreadId Namer::thread(const RawThread& raw, std::uint64_t client) {
  if (raw.process.pid == 0) {
    const LabelId idle = catalog_.label("idle");
    return catalog_.thread({0, raw.tid, idle, idle, catalog_.label("/")});
  }
  Thread thread = member_of(client != 0 ? client : raw.cgroup, raw.process.pid);
  thread.on_behalf = client != 0;
  thread.pid = raw.process.pid;
  thread.tid = raw.tid;
  if (raw.has_longer_name()) {
    thread.name = thread.process_name = catalog_.label(raw.whole_name());
  } else {
    thread.process_name = task_name(raw.process_name);
    thread.name = task_name(raw.name);
  }
  return catalog_.thread(thread);
}

WorkId Namer::work(StackId stack, Context context, std::uint16_t system_call) {
  if (system_call == SYSTEM_CALL_UNKNOWN) return works_.read(stack, context);
  const std::uint32_t number = system_call % SYSTEM_CALL_NATIVE;
  const auto [known, is_new] = cache_->system_calls.try_emplace(system_call);
  if (is_new) {
    known->second =
        catalog_.label(system_call == SYSTEM_CALL_KILLED
                           ? kKilledEntry
                           : arch::name_of_system_call(number, system_call >= SYSTEM_CALL_32_BIT));
  }
  const WorkId work = works_.read(stack, context, known->second);
  const Catalog& built = catalog_.catalog();
  if (known->second != kNone || built.labels[built.works[work].entry] != kUnnamedCallEntry) {
    return work;
  }
  return works_.read(stack, context, catalog_.label(fmt::format("syscall {}", number)));
}

}  // namespace kheat
