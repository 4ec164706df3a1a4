#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "daemon/collect/tracers/tracer.h"
#include "daemon/kernel/tracing/trace_programs.h"

namespace kheat {

// A tracer that is attached only while it is turned on. Windows get its tables only then.
class SwitchedTracer : public Tracer {
 public:
  // Attaches or detaches as need be, which is slow. Any thread but the collector's, one at a time.
  // Throws Error, and is then off. `left_out` is the CPUs that are not sampled.
  void turn(bool on, Nanos threshold, const std::vector<unsigned>& left_out);
  bool attached() const;

  void close_window(MonoTime end, const Prepare& prepare) final;
  void fill(Namer& namer, Window& window) final;

 protected:
  // Rows with equal keys add up.
  class Rows {
   public:
    void add(const TableKey& key, const Amounts& amounts) { rows_[key].add(amounts); }
    MeasureTable table(const Measure& measure) const;

   private:
    std::map<TableKey, Amounts> rows_;
  };

  // False while the traced subsystem is absent, as KVM is until its module loads. No event can be
  // missed then.
  virtual bool has_subject() const { return true; }
  virtual std::unique_ptr<TraceProgram> attach(Nanos threshold) = 0;

  // On the collector's thread. The first table gets the cost and the losses.
  virtual void prepare_stacks(const TraceDrain& /*drain*/, const Prepare& /*prepare*/) {}
  virtual std::vector<MeasureTable> name(const TraceDrain& drain, Namer& namer) = 0;

 private:
  void replace_program(std::unique_ptr<TraceProgram> program, bool on);
  void take_from_program();

  mutable std::mutex mutex_;
  std::unique_ptr<TraceProgram> program_;  // only turn() changes it
  std::optional<MonoTime> on_since_;       // in this window
  TraceDrain taken_;

  // Collector thread only.
  std::optional<TraceDrain> closed_;
  Nanos covered_{};
};

// `scope` is the map of the processes to record, if not all are.
std::shared_ptr<SwitchedTracer> make_wait_tracer(std::optional<int> scope, const BpfMaps& sampler);
std::shared_ptr<SwitchedTracer> make_interrupt_tracer(std::optional<int> scope);
std::shared_ptr<SwitchedTracer> make_lock_tracer(std::optional<int> scope, const BpfMaps& sampler);
std::shared_ptr<SwitchedTracer> make_event_tracer(const std::string& name, std::optional<int> scope,
                                                  const BpfMaps& sampler);
std::shared_ptr<SwitchedTracer> make_vm_tracer(std::optional<int> scope);

}  // namespace kheat
