#include "daemon/query/findings/finding_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/glob.h"
#include "common/text.h"
#include "daemon/model/frame_roles.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/findings/traced_locks.h"

namespace kheat {
namespace {

constexpr Nanos kJustBefore = 2 * kMinute;
constexpr std::uint32_t kMostChanges = 5;
// A process is new only if this much history lacks it.
constexpr Nanos kAbsence = 3 * kSecond;
constexpr double kPressureThatMatters = 0.1;

struct KnownLock {
  std::string_view takers;
  std::string_view name;
  std::string_view advice;
};

constexpr auto kKnownLocks = std::to_array<KnownLock>({
    {"vm_mmap_pgoff __vm_munmap lock_mm_and_find_vma do_user_addr_fault do_page_fault "
     "do_mprotect_pkey do_madvise __do_sys_brk __do_sys_mremap __do_munmap do_mas_align_munmap "
     "do_vmi_align_munmap vms_complete_munmap_vmas __mm_populate mmap_read_lock_maybe_expand",
     "mmap_lock, which all the threads of a process share",
     "Map and unmap less often: reuse buffers, or have the allocator keep freed memory. Or spread "
     "the threads over several processes."},
    {"futex_wake futex_wait_setup futex_q_lock futex_requeue", "that of a futex",
     "The program's own threads fight over one mutex. Hold it for less time, or split it."},
    {"rmqueue_bulk free_pcppages_bulk free_one_page", "that of a memory zone's free pages",
     "Allocate and free less memory, or use huge pages. Setting the sysctl "
     "vm.percpu_pagelist_high_fraction to 8 lets each CPU keep more free pages."},
    {"alloc_fd __alloc_fd close_fd file_close_fd __close_fd put_unused_fd",
     "that of a process's table of open files",
     "Keep files and sockets open, or spread the threads over several processes."},
    {"__dev_queue_xmit __dev_xmit_skb sch_direct_xmit", "that of a network device's queue",
     "Give the device more transmit queues (ethtool -L), under the mq queueing discipline."},
});

std::string percent_text(double share) { return fmt::format("{:.0f}%", 100 * share); }

double per_second(const TroubleRecord& record, FactKind kind) {
  const auto fact = record.facts.find({kind});
  return fact != record.facts.end() ? static_cast<double>(fact->second) / to_seconds(record.covered)
                                    : 0;
}

double share_with(const TroubleRecord& record, Signs signs) {
  std::int64_t time = 0;
  for (const auto& [given, part] : record.involved.signs) time += (given & signs) != 0 ? part : 0;
  return ratio(Nanos(time), std::max(Nanos(record.involved.weight.value), 1ns));
}

void add_command(const TroubleRecord& record, v1::Finding& finding) {
  const Trouble& trouble = record.trouble;
  const std::string function = heaviest(record.stacks.showing).first;
  std::string_view deeper = trouble.rule->deeper;
  // History has folded the stacks away.
  if (function.empty() && deeper.find("{function}") != std::string_view::npos) {
    deeper = "top --kernel";
  }
  for (const std::string_view word : split_words(deeper)) {
    if (word == "{function}") {
      finding.add_command(deeper.starts_with("tree") ? function : literal_glob(function));
    } else if (word == "{module}") {
      finding.add_command(fmt::format("{}:{}", name_of(trouble.kind), trouble.subject));
    } else if (word == "{doer}") {
      const bool interrupts = trouble.subject == kInterruptWork;
      finding.add_command(interrupts ? "--context" : "--comm");
      finding.add_command(interrupts ? "softirq,hardirq" : literal_glob(trouble.subject));
    } else {
      finding.add_command(word == "{subject}" ? literal_glob(trouble.subject) : std::string(word));
    }
  }
}

void add_changes(const TroubleRecord& record, const QueryInput& input, v1::Finding& finding) {
  if (record.usual_covered == 0ns) return;
  auto& changes = *finding.mutable_changes();
  const auto add = [&](WallTime time, std::string what) {
    v1::Change& change = *changes.Add();
    change.set_time_unix_ns(ns_of(time));
    change.set_what(std::move(what));
  };
  for (const Event& event :
       input.archive.events({record.began - kJustBefore, record.began + kSecond})) {
    const auto loader = event.details.find("loaded_by");
    if (event.kind == EventKind::load || event.kind == EventKind::unload) {
      add(event.time, fmt::format("{} {} was {}ed{}", name_of(event.image_kind), event.name,
                                  name_of(event.kind),
                                  event.kind == EventKind::load && loader != event.details.end()
                                      ? " by " + loader->second
                                      : ""));
    } else if (event.kind == EventKind::cpu_online || event.kind == EventKind::cpu_offline) {
      add(event.time,
          event.name + (event.kind == EventKind::cpu_online ? " came online" : " went offline"));
    } else if (event.kind == EventKind::notice) {
      add(event.time, event.name);
    }
  }
  for (const auto& [name, first] : record.first_sampled) {
    if (record.trouble.rule != &kSteal && first >= record.began - kJustBefore &&
        first - record.history_from.value_or(first) >= kAbsence) {
      add(first, name + " began to use the CPU");
    }
  }
  keep_first(changes, kMostChanges, [](const v1::Change& a, const v1::Change& b) {
    return a.time_unix_ns() > b.time_unix_ns();
  });
  std::reverse(changes.begin(), changes.end());
}

// Null unless the function takes one.
const KnownLock* lock_taken_by(const std::string& taker) {
  const auto* found = std::ranges::find_if(
      kKnownLocks, [&](const KnownLock& lock) { return is_one_of(lock.takers, taker); });
  return found != kKnownLocks.end() ? found : nullptr;
}

void add_lock(const TroubleRecord& record, const QueryInput& input, const v1::Filter& filter,
              v1::Finding& finding) {
  const std::optional<std::string> traced = add_traced_locks(record, input, filter, finding);
  const std::string taker = traced.value_or(heaviest(record.stacks.lockers).first);
  const KnownLock* known = lock_taken_by(taker);
  if (known != nullptr) finding.set_advice(std::string(known->advice));
  if (traced || taker.empty()) return;
  finding.add_evidence(fmt::format(
      "{} of its time is in the lock's own code, most of all for the lock that {} takes.{}",
      percent_text(share_with(record, kContends)), taker,
      known != nullptr ? fmt::format(" That is most likely {}.", known->name) : ""));
}

void add_reclaim(const TroubleRecord& record, v1::Finding& finding) {
  // Much of the rest is then the reading back of what was evicted.
  if (4 * share_with(record, kAtMemoryLimit) > share_with(record, kReclaims)) {
    finding.set_summary(
        "A cgroup is at its memory limit, so the kernel must evict its pages before it gets "
        "others. The host may have plenty free.");
    finding.set_advice(
        "Raise the limit (MemoryMax= and MemoryHigh= in systemd, --memory in Docker, limits.memory "
        "in Kubernetes), or have the program use less.");
  }
  if (const double swapping = share_with(record, kSwaps); swapping >= kPressureThatMatters) {
    finding.add_evidence(fmt::format("{} of it is swapping.", percent_text(swapping)));
  }
}

// Samples do not show who waits for a CPU, only who else wants one.
void add_rivals(const TroubleRecord& record, v1::Finding& finding) {
  Shares busiest;
  record.all.hosts.list_processes(record.covered, busiest);
  std::vector<std::string_view> rivals;
  for (const v1::Share& process : busiest) {
    if (process.cores() >= kPressureThatMatters &&
        std::ranges::count(finding.processes(), process.name(), &v1::Share::name) == 0) {
      rivals.push_back(process.name());
    }
  }
  if (rivals.empty()) return;
  finding.add_evidence(
      fmt::format("So it may also slow {}; kheat latency measures that.", fmt::join(rivals, ", ")));
}

void add_host_facts(const TroubleRecord& record, v1::Finding& finding) {
  const FindingRule& rule = *record.trouble.rule;
  const auto rate = [&](Signs sign, FactKind kind, std::string_view what) {
    const auto count = static_cast<std::uint64_t>(std::llround(per_second(record, kind)));
    if ((rule.signs & sign) == 0 || count == 0) return;
    finding.add_evidence(fmt::format("The host had {} {} a second.", with_commas(count), what));
  };
  rate(kForks, FactKind::forks, "new processes and threads");
  rate(kSwitches, FactKind::context_switches, "context switches");
  rate(kServesDevice | kFlushesTlbs, FactKind::interrupts, "interrupts");
  for (const auto& [fact, time] : record.facts) {
    if (rule.signs == kReadsSlowClock && fact.kind == FactKind::clocksource &&
        Nanos(2 * time) > record.covered) {
      finding.add_evidence(fmt::format("The clocksource is {}.", fact.subject));
    }
  }
  const auto pressure = [&](FactKind kind, std::string_view what) {
    const double share = per_second(record, kind) / static_cast<double>(kSecond.count());
    if (share < kPressureThatMatters) return false;
    finding.add_evidence(fmt::format("For {} of the time, some task on the host waited for {}.",
                                     percent_text(std::min(share, 1.0)), what));
    return true;
  };
  if ((rule.signs & (kReclaims | kCompacts)) != 0 || &rule == &kMemoryPressure) {
    pressure(FactKind::memory_pressure, "memory");
  }
  if (!record.trouble.is_withheld() && pressure(FactKind::cpu_pressure, "a CPU")) {
    add_rivals(record, finding);
  }
}

void add_evidence(const TroubleRecord& record, v1::Finding& finding) {
  const FindingRule& rule = *record.trouble.rule;
  const Weight& involved = record.involved.weight;
  if (&rule == &kCpuThrottled || &rule == &kSteal) {
    finding.add_evidence(fmt::format(
        "By the kernel's own count, {} ran for {} of one CPU and were held back for {}.",
        &rule == &kSteal ? "tasks" : "its tasks",
        percent_text(ratio(Nanos(involved.value), record.covered)), percent_text(finding.cores())));
  } else if (!record.trouble.is_withheld()) {
    std::string text = fmt::format("{} of {} busy samples show it", with_commas(involved.samples),
                                   with_commas(record.all.weight.samples));
    if (const auto [function, time] = heaviest(record.stacks.showing); !function.empty()) {
      text += fmt::format(", and {} of those have {} on their stack",
                          percent_text(ratio(Nanos(time), Nanos(involved.value))), function);
    }
    finding.add_evidence(text + '.');
  }
  if (rule.signs == kReclaims) add_reclaim(record, finding);
  add_host_facts(record, finding);
}

// The samples of a task that is held back are not the cost, so they only say whose it is.
void add_withheld_tasks(const TroubleRecord& record, v1::Finding& finding) {
  const Parts& involved = record.involved;
  involved.hosts.list_processes(record.covered, *finding.mutable_suffering_processes());
  involved.hosts.list_cgroups(record.covered, *finding.mutable_suffering_cgroups());
  for (Shares* shares :
       {finding.mutable_suffering_processes(), finding.mutable_suffering_cgroups()}) {
    for (v1::Share& share : *shares) {
      share.set_cores(share.cores() *
                      ratio(Nanos(record.episode.cost), Nanos(involved.weight.value)));
    }
  }
  if (record.trouble.rule == &kSteal) return;
  involved.doers.list_processes(record.covered, *finding.mutable_processes());
  involved.doers.list_cgroups(record.covered, *finding.mutable_cgroups());
}

void add_parts(const TroubleRecord& record, v1::Finding& finding) {
  const Parts& involved = record.involved;
  const Nanos covered = record.covered;
  finding.set_subsystem(heaviest(involved.subsystems).first);
  list_heaviest(involved.syscalls, covered, *finding.mutable_syscalls());
  record.stacks.list_functions(covered, *finding.mutable_functions());
  record.stacks.list_script_lines(covered, *finding.mutable_script_lines());
  involved.doers.list_processes(covered, *finding.mutable_processes());
  involved.doers.list_cgroups(covered, *finding.mutable_cgroups());
  involved.hosts.list_processes(covered, *finding.mutable_suffering_processes(), &record.all.hosts);
  involved.hosts.list_cgroups(covered, *finding.mutable_suffering_cgroups(), &record.all.hosts);
}

}  // namespace

v1::Finding describe_trouble(const TroubleRecord& record, const QueryInput& input,
                             const v1::Filter& filter) {
  const Trouble& trouble = record.trouble;
  const FindingRule& rule = *trouble.rule;
  v1::Finding finding;
  finding.set_id(std::string(rule.id));
  finding.set_title(std::string(rule.title));
  finding.set_summary(
      fmt::format(fmt::runtime(rule.summary), fmt::arg("subject", trouble.subject)));
  finding.set_advice(std::string(rule.advice));
  if (&rule == &kHotModule) {
    finding.set_title(fmt::format("The {} {}",
                                  trouble.kind == ImageKind::bpf       ? "BPF program"
                                  : trouble.kind == ImageKind::builtin ? "built-in"
                                                                       : name_of(trouble.kind),
                                  trouble.subject));
    finding.set_module(trouble.subject);
    finding.set_module_kind(std::string(name_of(trouble.kind)));
  }
  if (&rule == &kCpuThrottled) finding.set_title("The CPU quota of " + trouble.subject);
  if (&rule == &kKernelTime && trouble.subject == kInterruptWork) {
    finding.set_summary(
        "Most of the busy time is spent serving interrupts, in work that matches no known "
        "trouble.");
    finding.set_advice("See which handlers run, and for how long, with kheat latency --irq.");
  }

  finding.set_since_unix_ns(ns_of(record.began));
  finding.set_since_at_least(record.usual_covered == 0ns);
  if (input.range.to - record.episode.range.to > kLongestPause) {
    finding.set_until_unix_ns(ns_of(record.episode.range.to));
  }
  if (record.usual_covered > 0ns) {
    finding.set_usual_cores(ratio(Nanos(record.usual_time), record.usual_covered));
    finding.set_usual_seconds(to_seconds(record.usual_covered));
  }
  if (&rule == &kTracedContention) {
    finding.set_cores(ratio(Nanos(record.episode.cost), record.covered));
    finding.set_subsystem(heaviest(record.involved.subsystems).first);
  } else if (trouble.is_withheld()) {
    finding.set_cores(ratio(Nanos(record.episode.cost), record.covered));
    finding.set_subsystem(&rule == &kSteal          ? "virtualization"
                          : &rule == &kCpuThrottled ? "scheduler"
                                                    : "memory");
    add_withheld_tasks(record, finding);
  } else {
    finding.set_cores(ratio(Nanos(record.involved.weight.value), record.covered));
    add_parts(record, finding);
  }
  add_changes(record, input, finding);
  add_evidence(record, finding);
  add_command(record, finding);
  if (rule.id == kTracedContention.id) add_lock(record, input, filter, finding);
  return finding;
}

}  // namespace kheat
