#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/arch/arch.h"
#include "daemon/kernel/tracing/trace_tables.h"

// The tracers' BPF objects.
namespace kheat {

// A tracer that is attached for as long as this lives. One thread at a time.
class TraceProgram {
 public:
  virtual ~TraceProgram() = default;

  virtual TraceDrain drain() = 0;
  // The shortest wait that gets a stack.
  virtual void set_threshold(Nanos threshold) = 0;
  // Only events leave CPUs out.
  virtual void leave_out(const std::vector<unsigned>& /*cpus*/) {}
  // Whether the host's threads nearly fill this tracer's map, or a CPU has come that it has no
  // tables for. A newly attached tracer would have the room.
  virtual bool is_outgrown() const = 0;
};

// Each takes as long as the kernel's verifier does, and throws Error. `scope` is the map of the
// processes to record, if not all are.
std::unique_ptr<TraceProgram> trace_interrupts(std::optional<int> scope);
// It walks user stacks with the tables of `sampler`.
std::unique_ptr<TraceProgram> trace_waits(std::optional<int> scope, const BpfMaps& sampler,
                                          Nanos threshold);
std::unique_ptr<TraceProgram> trace_locks(std::optional<int> scope, const BpfMaps& sampler);
// While it lives, the kvm module cannot be removed.
std::unique_ptr<TraceProgram> trace_vms(std::optional<int> scope, const arch::ExitFormat& format);

// Whether the processor's own KVM module is in the kernel. Tracing does not stop its removal.
bool kvm_is_loaded();

// Reads kvm_exit's format from tracefs, which need not be mounted. Throws Error.
arch::ExitFormat read_exit_format();

}  // namespace kheat
