#pragma once

#include <cstdint>
#include <string_view>

// What the keys of the traced measures' tables mean. The numbers are stored in history.
namespace kheat {

// kWaits. `what` is the cause, `cpu` where the thread ran next. A wait is counted in the window in
// which it ends, but its time is split among the windows that it spans.
enum WaitFlag : std::uint32_t {
  kWaitQueued = 1U << 0U,  // for a CPU; otherwise blocked
  kWaitIdle = 1U << 1U,    // a deliberate sleep, or a worker without work
  kWaitUninterruptible = 1U << 2U,
  kWaitOngoing = 1U << 3U,     // at the window's end: `count` is 0, `largest` its age
  kWaitThroughout = 1U << 4U,  // and at its start too
  kWaitThrottled = 1U << 5U,   // with kWaitQueued: mostly for its cgroup's CPU quota
};

// kInterrupts. `what` is the handler, `subject` what ran it, `charged` its image, and `context` a
// hard or a soft interrupt, or kthread for a handler's own thread.

// kVmExits. `what` is the reason, `subject` the VM, `cpu` the vCPU.
enum ExitFlag : std::uint32_t {
  kExitToUserSpace = 1U << 0U,
  kExitPort = 1U << 1U,  // `number` is the port
  kExitMmio = 1U << 2U,  // `number` is the address
  kExitWrite = 1U << 3U,
};

// kVmTime. `flags` is one of these, `subject` the VM, and `number` the pid of a vhost worker
// that is a process of its own. Only `total` is set.
enum class VmTime : std::uint32_t { guest, kvm, vmm, queued, blocked, halted, polling, vhost };
inline constexpr std::uint32_t kVmTimeCount = 8;

// kLockWaits. `what` is the lock, `subject` its kind, the stack's leaf the function that asked for
// it, and `waker` its holder as the wait began. A wait is counted whole where it ends.
enum LockFlag : std::uint32_t {
  kLockSpins = 1U << 0U,    // the waiter kept its CPU
  kLockSampled = 1U << 1U,  // the amounts are scaled up from a part of the waits
};
inline constexpr std::string_view kUnnamedLock = "[unnamed]";

std::string_view name_of(VmTime time);
// "blocked", "run_queue" or "idle".
std::string_view kind_of_wait(std::uint32_t flags);

}  // namespace kheat
