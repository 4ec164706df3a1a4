#include "daemon/perf_data/naming/sample_namer.h"

#include <algorithm>
#include <array>

#include "daemon/arch/arch.h"
#include "daemon/base/byte_reader.h"
#include "daemon/base/hash.h"
#include "daemon/collect/naming/entry_code.h"
#include "daemon/perf_data/naming/stack_walker.h"

namespace kheat::perf {
namespace {

// Of each part of a stack. Both and their markers fit in a stored stack.
constexpr std::size_t kMostChainFrames = 500;
constexpr std::size_t kMostCatalogNodes = 900'000;
constexpr std::size_t kMostCatalogFunctions = 100'000;
constexpr std::size_t kMostCatalogThreads = 100'000;
constexpr std::size_t kMostKnownStacks = 800'000;

static_assert(static_cast<unsigned>(Bound::perf_module_id_absent) < 64);

void note(std::optional<Bound> bound, NamedSample& named) {
  if (bound) named.bounds |= std::uint64_t{1} << static_cast<unsigned>(*bound);
}

// Where the idle task waits, or takes the interrupt that ends its wait.
bool is_halt(std::string_view function) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"native_safe_halt", "pv_native_safe_halt", "acpi_safe_halt", "default_idle",
       "default_idle_call", "arch_cpu_idle", "cpu_do_idle", "mwait_idle", "poll_idle",
       "cpu_idle_poll", "io_idle", "acpi_idle_do_entry", "acpi_processor_ffh_cstate_enter",
       "cpuidle_enter_state", "xen_hypercall_sched_op"});
  const std::string_view name = portable_name(function);
  return name.starts_with("intel_idle") || std::ranges::find(kNames, name) != kNames.end();
}

// A chain may start where the interrupt came, which is later than a precise sample's address.
void set_leaf(std::vector<std::uint64_t>& frames, std::uint64_t leaf) {
  if (frames.empty()) frames.push_back(leaf);
  frames.front() = leaf;
}

}  // namespace

SampleNamer::SampleNamer(const Sources& sources)
    : header_(sources.file.header()),
      is_native_(header_.host.architecture == arch::kName),
      has_link_register_(header_.host.architecture != "x86_64" &&
                         header_.host.architecture != "i686" && !header_.host.architecture.empty()),
      kernel_(sources),
      tasks_(sources, kernel_),
      stacks_(kernel_),
      user_frames_(has_link_register_) {}

void SampleNamer::take(const Record& record) {
  if (record.type == PERF_RECORD_KSYMBOL || record.type == PERF_RECORD_BPF_EVENT) {
    kernel_.take(record, header_.events.thread_of(record));
  } else {
    tasks_.take(record);
  }
}

// `part` takes the addresses before the first marker.
void SampleNamer::split_chain(std::string_view chain, std::vector<std::uint64_t>* part) {
  for (ByteReader in(chain); !in.done();) {
    const auto word = in.read<std::uint64_t>();
    if (word >= PERF_CONTEXT_MAX) {
      part = word == PERF_CONTEXT_KERNEL ? &at_.kernel
                                         : (word == PERF_CONTEXT_USER ? &at_.user : nullptr);
    } else if (part != nullptr && part->size() < kMostChainFrames) {
      part->push_back(word);
    }
  }
}

void SampleNamer::gather_from_registers(const Sample& sample, const RecordedProcess& process) {
  const perf_event_attr& attr = header_.events.all()[sample.event].attr;
  const auto pc = sampled_pc(sample, attr, header_.host.architecture);
  if (pc && is_native_ && sample.registers_abi == PERF_SAMPLE_REGS_ABI_64) {
    at_.user_end = walk_stack_copy(sample, attr, *process.code.space, tasks_.files(), at_.user);
    if (at_.user_end == USER_STACK_TOO_DEEP) at_.cut_by = Bound::user_stack_depth;
    if (at_.user_end == USER_STACK_UNREADABLE && sample.stack_is_cut) {
      at_.cut_by = Bound::perf_stack_copy;
    }
    return;
  }
  if (pc) at_.user.push_back(*pc);
  at_.cut_by = Bound::perf_foreign_stack;
}

void SampleNamer::gather(const Sample& sample, std::string_view deferred,
                         const RecordedProcess& process) {
  const RecordedEvent& event = header_.events.all()[sample.event];
  const bool in_user = sample.mode == PERF_RECORD_MISC_USER;
  at_.kernel.clear();
  at_.user.clear();
  at_.user_end = USER_STACK_FRAME_POINTERS;
  at_.cut_by.reset();
  split_chain(sample.chain, in_user ? &at_.user : &at_.kernel);
  if (at_.user.empty()) split_chain(deferred, &at_.user);
  const std::size_t limit =
      event.attr.sample_max_stack != 0 ? event.attr.sample_max_stack : PERF_MAX_STACK_DEPTH;
  if (at_.kernel.size() + at_.user.size() == limit) at_.cut_by = Bound::perf_stack_depth;
  if (!event.samples(PERF_SAMPLE_CALLCHAIN)) at_.cut_by = Bound::perf_no_callers;

  if (!sample.calls.empty() && (in_user || !at_.user.empty())) {
    // Each entry starts with the address of a call, which is made to look like its return address.
    at_.user.resize(1);
    for (ByteReader in(sample.calls); !in.done() && at_.user.size() < kMostChainFrames;) {
      at_.user.push_back(ByteReader(in.take(kBranchEntrySize)).read<std::uint64_t>() + 1);
    }
  } else if (at_.user.empty() && event.samples(PERF_SAMPLE_STACK_USER) &&
             !sample.registers.empty() && process.has_memory) {
    at_.cut_by.reset();
    gather_from_registers(sample, process);
  }
  at_.lacks_kernel_callers = !in_user && at_.kernel.empty();
  if (in_user) at_.kernel.clear();
  if (event.samples(PERF_SAMPLE_IP)) set_leaf(in_user ? at_.user : at_.kernel, sample.ip);
}

std::uint64_t SampleNamer::hash_of(const Sample& sample, const RecordedProcess& process) const {
  const MonoTime time = mono_from_ns(sample.time);
  const bool is_unsettled =
      time < process.changed || (!at_.kernel.empty() && time < kernel_.settled());
  std::uint64_t hash = mix_into(seed_, process.version);
  hash = mix_into(hash, at_.kernel.empty() ? 0 : kernel_.version());
  hash = mix_into(hash, is_unsettled ? sample.time : 0);
  hash = mix_into(hash, sample.event << 32U | at_.kernel.size() << 16U | at_.user_end << 8U |
                            static_cast<unsigned>(at_.cut_by.value_or(Bound{})) << 2U |
                            (sample.mode == PERF_RECORD_MISC_USER ? 2U : 0U) |
                            (at_.lacks_kernel_callers ? 1U : 0U));
  for (const std::uint64_t address : at_.kernel) hash = mix_into(hash, address);
  for (const std::uint64_t address : at_.user) hash = mix_into(hash, address);
  return hash;
}

NamedSample SampleNamer::name(const Sample& sample, std::string_view deferred) {
  RecordedTask& task = tasks_.task(sample.pid, sample.tid);
  CatalogBuilder& builder = stacks_->catalog();
  NamedSample named;
  if (sample.mode == PERF_RECORD_MISC_GUEST_KERNEL || sample.mode == PERF_RECORD_MISC_GUEST_USER) {
    named.key = {.stack = builder.stack(kNone, builder.marker(kGuestName, false)),
                 .context = Context::guest};
  } else {
    gather(sample, deferred, *task.process);
    if (known_.size() == kMostKnownStacks) known_.clear();
    NamedSample& known = known_[hash_of(sample, *task.process)];
    if (known.key.stack == kNone) known = name_addresses(sample, *task.process);
    named = known;
  }
  named.key.thread = tasks_.thread(task, sample.tid, sample.cgroup, builder);
  return named;
}

StackId SampleNamer::name_user_frames(const RawStack& stack, RecordedProcess& process,
                                      NamedSample& named) {
  CatalogBuilder& builder = stacks_->catalog();
  if (stack.user_end == USER_STACK_IN_ENTRY) return user_frames_.in_entry(0, builder);
  if (stack.user.empty()) return kNone;
  const user::CodeMapping* mapping = nullptr;
  for (std::size_t frame = 0; frame < stack.user.size(); ++frame) {
    const std::uint64_t address = user::code_address(stack, frame);
    if (mapping != nullptr && mapping->covers(address)) continue;
    mapping = process.code.space->at(address, stack.span.first);
    if (mapping != nullptr) {
      tasks_.prepare(process, *mapping);
    } else if (frame > 0) {
      // The rest of the chain is garbage, so its length cuts nothing.
      if (at_.cut_by == Bound::perf_stack_depth) at_.cut_by.reset();
      break;
    }
  }
  const auto frames = user_frames_.name(stack, process.code, 0, builder);
  if (!frames) return user_frames_.unknown(0, builder);
  note(frames->lacks_names, named);
  note(frames->lacks_map, named);
  // On its way into or out of a program, the kernel has the registers of code that is not mapped.
  if (frames->lacks_mapping && stack.kernel.empty()) {
    note(process.is_crowded ? Bound::process_mappings : Bound::perf_mapping_absent, named);
  }
  return frames->stack;
}

// Without symbols, nothing shows where a stack starts, so only its length can show a cut.
bool SampleNamer::is_whole_in_kernel(const RawStack& stack, std::size_t most_frames) const {
  if (stack.kernel.empty()) return true;
  if (at_.lacks_kernel_callers) return false;
  return kernel_.has_core_symbols() ? stacks_->is_whole_in_kernel(stack)
                                    : stack.kernel.size() < most_frames;
}

NamedSample SampleNamer::name_addresses(const Sample& sample, RecordedProcess& process) {
  const MonoTime time = mono_from_ns(sample.time);
  RawStack stack{.span = {time, time},
                 .kernel = at_.kernel,
                 .user = at_.user,
                 .user_end = static_cast<std::uint16_t>(at_.user_end)};
  NamedSample named;
  if (!stack.kernel.empty()) {
    kernel_.note_stack(stack.kernel, process.name, time);
    // The registers are as stale for a copy of the stack as for the kernel's own walk.
    RawStack by_kernel = stack;
    by_kernel.user_end = USER_STACK_FRAME_POINTERS;
    if (!stack.user.empty() && (kernel_.is_in_exec(stack.kernel) ||
                                without_stale_user_frames(by_kernel, kernel_).user.empty())) {
      stack.user = {};
      stack.user_end = USER_STACK_IN_ENTRY;
    }
    for (std::size_t frame = 0; frame < stack.kernel.size(); ++frame) {
      note(kernel_.lack_at(stack.kernel[frame] - (frame > 0 ? 1 : 0), time), named);
    }
  }
  const std::size_t most_frames = at_.cut_by == Bound::perf_stack_depth && at_.user.empty()
                                      ? stack.kernel.size()
                                      : kMostChainFrames;
  const StackNamer::Stack whole = stacks_->on_top_of(name_user_frames(stack, process, named), stack,
                                                     is_whole_in_kernel(stack, most_frames));
  note(at_.cut_by, named);
  Context context = process.has_memory || !at_.user.empty() ? Context::syscall : Context::kthread;
  context = stack.kernel.empty() ? Context::user : whole.interrupt.value_or(context);
  named.key = {.stack = whole.id,
               .charged = whole.charged,
               .context = context,
               .work = stacks_->works().read(whole.id, context)};
  named.is_halted = sample.pid == 0 && !is_interrupt(context) &&
                    is_halt(catalog().functions[catalog().function_of(whole.id)].name);
  return named;
}

bool SampleNamer::is_full() {
  const Catalog& built = catalog();
  return built.stacks.size() >= kMostCatalogNodes ||
         built.functions.size() >= kMostCatalogFunctions ||
         built.threads.size() >= kMostCatalogThreads;
}

void SampleNamer::start_catalog() {
  stacks_.emplace(kernel_);
  user_frames_.window_done();
  kernel_.catalog_done();
  tasks_.catalog_done();
  known_.clear();
}

}  // namespace kheat::perf
