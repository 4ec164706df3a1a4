#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "daemon/model/timed.h"

// What the keys of each TimedTable mean. The numbers are stored in history.
namespace kheat {

// Trace::waits. `what` is the cause, `cpu` where the thread ran next. A wait is counted in the
// window in which it ends, but each window has the part of its time that lies in it.
enum WaitFlag : std::uint32_t {
  kWaitQueued = 1U << 0U,  // for a CPU; otherwise blocked
  kWaitIdle = 1U << 1U,    // a deliberate sleep, or a worker without work
  kWaitUninterruptible = 1U << 2U,
  kWaitOngoing = 1U << 3U,     // at the window's end: `count` is 0, `longest` its age
  kWaitThroughout = 1U << 4U,  // and at its start too
  kWaitThrottled = 1U << 5U,   // with kWaitQueued: mostly for its cgroup's CPU quota
};

// Trace::interrupts. `what` is the handler, `subject` what ran it, `charged` its image.
enum InterruptFlag : std::uint32_t { kInterruptSoft = 1U << 0U };

// Trace::vm_exits. `what` is the reason, `subject` the VM, `cpu` the vCPU.
enum ExitFlag : std::uint32_t {
  kExitToUserSpace = 1U << 0U,
  kExitPort = 1U << 1U,  // `number` is the port
  kExitMmio = 1U << 2U,  // `number` is the address
  kExitWrite = 1U << 3U,
};

// Trace::vm_time. `flags` is one of these, `subject` the VM, and `number` the pid of a vhost worker
// that is a process of its own. Only `total` is set.
enum class VmTime : std::uint32_t { guest, kvm, vmm, queued, blocked, halted, polling, vhost };
inline constexpr std::uint32_t kVmTimeCount = 8;

std::string_view name_of(VmTime time);
// "latency", "irq" or "kvm".
std::string_view name_of(Trace trace);
// "blocked", "run_queue" or "idle".
std::string_view kind_of_wait(std::uint32_t flags);

// The occurrences in its rows, to set against those that it lost.
std::uint64_t occurrences_in(const TimedTable& table);

// Says that a trace lost this share of its occurrences, and what to do about it.
std::string describe_loss(Trace trace, double share);

// The histogram's scale: eight buckets to each power of two.
std::uint16_t bucket_of(Nanos duration);

// A timing of one occurrence.
Timing timing_of(Nanos duration);

// The duration that this share of the occurrences does not exceed, to within 7%.
Nanos quantile(const Timing& timing, double share);

}  // namespace kheat
