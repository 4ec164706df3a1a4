#pragma once

#include <memory>
#include <thread>

#include "daemon/kernel/tracing/trace_tables.h"

namespace kheat {

// It takes bpf_copy_from_user_task(), and a kernel that keeps a replaced unwind table until
// sleepable programs are done with it.
bool kernel_can_walk_sleepers();

// Gives user stacks to the waits that the tracer has no whole one for: see
// bpf/tracers/sleepers.bpf.c. Reading another process's memory can block, so a thread of its own
// loads that program and runs it, often at first and then once a second. One caller at a time.
class SleeperStacks {
 public:
  // `tracer` is the loaded tracer of waits. Throws Error.
  SleeperStacks(const BpfMaps& tracer, Nanos threshold);
  // Waits until the program is loaded, and a second at most for a read. A thread that is blocked
  // for longer ends by itself.
  ~SleeperStacks();
  SleeperStacks(const SleeperStacks&) = delete;
  SleeperStacks& operator=(const SleeperStacks&) = delete;

  void set_threshold(Nanos threshold);
  // Puts the stacks that were found into the tracer's drain, and adds what they cost.
  void complete(TraceDrain& drain);

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace kheat
