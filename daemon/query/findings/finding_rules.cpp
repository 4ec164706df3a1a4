#include "daemon/query/findings/finding_rules.h"

#include <algorithm>
#include <array>

#include "common/text.h"

namespace kheat {
namespace {

constexpr std::array<FindingRule, kFindingRules> kRulesOfFindings{{
    {.id = "costly-tracer",
     .title = "A costly tracer",
     .signs = kTraces,
     .least_share = 0.10,
     .summary = "A tracer is attached to code that runs very often, and slows every call of it.",
     .advice = "Stop the tracer, or attach it to something that runs less often. bpftool link "
               "and bpftool perf list what is attached.",
     .deeper = "tree --callers {function}"},
    {.id = "slow-clocksource",
     .title = "A slow clocksource",
     .signs = kReadsSlowClock,
     .brings = kAsksForTime,
     .least_share = 0.10,
     .harmful = true,
     // Where the clock is a hypervisor's, the call may cost far more than the reading.
     .symptom = {kReadsSlowClock | kAsksForTime, kAsksForTime, 0.02},
     .summary = "The kernel reads the time from a slow device, so every look at the clock takes "
                "a system call and a wait for hardware.",
     .advice = "Look in dmesg for why the kernel gave up the TSC. If available_clocksource in "
               "/sys/devices/system/clocksource/clocksource0 lists tsc or kvm-clock, write that "
               "to current_clocksource.",
     .deeper = "tree --callers {function}"},
    {.id = "seccomp",
     .title = "A costly seccomp filter",
     .signs = kRunsSeccomp,
     .least_share = 0.15,
     .harmful = true,
     .summary = "Long or many seccomp filters run before every system call of these processes.",
     .advice = "Test the commonest calls first, or have libseccomp build a tree "
               "(SCMP_FLTATR_CTL_OPTIMIZE = 2). Allow them without a look at their arguments, so "
               "that the kernel can skip the filter. Seccomp_filters in /proc/PID/status counts "
               "the filters.",
     .deeper = "top --by syscall --function {function}"},
    {.id = "audit",
     .title = "System call auditing",
     .signs = kAudits,
     .least_share = 0.10,
     .summary = "The audit system checks or logs the system calls of these processes.",
     .advice = "List the rules with auditctl -l. Join rules that differ only in their calls, and "
               "put a never rule for trusted busy programs first.",
     .deeper = "top --by syscall --function {function}"},
    {.id = "firewall-rules",
     .title = "Long firewall chains",
     .signs = kRunsFirewall,
     .least_share = 0.15,
     .summary = "Each packet is tested against many firewall rules, one after the other.",
     .advice = "Accept established connections first, and replace runs of like rules by a set or "
               "a map. nft list ruleset and iptables-save show the rules.",
     .deeper = "tree --callees {function}"},
    {.id = "conntrack",
     .title = "Connection tracking",
     .signs = kTracksConnections,
     .least_share = 0.15,
     .summary = "The kernel spends its time making, finding and expiring the entries of "
                "connections.",
     .advice = "Compare the sysctl net.netfilter.nf_conntrack_count with nf_conntrack_max and "
               "nf_conntrack_buckets. Reuse connections, or mark traffic that needs no state "
               "notrack.",
     .deeper = "tree --callees {function}"},
    {.id = "compaction",
     .title = "Memory compaction",
     .signs = kCompacts,
     .least_share = 0.15,
     .harmful = true,
     .summary = "Free memory is in small pieces, so the kernel moves pages to make large blocks, "
                "such as huge pages.",
     .advice = "Set /sys/kernel/mm/transparent_hugepage/defrag to defer, so that no process waits "
               "for it. If kcompactd is busy, lower the sysctl vm.compaction_proactiveness.",
     .deeper = "tree --callers {function}"},
    {.id = "reclaim",
     .title = "Memory reclaim",
     .signs = kReclaims,
     .brings = kFaults | kFlushesTlbs,
     .least_share = 0.25,
     .harmful = true,
     .summary = "Memory is short, so the kernel must evict pages before it can hand out others.",
     .advice = "Find what has grown, with systemd-cgtop -m and slabtop. Limit that, or add memory.",
     .deeper = "tree --callees {function}"},
    {.id = "fork-storm",
     .title = "A fork storm",
     .signs = kForks,
     .brings = kFaults | kFlushesTlbs | kSwitches | kContends,
     .least_share = 0.25,
     .by_process = false,
     .harmful = true,
     .summary = "Processes or threads start and end so fast that the time goes to setting them "
                "up and tearing them down.",
     .advice = "Look for a script that runs a program in a loop, or a service that keeps failing "
               "and restarting. Give one process many items, or keep a pool of workers.",
     .deeper = "top --by comm"},
    {.id = "lock-contention",
     .title = "Kernel lock contention",
     .signs = kContends,
     .least_share = 0.10,
     .harmful = true,
     // Threads that queue for mmap_lock sleep, so the work that takes turns under it counts too.
     .symptom = {kQueuesForLock | kChangesMappings, kChangesMappings, 0.02},
     // The reader of one fast stream and the code that delivers to it spin on their socket's lock.
     .allowance = {Subsystem::network, 0.75},
     .summary =
         "Threads spin or sleep on a kernel lock, and take turns at the work that it guards.",
     .advice = "Have fewer threads use the same thing at once: spread them over more files, "
               "directories, sockets or processes, or batch their calls.",
     .deeper = "tree --callers {function}"},
    {.id = "interrupt-storm",
     .title = "An interrupt storm",
     .signs = kServesDevice,
     .least_share = 0.30,
     .summary = "A device interrupts so often that its handler takes the CPU from everything "
                "else.",
     .advice = "Find the line that grows in /proc/interrupts. Turn on the device's coalescing "
               "(ethtool -C) or spread its queues over CPUs. A device that is idle and does this "
               "is faulty, or its driver is.",
     .deeper = "top --context hardirq"},
    {.id = "tlb-shootdowns",
     .title = "TLB shootdowns",
     .signs = kFlushesTlbs,
     .least_share = 0.20,
     .summary = "A process keeps unmapping or protecting memory, and each time every CPU that "
                "runs one of its threads must be interrupted.",
     .advice = "Have the allocator keep freed memory (MALLOC_TRIM_THRESHOLD_ and "
               "MALLOC_MMAP_THRESHOLD_ for glibc, dirty_decay_ms for jemalloc), and reuse "
               "mappings.",
     .deeper = "tree --callers {function}"},
    {.id = "page-faults",
     .title = "Page faults",
     .signs = kFaults,
     .least_share = 0.40,
     .by_process = false,
     .summary = "These processes keep touching memory that is not mapped yet, and the kernel "
                "supplies it a page at a time.",
     .advice = "Reuse buffers and mappings, have the allocator keep freed memory, or map with "
               "MAP_POPULATE or huge pages.",
     .deeper = "tree --callers {function}"},
    {.id = "mitigations",
     .title = "CPU vulnerability mitigations",
     .signs = kMitigates,
     .least_share = 0.20,
     .summary = "Much of the time goes to the code that guards the kernel against this "
                "processor's speculation flaws.",
     .advice = "Make fewer system calls. /sys/devices/system/cpu/vulnerabilities lists what is "
               "on; newer microcode may allow a cheaper guard. Turning one off is a decision "
               "about security.",
     .deeper = "top --by syscall"},
    {.id = "context-switches",
     .title = "Context switches",
     .signs = kSwitches,
     .least_share = 0.50,
     .by_process = false,
     .summary = "Threads do so little between two waits that the time goes to waking them and "
                "switching between them.",
     .advice = "Hand over work in batches, use fewer threads, and look for a loop around "
               "sched_yield or a very short sleep.",
     .deeper = "tree --callers {function}"},
    {.id = "cpu-throttled",
     .title = "A CPU quota",
     .least_share = 0.1,
     .summary = "A cgroup keeps using up its CPU quota, and its tasks then stand still "
                "until the next period.",
     .advice = "Raise or remove the quota (CPUQuota= in systemd, --cpus in Docker, limits.cpu in "
               "Kubernetes), or run no more threads than it has CPUs for.",
     .deeper = "top --cgroup {subject}"},
    {.id = "steal",
     .title = "Stolen time",
     .least_share = 0.1,
     .summary = "The hypervisor runs something else while this machine's CPUs have work to do.",
     .advice = "Nothing in this machine can mend it. Check whether the instance has run out of CPU "
               "credits, or have it moved to a host that is less busy.",
     .deeper = "top --by process"},
}};

}  // namespace

const FindingRule& kCpuThrottled = kRulesOfFindings[kFindingRules - 2];
const FindingRule& kSteal = kRulesOfFindings[kFindingRules - 1];

std::span<const FindingRule, kFindingRules> finding_rules() { return kRulesOfFindings; }

const FindingRule* finding_rule(std::string_view id) {
  const auto* found = std::ranges::find(kRulesOfFindings, id, &FindingRule::id);
  return found != kRulesOfFindings.end() ? found : nullptr;
}

std::string in_sentence(std::string_view title) {
  const std::string start = lower_case(title.substr(0, 2));
  const bool acronym = start.size() == 2 && start[1] != title[1];
  return acronym ? std::string(title) : start + std::string(title.substr(start.size()));
}

}  // namespace kheat
