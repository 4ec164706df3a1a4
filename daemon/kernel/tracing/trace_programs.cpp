#include "daemon/kernel/tracing/trace_programs.h"

#include <bpf/bpf.h>
#include <fmt/format.h>
#include <linux/perf_event.h>

#include <string>
#include <utility>
#include <vector>

#include "bpf/tracers/interrupts.h"
#include "bpf/tracers/kvm.h"
#include "bpf/tracers/waits.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/perf/perf_calls.h"
#include "daemon/kernel/tracing/attached_tracer.h"
#include "daemon/kernel/tracing/sleeper_stacks.h"
#include "daemon/kernel/tracing/trace_support.h"
#include "daemon/kernel/tracing/tracefs.h"

// After the headers that declare their settings.
#include "bpf/interrupts.skel.h"
#include "bpf/kvm.skel.h"
#include "bpf/locks.skel.h"
#include "bpf/waits.skel.h"

namespace kheat {
namespace {

constexpr std::size_t kWaitTableBytes = 16U << 20U;
constexpr std::size_t kInterruptTableBytes = 2U << 20U;
constexpr std::size_t kVmTableBytes = 8U << 20U;
constexpr std::uint32_t kPreemptedHandlersPerCpu = 32;
constexpr std::uint32_t kMostVcpus = 8192;
constexpr std::size_t kLockTableBytes = 8U << 20U;
constexpr std::uint32_t kMostSleepersOnLocks = 8192;
// One thread in this many can keep a deep user stack: see bpf/tracers/waits_user.bpf.h.
constexpr std::uint32_t kThreadsPerDeepStack = 4;

class WaitProgram final : public AttachedTracer<waits_bpf> {
 public:
  WaitProgram(std::optional<int> scope, const BpfMaps& sampler, Nanos threshold)
      : AttachedTracer("trace waits", scope, 1, kWaitTableBytes) {
    const auto& programs = object().progs;
    const auto& maps = object().maps;
    make_room_for_threads(maps.threads);
    bpf_map__set_max_entries(maps.outer_frames,
                             bpf_map__max_entries(maps.threads) / kThreadsPerDeepStack);
    share_maps_by_name(object().obj, sampler);
    load();
    AttachedTracer::set_threshold(threshold);
    attach(programs.kheat_wait_wake);
    attach(programs.kheat_wait_woken);
    attach(programs.kheat_wait_new);
    attach(programs.kheat_wait_switch);
    attach_iterator(programs.kheat_wait_list);
    start();
    if (kernel_can_walk_sleepers()) sleepers_.emplace(BpfMaps(object().obj), threshold);
  }

  TraceDrain drain() override {
    TraceDrain drained = AttachedTracer::drain();
    if (sleepers_) sleepers_->complete(drained);
    return drained;
  }

  void set_threshold(Nanos threshold) override {
    AttachedTracer::set_threshold(threshold);
    if (sleepers_) sleepers_->set_threshold(threshold);
  }

 private:
  std::optional<SleeperStacks> sleepers_;
};

// A tracepoint's BPF program runs on every CPU, whichever CPU its perf event is on.
UniqueFd open_tracepoint(std::uint32_t id) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_TRACEPOINT;
  attributes.config = id;
  const std::vector<unsigned> cpus = online_cpus("");
  const int event = PerfCalls().open(attributes, cpus.empty() ? 0 : cpus.front());
  if (event < 0) throw Error("cannot trace VM exits", "kvm_exit: " + errno_text(-event));
  return UniqueFd(event);
}

}  // namespace

// From "0.20 0.18 0.12 1/80 11206". sysinfo() has only 16 bits for it.
std::uint32_t threads_on_host() {
  const std::string load = read_file("/proc/loadavg").value_or("");
  const std::string_view rest = std::string_view(load).substr(load.find('/') + 1);
  return parse_integer<std::uint32_t>(rest.substr(0, rest.find(' '))).value_or(0);
}

std::unique_ptr<TraceProgram> trace_waits(std::optional<int> scope, const BpfMaps& sampler,
                                          Nanos threshold) {
  return std::make_unique<WaitProgram>(scope, sampler, threshold);
}

std::unique_ptr<TraceProgram> trace_interrupts(std::optional<int> scope) {
  auto tracer = std::make_unique<AttachedTracer<interrupts_bpf>>("trace interrupts", scope, 3,
                                                                 kInterruptTableBytes);
  const auto& programs = tracer->object().progs;
  bpf_map__set_max_entries(tracer->object().maps.preempted_nests,
                           kPreemptedHandlersPerCpu * online_cpus("").size());
  tracer->load();
  if (run_once(programs.kheat_irq_is_rt, {}).value_or(0) != 0) {
    tracer->attach(programs.kheat_irq_switch);
  }
  const auto pair = [&](std::string_view name, const bpf_program* entry, const bpf_program* end) {
    if (tracer->attach_if_there(end, fmt::format("{}_exit", name))) {
      tracer->attach(entry, fmt::format("{}_entry", name));
    }
  };
  pair("irq_handler", programs.kheat_irq_device, programs.kheat_irq_hard_end);
  pair("csd_function", programs.kheat_irq_call, programs.kheat_irq_hard_end);
  for (const std::string_view vector : arch::kVectorTracepoints) {
    pair(vector, programs.kheat_irq_vector, programs.kheat_irq_hard_end);
  }
  tracer->attach_if_there(programs.kheat_irq_ipi, "ipi_entry");
  pair("softirq", programs.kheat_irq_soft, programs.kheat_irq_soft_end);
  pair("timer_expire", programs.kheat_irq_timer, programs.kheat_irq_soft_end);
  pair("tasklet", programs.kheat_irq_tasklet, programs.kheat_irq_soft_end);
  pair("hrtimer_expire", programs.kheat_irq_hrtimer, programs.kheat_irq_hrtimer_end);
  pair("hrtimer_expire", programs.kheat_irq_hrtimer_spare, programs.kheat_irq_hrtimer_end_spare);
  tracer->attach_if_there(programs.kheat_irq_napi_end, "napi_poll");
  tracer->attach_if_there(programs.kheat_irq_nmi_end, "nmi_handler");
  tracer->start();
  return tracer;
}

std::unique_ptr<TraceProgram> trace_vms(std::optional<int> scope, const arch::ExitFormat& format) {
  auto tracer =
      std::make_unique<AttachedTracer<kvm_bpf>>("trace VM exits", scope, 2, kVmTableBytes);
  const auto& programs = tracer->object().progs;
  tracer->object().rodata->exit_fields = {format.reason_offset, format.isa_offset,
                                          format.vcpu_offset};
  bpf_map__set_max_entries(tracer->object().maps.threads, kMostVcpus);
  tracer->load();
  tracer->attach(programs.kheat_kvm_wake);
  tracer->attach(programs.kheat_kvm_switch);
  tracer->attach(programs.kheat_kvm_entry, "kvm_entry");
  tracer->attach(programs.kheat_kvm_to_vmm, "kvm_userspace_exit");
  tracer->attach(programs.kheat_kvm_fpu, arch::kKvm.guest_state_load);
  tracer->attach(programs.kheat_kvm_unhalt, "kvm_vcpu_wakeup");
  tracer->attach(programs.kheat_kvm_port, arch::kKvm.port_access);
  tracer->attach(programs.kheat_kvm_mmio, "kvm_mmio");
  tracer->attach_if_there(programs.kheat_kvm_doorbell, arch::kKvm.doorbell);
  UniqueFd exits = open_tracepoint(format.id);
  tracer->keep(bpf_program__attach_perf_event(programs.kheat_kvm_exit, exits.get()));
  exits.release();  // the link's now
  tracer->attach_iterator(programs.kheat_kvm_list);
  tracer->count_skips_as_lost();
  tracer->start();
  return tracer;
}

std::unique_ptr<TraceProgram> trace_locks(std::optional<int> scope, const BpfMaps& sampler) {
  if (const auto& refusal = kernels_refusal_to_trace_locks()) throw Error(*refusal);
  auto tracer =
      std::make_unique<AttachedTracer<locks_bpf>>("trace lock waits", scope, 1, kLockTableBytes);
  bpf_map__set_max_entries(tracer->object().maps.sleepers, kMostSleepersOnLocks);
  tracer->follow_code_of(sampler);
  tracer->load();
  tracer->attach(tracer->object().progs.kheat_lock_end);
  tracer->attach(tracer->object().progs.kheat_lock_begin);
  tracer->count_skips_as_lost();
  tracer->start();
  return tracer;
}

bool kvm_is_loaded() {
  for (const std::string_view module : arch::kKvm.modules) {
    const std::string folder = fmt::format("/sys/module/{}", module);
    // A module that is built in has no state.
    const auto state = read_file(folder + "/initstate");
    if (state ? state->starts_with("live") : path_exists(folder + "/parameters")) return true;
  }
  return false;
}

arch::ExitFormat read_exit_format() {
  const std::string file = "events/kvm/kvm_exit/format";
  if (const auto text = read_tracefs(file)) return arch::parse_exit_format(*text);
  throw tracefs_failure("cannot trace VM exits", file, errno);
}

}  // namespace kheat
