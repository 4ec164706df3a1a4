#include "daemon/collect/namer.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstring>
#include <vector>

#include "daemon/model/charging.h"

namespace kheat {
namespace {

std::string_view task_name_text(const TaskName& name) {
  return {name.data(), ::strnlen(name.data(), name.size())};
}

}  // namespace

struct Namer::Cache {
  struct NamedThread {
    RawThread raw;
    ThreadId id = kNone;
  };
  boost::unordered_flat_map<std::uint32_t, NamedThread> threads;  // the last seen with each tid
};

Namer::Namer(const KernelCode& kernel, UserStacks& user, CgroupNames& cgroups,
             const CodeKeeper* keeper)
    : kernel_(kernel, catalog_, keeper),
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

StackId Namer::stack(const RawStack& stack, std::uint64_t samples) {
  StackId named = stack.user.empty() ? kNone : user_.name(stack, samples, catalog_);
  if (!kernel_.is_whole(stack)) {
    // The second marker stands at the cut, so that no call is shown across it.
    if (named != kNone) named = under_truncated_root(named);
    named = catalog_.stack(named, catalog_.marker(kTruncatedName, true));
  }
  named = kernel_.append(named, stack);
  return named != kNone ? named : catalog_.stack(kNone, catalog_.marker(kUnknownName, false));
}

ThreadId Namer::thread(const RawThread& thread) {
  auto& [raw, id] = cache_->threads[thread.tid];
  if (id != kNone && raw == thread) return id;
  raw = thread;
  const bool is_idle = thread.process.pid == 0;
  const LabelId process_name =
      catalog_.label(is_idle ? "idle" : task_name_text(thread.process_name));
  const LabelId name = is_idle ? process_name : catalog_.label(task_name_text(thread.name));
  std::string_view path = is_idle ? "/" : kUnknownName;
  if (!is_idle && thread.cgroup != 0) path = cgroups_.path(thread.cgroup, thread.process.pid);
  const LabelId cgroup = catalog_.label(path);
  return id = catalog_.thread({thread.process.pid, thread.tid, process_name, name, cgroup});
}

ImageId Namer::charged(StackId stack) {
  const Catalog& built = catalog_.catalog();
  const ImageId running = built.image_of(stack);
  if (!built.images[running].kernel) return running;
  const ImageId owner = nearest_owner(built, stack);
  return owner != kNone ? owner : kernel_.vmlinux();
}

}  // namespace kheat
