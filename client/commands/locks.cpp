#include "client/commands/commands.h"
#include "client/commands/traced_view.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::uint32_t kStacksPerLockRow = 3;

int run_locks(Invocation& invocation) {
  auto request = invocation.request<v1::LocksRequest>();
  request.set_by(invocation.value("--by"));
  request.set_limit(invocation.limit(15));
  if (invocation.json() || invocation.has("--stacks")) request.set_stacks(kStacksPerLockRow);
  for (const std::string& glob : invocation.listed("--lock")) request.add_locks(glob);
  return show_trace(invocation, "locks", request, locks_text);
}

}  // namespace

Command locks_command() {
  return {
      .name = "locks",
      .summary = "Contention on kernel locks: which lock, who waits, and who holds it",
      .details =
          "Times each wait for a kernel lock, also where the waiter spins with interrupts off. "
          "It needs Linux 5.19 or later, and no PMU. A static lock has its variable's name, and a "
          "well-known one its field's, such as mmap_lock. Any other is known by its caller.\n\n"
          "Lock waits are traced only while someone asks, so the default range is the next 10 s. "
          "Where kheatd is configured to keep the trace on, it is the last 10 s.",
      .takes = kView,
      .options = {{"--by",
                   "WHAT",
                   "what a row is; by default a lock and its caller",
                   {"caller", "lock", "module", "process", "thread"}},
                  {"--lock", "GLOB", "only waits for such a lock", {}, 0, true},
                  {"--stacks", "", "show where threads waited"}},
      .examples = {{"kheat locks --for 30s", "the most contended locks"},
                   {"kheat locks --lock mmap_lock --by process", "who waits for one of them"},
                   {"kheat export --measure locks -o locks.svg", "a flame graph of the waits"}},
      .run = run_locks,
  };
}

}  // namespace kheat
