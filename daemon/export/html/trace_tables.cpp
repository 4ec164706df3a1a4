#include <fmt/format.h>

#include <set>

#include "common/text.h"
#include "common/timing_text.h"
#include "daemon/export/export.h"
#include "daemon/export/html/parts.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/measures.h"
#include "daemon/query/traces/trace_views.h"

namespace kheat {
namespace {

constexpr std::uint32_t kRowsInReport = 20;

template <typename Request>
Request request_for_report(const ReportParts& parts) {
  Request request;
  *request.mutable_filter() = parts.filter;
  request.mutable_filter()->clear_measure();
  request.mutable_filter()->clear_idle_waits();
  request.mutable_filter()->clear_inline_frames();
  request.set_limit(kRowsInReport);
  return request;
}

template <typename Answer>
std::string note_on(const Answer& answer) {
  const v1::Tracing& tracing = answer.tracing();
  std::string note = tracing_text(tracing.seconds(), tracing.cost_ms(), tracing.lost());
  for (const v1::BoundMet& bound : answer.coverage().bounds()) {
    if (bound.samples() == 0 && !bound.notice().empty()) note += ' ' + bound.notice();
  }
  return note;
}

void add_wait_tables(ReportParts& parts) {
  auto request = request_for_report<v1::LatencyRequest>(parts);
  request.set_by("process");
  request.set_all(parts.filter.idle_waits());
  const v1::LatencyAnswer answer = latency_view(request, parts.input);
  if (!answer.rows().empty() && parts.filter.measure() == kWaits.name) {
    const v1::LatencyRow& worst = answer.rows(0);
    parts.lead = fmt::format(
        "The main cause is {}, in the process {}: {} in {} wait{} of up to {}.",
        in_quotes(worst.cause()), worst.name(), millis_text(worst.total_ms()),
        with_commas(worst.count()), worst.count() == 1 ? "" : "s", millis_text(worst.max_ms()));
  }
  ReportParts::Table waits{"Why threads waited",
                           note_on(answer),
                           {"Cause", "Process", "Count", "Total", "p99", "Longest", "Woken by"}};
  for (const v1::LatencyRow& row : answer.rows()) {
    waits.rows.push_back(
        {row.cause(), row.has_pid() ? fmt::format("{} ({})", row.name(), row.pid()) : row.name(),
         with_commas(row.count()), millis_text(row.total_ms()), millis_text(row.p99_ms()),
         millis_text(row.max_ms()), row.wakers().empty() ? "" : row.wakers(0).name()});
  }
  ReportParts::Table blocked{
      "Still waiting at the end", "", {"Thread", "Id", "Cause", "For", "In", "Module"}};
  for (const v1::BlockedThread& thread : answer.blocked()) {
    blocked.rows.push_back({thread.name(), std::to_string(thread.tid()), thread.cause(),
                            millis_text(thread.waiting_ms()), thread.function(), thread.module()});
  }
  if (!waits.rows.empty()) parts.tables.push_back(std::move(waits));
  if (!blocked.rows.empty()) parts.tables.push_back(std::move(blocked));
}

void add_interrupt_table(ReportParts& parts) {
  const v1::InterruptsAnswer answer =
      interrupts_view(request_for_report<v1::InterruptsRequest>(parts), parts.input);
  ReportParts::Table table{"Interrupt handlers",
                           note_on(answer),
                           {"Handler", "Source", "Module", "Context", "Count", "Total", "Longest"}};
  for (const v1::InterruptRow& row : answer.rows()) {
    table.rows.push_back({row.cause(), row.source(), row.module(), row.context(),
                          with_commas(row.count()), millis_text(row.total_ms()),
                          millis_text(row.max_ms())});
  }
  if (!table.rows.empty()) parts.tables.push_back(std::move(table));
}

void add_lock_table(ReportParts& parts) {
  const v1::LocksAnswer answer =
      locks_view(request_for_report<v1::LocksRequest>(parts), parts.input);
  ReportParts::Table table{
      "Waits for kernel locks",
      note_on(answer),
      {"Lock", "Kind", "Caller", "Module", "Count", "Total", "Longest", "Held by"}};
  for (const v1::LockRow& row : answer.rows()) {
    table.rows.push_back({row.lock(), row.kind(), row.caller(), row.module(),
                          with_commas(row.count()), millis_text(row.total_ms()),
                          millis_text(row.max_ms()),
                          row.holders().empty() ? "" : row.holders(0).name()});
  }
  if (!table.rows.empty()) parts.tables.push_back(std::move(table));
}

void add_vm_tables(ReportParts& parts) {
  const v1::KvmAnswer answer = kvm_view(request_for_report<v1::KvmRequest>(parts), parts.input);
  ReportParts::Table vms{
      "Virtual machines",
      note_on(answer),
      {"VM", "Overhead", "Guest", "KVM", "VMM", "vhost", "Waiting for a CPU", "Halted"}};
  for (const v1::VmSummary& vm : answer.vms()) {
    vms.rows.push_back({vm.vm(), fmt::format("{:.1f}%", vm.overhead_percent()),
                        millis_text(vm.guest_ms()), millis_text(vm.kvm_ms()),
                        millis_text(vm.vmm_ms()), millis_text(vm.vhost_ms()),
                        millis_text(vm.run_queue_ms()), millis_text(vm.halted_ms())});
  }
  ReportParts::Table exits{
      "VM exits", "", {"VM", "Reason", "Count", "In user space", "Total", "Mean", "Longest"}};
  for (const v1::ExitRow& row : answer.rows()) {
    exits.rows.push_back({row.vm(), row.reason(), with_commas(row.count()),
                          with_commas(row.user_space()), millis_text(row.total_ms()),
                          millis_text(row.mean_ms()), millis_text(row.max_ms())});
  }
  if (!vms.rows.empty()) parts.tables.push_back(std::move(vms));
  if (!exits.rows.empty()) parts.tables.push_back(std::move(exits));
}

}  // namespace

void add_trace_tables(ReportParts& parts) {
  // The views of traces take one host at a time.
  if (has_several_hosts(parts.input)) return;
  // Most reports have no trace, and this pass finds that out without decoding any samples.
  std::set<Measure> traced;
  parts.input.archive.scan(parts.input.range, {.samples = false}, [&](const WindowPtr& window) {
    for (const MeasureTable& table : window->tables) traced.insert(table.measure);
    return !parts.input.cancelled || !parts.input.cancelled();
  });
  const Measure shown = measure_of(parts.input, parts.filter);
  const auto shows = [&](const Measure& measure) {
    return traced.contains(measure) && option_beyond(parts.filter, measure).empty() &&
           (shown == kCpuTime || shown == measure);
  };
  if (shows(kWaits)) add_wait_tables(parts);
  if (shows(kInterrupts)) add_interrupt_table(parts);
  if (shows(kLockWaits)) add_lock_table(parts);
  if (shows(kVmExits)) add_vm_tables(parts);
}

}  // namespace kheat
