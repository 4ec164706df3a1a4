#include "daemon/collect/naming/namer.h"

#include <fmt/format.h>

#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>

#include "bpf/common/thread.h"
#include "daemon/arch/arch.h"
#include "daemon/collect/naming/entry_code.h"
#include "daemon/kernel/perf/stack_limit.h"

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
  boost::unordered_flat_map<std::uint64_t, bool> entry_code;  // by address
};

Namer::Namer(const KernelCode& kernel, UserStacks& user, CgroupNames& cgroups,
             const CodeCapture* capture)
    : StackNamer(kernel, capture),
      code_(kernel),
      user_(user),
      cgroups_(cgroups),
      cache_(std::make_unique<Cache>()) {}

Namer::~Namer() = default;

void Namer::count(std::optional<Bound> bound, std::uint64_t samples) {
  if (bound && samples > 0) bounds_[*bound] += samples;
}

// Few addresses occur next to the root, and nearly all of them lie beyond the entry code.
bool Namer::may_have_stale_user_frames(const RawStack& raw) {
  if (raw.user_end != USER_STACK_FRAME_POINTERS || raw.kernel.empty()) return false;
  if (raw.may_be_in_switch || raw.kernel.size() < 2) return true;
  const auto [known, is_new] = cache_->entry_code.try_emplace(raw.kernel[raw.kernel.size() - 2]);
  if (is_new) known->second = may_be_entry_code(known->first, code_);
  return known->second;
}

Namer::Stack Namer::stack(const RawStack& raw, std::uint64_t samples) {
  const UserStacks::Named user =
      may_have_stale_user_frames(raw)
          ? user_.name(without_stale_user_frames(raw, code_), samples, catalog())
          : user_.name(raw, samples, catalog());
  count(user.cut_by, samples);
  count(user.unnamed_by, samples);
  count(user.unmapped_by, samples);
  const bool is_whole = is_whole_in_kernel(raw);
  if (!is_whole) {
    const std::optional<Bound> cut_by = why_kernel_stack_is_cut(raw.kernel.size());
    if (cut_by != user.cut_by) count(cut_by, samples);
  }
  return on_top_of(user.stack, raw, is_whole);
}

LabelId Namer::task_name(const TaskName& name) {
  const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(name);
  LabelId& label = cache_->task_names[{words[0], words[1]}];
  if (label == kNone) label = catalog().label(text_of(name));
  return label;
}

// A thread with nothing but the cgroup's labels.
const Thread& Namer::member_of(std::uint64_t cgroup, std::uint32_t pid) {
  Thread& member = cache_->cgroups[cgroup];
  if (member.cgroup != kNone) return member;
  const CgroupNames::Names& names = cgroups_.names(cgroup, pid);
  member.cgroup = catalog().label(names.path);
  member.container = catalog().label(names.container);
  member.pod = catalog().label(names.pod);
  return member;
}

ThreadId Namer::thread(const RawThread& raw, std::uint64_t client) {
  return catalog().thread(describe(raw, client));
}

Thread Namer::describe(const RawThread& raw, std::uint64_t client) {
  if (raw.process.pid == 0) {
    const LabelId idle = catalog().label("idle");
    return {0, raw.tid, idle, idle, catalog().label("/")};
  }
  Thread thread = member_of(client != 0 ? client : raw.cgroup, raw.process.pid);
  thread.on_behalf = client != 0;
  thread.pid = raw.process.pid;
  thread.tid = raw.tid;
  if (raw.has_longer_name()) {
    thread.name = thread.process_name = catalog().label(raw.whole_name());
  } else {
    thread.process_name = task_name(raw.process_name);
    thread.name = task_name(raw.name);
  }
  return thread;
}

WorkId Namer::work(StackId stack, Context context, std::uint16_t system_call) {
  if (system_call == SYSTEM_CALL_UNKNOWN) return works().read(stack, context);
  const std::uint32_t number = system_call % SYSTEM_CALL_NATIVE;
  const auto [known, is_new] = cache_->system_calls.try_emplace(system_call);
  if (is_new) {
    known->second =
        catalog().label(system_call == SYSTEM_CALL_KILLED
                            ? kKilledEntry
                            : arch::name_of_system_call(number, system_call >= SYSTEM_CALL_32_BIT));
  }
  const WorkId work = works().read(stack, context, known->second);
  const Catalog& built = catalog().catalog();
  if (known->second != kNone || built.labels[built.works[work].entry] != kUnnamedCallEntry) {
    return work;
  }
  return works().read(stack, context, catalog().label(fmt::format("syscall {}", number)));
}

}  // namespace kheat
