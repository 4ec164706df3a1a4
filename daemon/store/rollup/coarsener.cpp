#include "daemon/store/rollup/coarsener.h"

#include "daemon/model/charging.h"

namespace kheat {
namespace {

// A function's part in an outline is its image, unless one of these bits marks it out.
constexpr std::uint32_t kOrdinaryPart = 1U << 29U;
constexpr std::uint32_t kTruncatedPart = 1U << 30U;
constexpr std::uint32_t kInterruptPart = 1U << 31U;

// The catalog grows while it is being coarsened, so memos do too.
std::uint32_t& memo_slot(std::vector<std::uint32_t>& memo, std::uint32_t id) {
  if (id >= memo.size()) memo.resize(id + id / 2 + 1);
  return memo[id];
}

template <typename Make>
std::uint32_t remembered(std::vector<std::uint32_t>& memo, std::uint32_t id, Make make) {
  if (memo_slot(memo, id) == 0) {
    const std::uint32_t made = make();
    memo[id] = made;
  }
  return memo[id];
}

}  // namespace

// Works from the root down, so that `step` gets the result for each node's caller.
template <typename Step>
std::uint32_t Coarsener::along_stack(Memo& memo, StackId stack, Step step) {
  StackId at = stack;
  for (; memo_slot(memo, at) == 0 && at != kNone; at = builder_.catalog().stacks[at].caller) {
    pending_.push_back(at);
  }
  std::uint32_t result = memo[at];
  for (; !pending_.empty(); pending_.pop_back()) {
    result = memo[pending_.back()] = step(result, builder_.catalog().function_of(pending_.back()));
  }
  return result;
}

StackId Coarsener::functions_only(StackId stack) {
  return along_stack(functions_only_, stack, [&](StackId caller, FunctionId function) {
    return builder_.stack(caller, anywhere_in(function));
  });
}

std::uint32_t Coarsener::part_of(FunctionId function) {
  return remembered(parts_, function, [&] {
    const Function& entry = builder_.catalog().functions[function];
    const bool core = builder_.catalog().images[entry.image].kind == ImageKind::vmlinux;
    if (core && interrupt_opened_by(entry.name)) return kInterruptPart | function;
    return (entry.name == kTruncatedName ? kTruncatedPart : kOrdinaryPart) | entry.image;
  });
}

std::uint32_t Coarsener::shape_of(StackId stack) {
  return along_stack(shape_ids_, stack, [&](std::uint32_t caller, FunctionId function) {
    const std::uint32_t part = part_of(function);
    if (shapes_[caller].part == part) return caller;
    const bool enters = (part & kInterruptPart) != 0;
    const auto [found, added] =
        next_shape_.try_emplace(std::uint64_t{enters ? 0 : caller} << 32U | part,
                                static_cast<std::uint32_t>(shapes_.size()));
    if (added) shapes_.push_back({part, enters ? function : shapes_[caller].interrupt_entry});
    return found->second;
  });
}

StackId Coarsener::outline(StackId stack) {
  Shape& shape = shapes_[shape_of(stack)];
  if (shape.outline != kNone || stack == kNone) return shape.outline;
  if (shape.interrupt_entry != kNone) {
    shape.outline = builder_.stack(kNone, anywhere_in(shape.interrupt_entry));
  }
  if ((shape.part & kInterruptPart) != 0) return shape.outline;
  std::vector<ImageId> images;
  images_on_stack(builder_.catalog(), stack, images);
  for (auto image = images.rbegin(); image != images.rend(); ++image) {
    shape.outline = builder_.stack(shape.outline, other_in(*image));
  }
  return shape.outline;
}

StackId Coarsener::outline_and_leaf(StackId stack) {
  return remembered(with_leaf_, stack, [&] {
    const StackId callers = outline(stack);
    const FunctionId leaf = builder_.catalog().function_of(stack);
    if (builder_.catalog().function_of(callers) == leaf) return callers;
    return builder_.stack(callers, anywhere_in(leaf));
  });
}

FrameId Coarsener::anywhere_in(FunctionId function) {
  return remembered(anywhere_, function, [&] { return builder_.frame(function, kAnyOffset); });
}

FrameId Coarsener::other_in(ImageId image) {
  return remembered(other_, image, [&] {
    return anywhere_in(builder_.function({.image = image, .name = std::string(kOtherName)}));
  });
}

ThreadId Coarsener::process(ThreadId thread) {
  return remembered(process_, thread, [&] {
    const Thread old = builder_.catalog().threads[thread];
    return builder_.thread(
        {.pid = old.pid, .process_name = old.process_name, .cgroup = old.cgroup});
  });
}

ThreadId Coarsener::process_name(ThreadId thread) {
  return remembered(process_name_, thread, [&] {
    const Thread old = builder_.catalog().threads[thread];
    return builder_.thread({.process_name = old.process_name, .cgroup = old.cgroup});
  });
}

ThreadId Coarsener::at_resolution(ThreadId thread, const Resolution& resolution) {
  if (!resolution.pids) return process_name(thread);
  return resolution.threads ? thread : process(thread);
}

ThreadId Coarsener::other_process() {
  if (other_process_ == kNone) {
    const LabelId other = builder_.label(kOtherName);
    other_process_ = builder_.thread({.process_name = other, .cgroup = other});
  }
  return other_process_;
}

}  // namespace kheat
