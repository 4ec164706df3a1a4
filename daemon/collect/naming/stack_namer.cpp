#include "daemon/collect/naming/stack_namer.h"

#include <vector>

#include "daemon/model/charging.h"

namespace kheat {

StackId StackNamer::under_truncated_root(StackId stack) {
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

StackNamer::Stack StackNamer::on_top_of(StackId user, const RawStack& raw, bool is_whole) {
  StackId callers = user;
  if (raw.kernel.empty()) {
    if (callers == kNone) callers = catalog_.stack(kNone, catalog_.marker(kUnknownName, false));
    return {callers, catalog_.catalog().image_of(callers)};
  }
  if (!is_whole) {
    // One [truncated] marker is the root. A second stands between the user and the kernel frames,
    // so that no call is shown across the cut.
    if (callers != kNone) callers = under_truncated_root(callers);
    callers = catalog_.stack(callers, catalog_.marker(kTruncatedName, true));
  }
  const KernelFrames::Appended named = kernel_.append(callers, raw);
  return named.is_plain ? Stack{named.stack, kernel_.vmlinux()} : in_kernel(named.stack);
}

StackNamer::Stack StackNamer::in_kernel(StackId stack) {
  const ImageId owner = nearest_owner(catalog_.catalog(), stack);
  return {stack, owner != kNone ? owner : kernel_.vmlinux(),
          interrupt_context(catalog_.catalog(), stack)};
}

}  // namespace kheat
