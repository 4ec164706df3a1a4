#pragma once

#include <string_view>

#include "daemon/model/catalog.h"

// Signs are what findings look for on a stack. They are noted as a sample is named, so a finding's
// cost stays exact after history has folded the stacks away.
namespace kheat {

// The numbers are stored in history.
enum Sign : Signs {
  kReclaims = 1U << 0U,
  kAtMemoryLimit = 1U << 1U,  // of a cgroup
  kSwaps = 1U << 2U,
  kCompacts = 1U << 3U,
  kFaults = 1U << 4U,
  kFlushesTlbs = 1U << 5U,
  kForks = 1U << 6U,  // or executes a program, or exits
  kSwitches = 1U << 7U,
  kContends = 1U << 8U,
  kReadsSlowClock = 1U << 9U,
  kRunsSeccomp = 1U << 10U,
  kAudits = 1U << 11U,
  kMitigates = 1U << 12U,
  kRunsFirewall = 1U << 13U,
  kTracksConnections = 1U << 14U,
  kServesDevice = 1U << 15U,  // in the handler of its interrupt
  kTraces = 1U << 16U,
  kQueuesForLock = 1U << 17U,  // one on which a thread can sleep
  kChangesMappings = 1U << 18U,
  kAsksForTime = 1U << 19U,    // by a system call, which a fast clocksource spares
  kMovesFileData = 1U << 20U,  // between the page cache and a file system, or drops it
};

// The signs that a kernel function gives. It knows every architecture and kernel at once.
Signs signs_of(std::string_view function);
// The signs of all that the kernel does for a system call, on its way in and out too.
Signs signs_of_call(std::string_view syscall);

}  // namespace kheat
