#include "daemon/kernel/tracing/trace_programs.h"

#include <bpf/bpf.h>
#include <fmt/format.h>
#include <linux/perf_event.h>
#include <sys/mount.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "bpf/tracers/interrupts.h"
#include "bpf/tracers/kvm.h"
#include "bpf/tracers/waits.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/kernel/bpf/skeleton.h"
#include "daemon/kernel/cgroups.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/perf/perf_calls.h"
#include "daemon/kernel/tracing/listing.h"
#include "daemon/kernel/tracing/sleeper_stacks.h"
#include "daemon/kernel/tracing/trace_support.h"

// After the headers that declare their settings.
#include "bpf/interrupts.skel.h"
#include "bpf/kvm.skel.h"
#include "bpf/waits.skel.h"

namespace kheat {
namespace {

constexpr std::size_t kWaitTableBytes = 16U << 20U;
constexpr std::size_t kInterruptTableBytes = 2U << 20U;
constexpr std::size_t kVmTableBytes = 8U << 20U;
constexpr std::uint32_t kPreemptedHandlersPerCpu = 32;
constexpr std::uint32_t kMostVcpus = 8192;
constexpr std::uint32_t kLeastRoomForThreads = 8192;
// One thread in this many can keep a deep user stack: see bpf/tracers/waits_user.bpf.h.
constexpr std::uint32_t kThreadsPerDeepStack = 4;

struct LinkCloser {
  void operator()(bpf_link* link) const { bpf_link__destroy(link); }
};
using OwnedLink = std::unique_ptr<bpf_link, LinkCloser>;

// From "0.20 0.18 0.12 1/80 11206". sysinfo() has only 16 bits for it.
std::uint32_t threads_on_host() {
  const std::string load = read_file("/proc/loadavg").value_or("");
  const std::string_view rest = std::string_view(load).substr(load.find('/') + 1);
  return parse_integer<std::uint32_t>(rest.substr(0, rest.find(' '))).value_or(0);
}

template <typename Generated>
class AttachedTracer : public TraceProgram {
 public:
  AttachedTracer(std::string_view job, std::optional<int> scope, unsigned lanes, std::size_t bytes)
      : job_(job),
        places_(CpuPlaces::of_online_cpus()),
        settings_(trace_table_settings_for(places_.size(), lanes, bytes)),
        skeleton_(open_skeleton<Generated>(job)) {
    if (const auto& refusal = kernels_refusal_to_trace()) throw Error(*refusal);
    settings_.scoped = scope ? 1 : 0;
    skeleton_->rodata->settings = settings_;
    skeleton_->rodata->cgroup_v1_hierarchy = CgroupHierarchies::of_this_host().v1_number();
    if (scope) share_map(skeleton_->maps.scope, *scope);
    bpf_map__set_value_size(skeleton_->maps.parts, settings_.words * sizeof(std::uint64_t));
    bpf_map__set_max_entries(skeleton_->maps.parts, places_.size() * lanes * 2);
    bpf_map__set_max_entries(skeleton_->maps.lanes, places_.possible() * TRACE_TABLE_LANES);
    places_.size_maps(skeleton_->obj, true);
  }

  Generated& object() { return *skeleton_; }

  // For twice the threads that there are now.
  void make_room_for_threads(bpf_map* map) {
    room_for_threads_ = std::max(kLeastRoomForThreads, 2 * threads_on_host());
    bpf_map__set_max_entries(map, *room_for_threads_);
  }

  bool is_outgrown() const override {
    if (room_for_threads_ && threads_on_host() > *room_for_threads_ / 4 * 3) return true;
    return places_.size() < places_.possible() &&
           !std::ranges::includes(places_.cpus(), online_cpus(""));
  }

  void load() {
    load_skeleton(skeleton_, job_);
    places_.publish(skeleton_->obj);
    tables_.emplace(BpfMaps(skeleton_->obj), settings_, places_, control());
  }

  void keep(bpf_link* link) {
    if (link == nullptr) throw bpf_failure(job_, errno);
    links_.emplace_back(link);
  }

  void attach(const bpf_program* program) { keep(bpf_program__attach(program)); }

  void attach(const bpf_program* program, std::string_view tracepoint) {
    keep(bpf_program__attach_raw_tracepoint(program, std::string(tracepoint).c_str()));
  }

  // False if this kernel has no such tracepoint.
  bool attach_if_there(const bpf_program* program, std::string_view tracepoint) {
    bpf_link* link = bpf_program__attach_raw_tracepoint(program, std::string(tracepoint).c_str());
    if (link == nullptr && errno == ENOENT) return false;
    keep(link);
    return true;
  }

  void attach_iterator(const bpf_program* program) {
    attach(program);
    iterator_ = links_.back().get();
  }

  // For programs that cannot tell by themselves that the kernel has skipped one of them.
  void count_skips_as_lost() { skipped_ = 0; }

  void start() {
    tables_->start();
    if (iterator_ != nullptr) read_listing(iterator_, opening_);
  }

  TraceDrain drain() override {
    TraceDrain drained = tables_->drain();
    if (iterator_ != nullptr && !read_listing(iterator_, drained.listing)) {
      // The number of missing entries is unknown. One loss is counted, so that the answer shows as
      // incomplete.
      ++drained.lost;
    }
    if (skipped_) {
      const std::uint64_t skipped = std::max(*skipped_, times_skipped(skeleton_->obj));
      drained.lost += skipped - std::exchange(*skipped_, skipped);
    }
    drained.opening = std::exchange(opening_, {});
    return drained;
  }

  void set_threshold(Nanos threshold) override {
    std::atomic_ref(control().threshold).store(static_cast<std::uint64_t>(threshold.count()));
  }

 private:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is volatile for BPF's compiler
  trace_table_control& control() {
    return const_cast<trace_table_control&>(skeleton_->bss->control);
  }

  std::string_view job_;
  CpuPlaces places_;
  trace_table_settings settings_;
  Skeleton<Generated> skeleton_;
  std::optional<TraceTables> tables_;
  std::vector<OwnedLink> links_;
  const bpf_link* iterator_ = nullptr;
  std::vector<std::uint64_t> opening_;
  std::optional<std::uint32_t> room_for_threads_;
  std::optional<std::uint64_t> skipped_;
};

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

// A mount that is in no directory, and goes with its descriptor.
UniqueFd private_tracefs() {
  const UniqueFd context(::fsopen("tracefs", FSOPEN_CLOEXEC));
  if (!context || ::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) {
    return {};
  }
  return UniqueFd(::fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY));
}

}  // namespace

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
  const std::string file = "/events/kvm/kvm_exit/format";
  for (const char* folder : {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"}) {
    if (const auto text = read_file(folder + file)) return arch::parse_exit_format(*text);
  }
  if (const UniqueFd mount = private_tracefs()) {
    const auto text = read_file(fmt::format("/proc/self/fd/{}{}", mount.get(), file));
    if (text) return arch::parse_exit_format(*text);
  }
  throw Error("cannot trace VM exits",
              fmt::format("cannot read /sys/kernel/tracing{}: {}", file, errno_text(errno)),
              "mount -t tracefs tracefs /sys/kernel/tracing");
}

}  // namespace kheat
