#include "daemon/fold/coarsener.h"

#include <algorithm>
#include <utility>

#include "daemon/model/frame_roles.h"
#include "daemon/model/owner.h"

namespace kheat {
namespace {

// A part is what a frame contributes to an outline: one of these bits, with the function's id for
// an interrupt's entry, or else with the id of the [other] frame that stands for it.
constexpr std::uint32_t kOrdinaryPart = 1U << 29U;
constexpr std::uint32_t kTruncatedPart = 1U << 30U;
constexpr std::uint32_t kInterruptPart = 1U << 31U;
// In a tree of stacks, about this many nodes follow their caller directly for each that does not.
constexpr std::size_t kNodesPerBranch = 8;

// What a thread keeps when it becomes its process.
std::array<std::uint32_t, 6> coarse_key(const Thread& t) {
  return {t.pid, t.process_name, t.cgroup, t.container, t.pod, t.on_behalf ? 1U : 0U};
}

template <typename Entry>
std::uint32_t appended(std::vector<Entry>& table, Entry entry) {
  table.push_back(std::move(entry));
  return static_cast<std::uint32_t>(table.size() - 1);
}

template <typename Entry>
std::uint32_t found_or_appended(std::vector<Entry>& table, Entry entry) {
  const auto found = std::ranges::find(table, entry);
  return found == table.end() ? appended(table, std::move(entry))
                              : static_cast<std::uint32_t>(found - table.begin());
}

// The catalog grows while it is being coarsened, so memos do too.
template <typename Make>
[[gnu::noinline]] std::uint32_t remember(std::vector<std::uint32_t>& memo, std::uint32_t id,
                                         Make make) {
  const std::uint32_t made = make();
  if (id >= memo.size()) memo.resize(2 * id + 1);
  return memo[id] = made;
}

template <typename Make>
std::uint32_t remembered(std::vector<std::uint32_t>& memo, std::uint32_t id, Make make) {
  return id < memo.size() && memo[id] != 0 ? memo[id] : remember(memo, id, make);
}

}  // namespace

Coarsener::Coarsener(Catalog catalog)
    : catalog_(std::move(catalog)), anywhere_(catalog_.functions.size()) {
  has_scripts_ = std::ranges::any_of(catalog_.functions, [](const Function& function) {
    return function.language != Language::native;
  });
  index_coarse_entries();
}

void Coarsener::index_coarse_entries() {
  std::vector<bool> is_coarse(catalog_.frames.size());
  bool any = false;
  for (FrameId id = 1; id < catalog_.frames.size(); ++id) {
    const Frame& frame = catalog_.frames[id];
    if (frame.offset != kAnyOffset) continue;
    any = is_coarse[id] = true;
    (frame.line != 0 ? coarse_lines_[id_pair(frame.function, frame.line)]
                     : anywhere_[frame.function]) = id;
    const Function& function = catalog_.functions[frame.function];
    if (function.name == kOtherName) other_at_home_[home_of(frame.function)] = id;
  }
  for (StackId id = 1; any && id < catalog_.stacks.size(); ++id) {
    if (is_coarse[catalog_.stacks[id].frame]) coarse_stacks_.add(catalog_.stacks, id);
  }
  for (ThreadId id = 0; id < catalog_.threads.size(); ++id) {
    const Thread& thread = catalog_.threads[id];
    if (thread.tid != 0 || thread.name != kNone) continue;
    coarse_threads_.try_emplace(coarse_key(thread), id);
  }
}

StackId Coarsener::functions_only(StackId stack) {
  if (functions_only_.size() == 1) {
    // Room costs nothing until it is used, and growing would copy the whole tree.
    functions_only_.reserve(catalog_.stacks.size());
    coarse_stacks_.reserve(catalog_.stacks.size() / kNodesPerBranch);
    catalog_.stacks.reserve(2 * catalog_.stacks.size());
  }
  while (functions_only_.size() <= stack) {
    const StackNode node = catalog_.stacks[functions_only_.size()];
    const FrameId frame = without_offset(node.frame);
    functions_only_.push_back(coarse_stack(functions_only_[node.caller], frame));
  }
  return functions_only_[stack];
}

std::uint32_t Coarsener::part_of(FrameId frame) {
  return remembered(frame_parts_, frame, [&] {
    const FunctionId function = catalog_.frames[frame].function;
    return remembered(function_parts_, function, [&] {
      const FrameRole role = role_of(catalog_, function);
      if (opens_interrupt(role)) return kInterruptPart | function;
      return (role == FrameRole::cut ? kTruncatedPart : kOrdinaryPart) | other_beside(function);
    });
  });
}

std::uint32_t Coarsener::shape_of(StackId stack) {
  if (shape_ids_.size() == 1) shape_ids_.reserve(catalog_.stacks.size());
  while (shape_ids_.size() <= stack) {
    const StackNode node = catalog_.stacks[shape_ids_.size()];
    const std::uint32_t caller = shape_ids_[node.caller];
    const std::uint32_t part = part_of(node.frame);
    if (shapes_[caller].part == part) {
      shape_ids_.push_back(caller);
      continue;
    }
    const bool enters = (part & kInterruptPart) != 0;
    std::uint32_t& shape = next_shape_[id_pair(enters ? 0 : caller, part)];
    if (shape == 0) {
      const FunctionId entry = enters ? part ^ kInterruptPart : shapes_[caller].interrupt_entry;
      shape = appended(shapes_, {part, entry});
    }
    shape_ids_.push_back(shape);
  }
  return shape_ids_[stack];
}

StackId Coarsener::outline(StackId stack) {
  const std::uint32_t id = shape_of(stack);
  Shape& shape = shapes_[id];
  if (shape.outline != kNone || stack == kNone) return shape.outline;
  if (shape.interrupt_entry != kNone) {
    shape.outline = coarse_stack(kNone, anywhere_in(shape.interrupt_entry));
  }
  if ((shape.part & kInterruptPart) != 0) return shape.outline;
  std::vector<FrameId> others;  // leaf first, as in images_on_stack()
  for (StackId at = stack; at != kNone; at = catalog_.stacks[at].caller) {
    const std::uint32_t part = part_of(catalog_.stacks[at].frame);
    if ((part & kTruncatedPart) != 0 && at != stack) continue;
    const FrameId other = other_beside(catalog_.function_of(at));
    if (std::ranges::find(others, other) == others.end()) others.push_back(other);
    if ((part & kInterruptPart) != 0) break;
  }
  for (auto other = others.rbegin(); other != others.rend(); ++other) {
    shape.outline = coarse_stack(shape.outline, *other);
  }
  return shape.outline;
}

StackId Coarsener::outline_and_leaf(StackId stack) {
  const StackId callers = outline(stack);
  const FunctionId leaf = catalog_.function_of(stack);
  return catalog_.function_of(callers) == leaf ? callers : coarse_stack(callers, anywhere_in(leaf));
}

StackId Coarsener::outline_script_and_leaf(StackId stack) {
  const FrameId script = innermost_script_frame(stack);
  if (script == kNone) return outline_and_leaf(stack);
  const FrameId home = other_beside(catalog_.frames[script].function);
  std::vector<FrameId> frames;  // leaf first
  const bool is_leaf = catalog_.stacks[stack].frame == script;
  for (StackId at = is_leaf ? outline(stack) : outline_and_leaf(stack); at != kNone;
       at = catalog_.stacks[at].caller) {
    const FrameId frame = catalog_.stacks[at].frame;
    if (frame == home && script != home) frames.push_back(without_offset(script));
    frames.push_back(frame);
  }
  StackId coarse = kNone;
  for (auto at = frames.rbegin(); at != frames.rend(); ++at) coarse = coarse_stack(coarse, *at);
  return coarse;
}

FrameId Coarsener::innermost_script_frame(StackId stack) {
  if (!has_scripts_) return kNone;
  while (script_frames_.size() <= stack) {
    const StackNode node = catalog_.stacks[script_frames_.size()];
    const Function& function = catalog_.functions[catalog_.frames[node.frame].function];
    script_frames_.push_back(function.language != Language::native ? node.frame
                                                                   : script_frames_[node.caller]);
  }
  return script_frames_[stack];
}

FrameId Coarsener::without_offset(FrameId frame) {
  const Frame fine = catalog_.frames[frame];
  if (fine.line == 0) return anywhere_in(fine.function);
  FrameId& coarse = coarse_lines_[id_pair(fine.function, fine.line)];
  if (coarse == kNone) coarse = appended(catalog_.frames, {fine.function, fine.line, kAnyOffset});
  return coarse;
}

FrameId Coarsener::anywhere_in(FunctionId function) {
  return remembered(anywhere_, function, [&] {
    return appended(catalog_.frames, {.function = function, .offset = kAnyOffset});
  });
}

// Its image, and its owner if that is a built-in.
std::uint64_t Coarsener::home_of(FunctionId function) const {
  const Function& entry = catalog_.functions[function];
  return id_pair(entry.image, owner_of(catalog_, function).builtin.empty() ? kNone : entry.owner);
}

FrameId Coarsener::other_beside(FunctionId function) {
  return remembered(other_, function, [&] {
    const std::uint64_t home = home_of(function);
    FrameId& other = other_at_home_[home];
    if (other != kNone) return other;
    return other = anywhere_in(
               appended(catalog_.functions, {.image = catalog_.functions[function].image,
                                             .name = std::string(kOtherName),
                                             .owner = static_cast<LabelId>(home),
                                             .language = catalog_.functions[function].language}));
  });
}

StackId Coarsener::coarse_stack(StackId caller, FrameId frame) {
  return coarse_stacks_.intern(catalog_.stacks, {caller, frame});
}

ThreadId Coarsener::coarse_thread(Thread thread) {
  thread.tid = thread.name = kNone;
  const auto [found, added] = coarse_threads_.try_emplace(coarse_key(thread));
  if (added) found->second = appended(catalog_.threads, thread);
  return found->second;
}

ThreadId Coarsener::process(ThreadId thread) {
  return remembered(process_, thread, [&] { return coarse_thread(catalog_.threads[thread]); });
}

ThreadId Coarsener::process_name(ThreadId thread) {
  return remembered(process_name_, thread, [&] {
    Thread any_pid = catalog_.threads[thread];
    any_pid.pid = 0;
    return coarse_thread(any_pid);
  });
}

ThreadId Coarsener::at_resolution(ThreadId thread, const Resolution& resolution) {
  if (!resolution.pids) return process_name(thread);
  return resolution.threads ? thread : process(thread);
}

LabelId Coarsener::other_label() {
  if (other_label_ != kNone) return other_label_;
  return other_label_ = found_or_appended(catalog_.labels, std::string(kOtherName));
}

ThreadId Coarsener::other_process() {
  return coarse_thread({.process_name = other_label(), .cgroup = other_label()});
}

ThreadId Coarsener::other_process_beside(ThreadId thread) {
  Thread any = catalog_.threads[thread];
  any.pid = 0;
  any.process_name = other_label();
  return coarse_thread(any);
}

ImageId Coarsener::other_image(bool kernel) {
  ImageId& image = other_images_.at(kernel ? 1 : 0);
  if (image != kNone) return image;
  return image = found_or_appended(catalog_.images,
                                   {.kernel = kernel, .name = std::string(kOtherName)});
}

StackId Coarsener::other_stack(bool kernel) {
  StackId& stack = other_stacks_.at(kernel ? 1 : 0);
  if (stack != kNone) return stack;
  const Function other{.image = other_image(kernel), .name = std::string(kOtherName)};
  return stack = coarse_stack(kNone, anywhere_in(found_or_appended(catalog_.functions, other)));
}

WorkId Coarsener::coarse_work(const Work& work) {
  const auto [found, added] = coarse_works_.try_emplace(
      {static_cast<std::uint32_t>(work.subsystem), work.builtin, work.entry, work.signs});
  if (added) found->second = found_or_appended(catalog_.works, work);
  return found->second;
}

WorkId Coarsener::without_entry(WorkId work) {
  if (work == kNone) return kNone;
  Work any = catalog_.works[work];
  any.entry = other_label();
  return coarse_work(any);
}

WorkId Coarsener::without_builtin(WorkId work) {
  Work any = catalog_.works[work];
  any.builtin = kNone;
  return coarse_work(any);
}

}  // namespace kheat
