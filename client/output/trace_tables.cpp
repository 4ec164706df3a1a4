#include "client/output/trace_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/source_places.h"
#include "common/text.h"
#include "common/timing_text.h"

namespace kheat {
namespace {

std::string id_text(std::uint32_t id) { return id == 0 ? "" : std::to_string(id); }

// Why the figures may be incomplete. Bounds that count samples do not bear on a trace.
std::string trace_warnings(const v1::Coverage& coverage) {
  std::string text;
  if (coverage.kernel_hidden()) {
    text += warning_text(
        "The kernel hides its addresses, so its code is [unknown]. kheat status has the fix.");
  }
  for (const v1::BoundMet& bound : coverage.bounds()) {
    if (bound.samples() == 0 && !bound.notice().empty()) {
      text += warning_text(printable(bound.notice()));
    }
  }
  return text;
}

// Each remark that is not empty gets a line.
template <typename Answer>
std::string framed_trace(const Answer& answer, const std::string& summary, const std::string& body,
                         std::initializer_list<std::string> remarks = {}) {
  const std::string range =
      hosts_heading(answer.coverage()) + describe_range(answer.coverage(), wall_now());
  const v1::Tracing& tracing = answer.tracing();
  if (tracing.seconds() <= 0) return range + ", not traced\n";
  std::string foot = trace_warnings(answer.coverage());
  for (const std::string& remark : remarks) {
    if (!remark.empty()) foot += wrap(remark);
  }
  foot += wrap(tracing_text(tracing.seconds(), tracing.cost_ms(), tracing.lost()));
  return fmt::format("{}{}: {}\n\n{}\n{}", range,
                     answer.coverage().scoped() ? ", one process tree" : "", summary, body, foot);
}

template <typename Frames>
std::string frames_text(const Frames& frames) {
  std::string text;
  for (const std::string& frame : frames) text += fmt::format("    {}\n", printable(frame));
  return text;
}

std::string stacks_text(const std::string& title,
                        const google::protobuf::RepeatedPtrField<v1::WaitStack>& stacks) {
  std::string text;
  for (const v1::WaitStack& stack : stacks) {
    text += fmt::format("\n{}: {} in {}\n{}", printable(title), millis_text(stack.total_ms()),
                        count_of(stack.count(), "wait"), frames_text(stack.frames()));
  }
  return text;
}

std::string blocked_text(const v1::LatencyAnswer& answer) {
  if (answer.blocked().empty()) return "";
  std::string text = "\nStill waiting at the end:\n" + blocked_table(answer).text() +
                     omitted_note(answer.blocked_omitted(), "more thread");
  for (const v1::BlockedThread& thread : answer.blocked()) {
    if (thread.frames().empty()) continue;
    text += fmt::format("\n{} ({}):\n{}", printable(thread.name()), thread.tid(),
                        frames_text(thread.frames()));
  }
  return text;
}

// The next step, for the VM that costs most.
std::string host_stacks_hint(const v1::KvmAnswer& answer) {
  const v1::VmSummary& vm = answer.vms(0);
  if (vm.pid() == 0) return "";
  std::vector<std::uint32_t> pids{vm.pid()};
  pids.insert(pids.end(), vm.worker_pids().begin(), vm.worker_pids().end());
  return fmt::format("\nThe host's hottest stacks for {}: kheat tree --pid {}\n",
                     printable(vm.vm()), fmt::join(pids, ","));
}

const char* kind_of_handler(const v1::InterruptRow& row) {
  if (row.context() == "kthread") return "thread";
  return row.context() == "softirq" ? "soft" : "hard";
}

}  // namespace

Table waits_table(const v1::LatencyAnswer& answer) {
  const bool by_thread = answer.by() == "thread";
  const std::string owner = answer.by() == "module" ? "MODULE" : (by_thread ? "THREAD" : "PROCESS");
  Table table({figure_column("TOTAL"), figure_column("COUNT"), figure_column("P99"),
               figure_column("MAX"), name_column("CAUSE"), name_column(owner),
               figure_column(by_thread ? "TID" : "PID"), aside_column("WOKEN BY")});
  for (const v1::LatencyRow& row : answer.rows()) {
    std::string waker = row.wakers().empty() ? "" : row.wakers(0).name();
    if (row.kind() == "run_queue" && !waker.empty()) waker.insert(0, "after ");
    const std::string part =
        row.has_builtin()
            ? fmt::format(" ({:.0f}% {})", 100 * row.builtin_ms() / row.total_ms(), row.builtin())
            : "";
    table.add({millis_text(row.total_ms()), with_commas(row.count()), millis_text(row.p99_ms()),
               millis_text(row.max_ms()), row.cause() + (row.kind() == "idle" ? " (idle)" : ""),
               row.name() + part, id_text(by_thread ? row.tid() : row.pid()), waker});
  }
  return table;
}

Table blocked_table(const v1::LatencyAnswer& answer) {
  Table table({figure_column("FOR"),
               {"STATE"},
               name_column("CAUSE"),
               name_column("THREAD"),
               figure_column("TID"),
               aside_column("IN"),
               aside_column("CALLED FROM")});
  std::vector<v1::ScriptLine> lines;
  for (const v1::BlockedThread& thread : answer.blocked()) lines.push_back(thread.script_line());
  const ShortPaths paths(lines);
  for (const v1::BlockedThread& thread : answer.blocked()) {
    // The function need not be the module's own, so this is not "function [module]".
    const std::string& module = thread.has_builtin() ? thread.builtin() : thread.module();
    const bool in_module = module != "vmlinux" && !module.empty();
    table.add({millis_text(thread.waiting_ms()), thread.uninterruptible() ? "D" : "",
               thread.cause(), thread.name(), id_text(thread.tid()),
               thread.function() + (in_module ? ", for " + module : ""),
               paths.place(thread.script_line().file(), thread.script_line().line())});
  }
  return table;
}

Table locks_table(const v1::LocksAnswer& answer) {
  const bool by_thread = answer.by() == "thread";
  const bool by_task = by_thread || answer.by() == "process";
  Table table({figure_column("TOTAL"),
               figure_column("COUNT"),
               figure_column("P99"),
               figure_column("MAX"),
               name_column(upper_case(answer.by())),
               figure_column(by_thread ? "TID" : "PID"),
               name_column("LOCK"),
               {"KIND"},
               name_column("CALLER"),
               aside_column("MODULE"),
               aside_column("HELD BY")});
  for (const v1::LockRow& row : answer.rows()) {
    const std::string& module = row.has_builtin() ? row.builtin() : row.module();
    const bool shows_module = !row.has_name() && module != "vmlinux";
    table.add({millis_text(row.total_ms()), (row.sampled() ? "~" : "") + with_commas(row.count()),
               millis_text(row.p99_ms()), millis_text(row.max_ms()), row.name(),
               id_text(by_thread ? row.tid() : row.pid()), row.lock(), row.kind(),
               by_task ? "" : row.caller(), shows_module ? module : "",
               row.holders().empty() ? "" : row.holders(0).name()});
  }
  return table;
}

Table interrupts_table(const v1::InterruptsAnswer& answer) {
  const bool by_module = answer.by() == "module";
  Table table({figure_column("TOTAL"),
               figure_column("COUNT"),
               figure_column("MAX"),
               figure_column(answer.by() == "cpu" ? "CPU" : "ON"),
               {"KIND"},
               name_column("HANDLER"),
               name_column("MODULE"),
               aside_column("SOURCE")});
  for (const v1::InterruptRow& row : answer.rows()) {
    table.add({millis_text(row.total_ms()), with_commas(row.count()), millis_text(row.max_ms()),
               row.has_cpu() ? std::to_string(row.cpu()) : "", kind_of_handler(row),
               by_module ? "" : row.cause(), row.has_builtin() ? row.builtin() : row.module(),
               row.source()});
  }
  return table;
}

Table vms_table(const v1::KvmAnswer& answer) {
  Table table({figure_column("OVERHEAD"), figure_column("GUEST"), figure_column("KVM"),
               figure_column("VMM"), figure_column("VHOST"), figure_column("QUEUED"),
               figure_column("BLOCKED"), figure_column("HALTED"), name_column("VM")});
  const auto cores = [&](double ms) { return percent(ms / 1000 / answer.tracing().seconds()); };
  for (const v1::VmSummary& vm : answer.vms()) {
    table.add({percent(vm.overhead_percent() / 100), cores(vm.guest_ms()), cores(vm.kvm_ms()),
               cores(vm.vmm_ms()), cores(vm.vhost_ms()), cores(vm.run_queue_ms()),
               cores(vm.blocked_ms()), cores(vm.halted_ms()), vm.vm()});
  }
  return table;
}

Table exits_table(const v1::KvmAnswer& answer) {
  const bool by_address = answer.by() == "port" || answer.by() == "mmio";
  Table table({name_column("VM"), figure_column("VCPU"),
               name_column(by_address ? (answer.by() == "port" ? "PORT" : "ADDRESS") : "REASON"),
               figure_column("COUNT"), figure_column("PER S"), figure_column("TIME"),
               figure_column("MIN"), figure_column("MEAN"), figure_column("P99"),
               figure_column("MAX"), figure_column("USER")});
  for (const v1::ExitRow& row : answer.rows()) {
    const double to_vmm = static_cast<double>(row.user_space()) / static_cast<double>(row.count());
    table.add(
        {answer.vms_size() > 1 ? row.vm() : "", row.has_vcpu() ? std::to_string(row.vcpu()) : "",
         by_address ? row.address() + ' ' + row.access() : row.reason(), with_commas(row.count()),
         row.per_second() < 10
             ? fmt::format("{:.1f}", row.per_second())
             : with_commas(static_cast<std::uint64_t>(std::llround(row.per_second()))),
         percent(row.time_share()), millis_text(row.min_ms()), millis_text(row.mean_ms()),
         millis_text(row.p99_ms()), millis_text(row.max_ms()),
         fmt::format("{:.0f}%", 100 * to_vmm)});
  }
  return table;
}

std::string wait_stacks_text(const v1::LatencyAnswer& answer) {
  std::string text;
  for (const v1::LatencyRow& row : answer.rows()) {
    text +=
        stacks_text(row.has_name() ? row.name() + ", " + row.cause() : row.cause(), row.stacks());
  }
  return text;
}

std::string latency_text(const v1::LatencyAnswer& answer) {
  const std::string rows = answer.rows().empty()
                               ? "No wait matches, other than by choice.\n"
                               : waits_table(answer).text() + omitted_note(answer.omitted());
  const bool shows_idle = std::any_of(answer.rows().begin(), answer.rows().end(),
                                      [](const auto& row) { return row.kind() == "idle"; });
  const bool throttled = answer.throttled_ms() > 0;
  const std::string stacks = wait_stacks_text(answer);
  return framed_trace(
      answer,
      fmt::format("blocked {}, waiting for a CPU {}{}", millis_text(answer.blocked_ms()),
                  millis_text(answer.run_queue_ms() - answer.throttled_ms()),
                  throttled ? ", throttled " + millis_text(answer.throttled_ms()) : ""),
      rows + stacks + blocked_text(answer),
      {throttled ? "A throttled cgroup has used up its CPU quota: see CPUQuota= or cpu.max." : "",
       shows_idle || answer.idle_ms() == 0
           ? ""
           : fmt::format("--all adds {} of deliberate sleeps and idle threads.",
                         millis_text(answer.idle_ms()))});
}

std::string locks_text(const v1::LocksAnswer& answer) {
  std::string body = answer.rows().empty()
                         ? "No wait for a lock matches.\n"
                         : locks_table(answer).text() + omitted_note(answer.omitted());
  bool any_mixed = false;
  for (const v1::LockRow& row : answer.rows()) {
    body += stacks_text(row.has_name() ? row.name() : row.lock(), row.stacks());
    any_mixed |= row.has_caller_ms() && row.caller_ms() < row.total_ms();
  }
  return framed_trace(
      answer,
      fmt::format("{} in waits for locks, {} of it spinning", millis_text(answer.total_ms()),
                  millis_text(answer.spinning_ms())),
      body,
      {any_mixed ? "A row shows the lock and the caller that have most of its time." : "",
       std::ranges::any_of(answer.rows(), &v1::LockRow::sampled)
           ? "~ marks estimates: waits under 1 ms were sampled, to keep the cost down."
           : ""});
}

std::string interrupts_text(const v1::InterruptsAnswer& answer) {
  std::string totals =
      fmt::format("{} in hard interrupts, {} in soft ones", millis_text(answer.hardirq_ms()),
                  millis_text(answer.softirq_ms()));
  if (answer.kthread_ms() > 0) {
    totals += fmt::format(", {} in threads", millis_text(answer.kthread_ms()));
  }
  return framed_trace(
      answer, totals,
      answer.rows().empty() ? "No such handler ran.\n"
                            : interrupts_table(answer).text() + omitted_note(answer.omitted()),
      {answer.by() == "cpu" || answer.rows().empty() ? "" : "ON is the CPU of the longest run."});
}

std::string kvm_text(const v1::KvmAnswer& answer) {
  if (answer.vms().empty()) {
    return framed_trace(answer, "no VM exits", "No virtual machine ran, or none matches.\n");
  }
  std::uint64_t exits = 0;
  for (const v1::VmSummary& vm : answer.vms()) exits += vm.exits();
  const std::string rows = answer.rows().empty()
                               ? "No exit was of this kind.\n"
                               : exits_table(answer).text() + omitted_note(answer.omitted());
  return framed_trace(
      answer,
      fmt::format("{}, {} (100% = one CPU)",
                  count_of(static_cast<std::uint64_t>(answer.vms_size()), "VM"),
                  count_of(exits, "exit")),
      vms_table(answer).text() + '\n' + rows + host_stacks_hint(answer),
      {answer.rows().empty() ? "" : "USER is the share of exits that the VMM handled.",
       "The times include most of the tracing's own cost."});
}

Error not_traced(std::string_view trace, bool recorded) {
  const std::string_view subject = trace == "latency" ? "waits"
                                   : trace == "irq"   ? "interrupts"
                                   : trace == "locks" ? "lock waits"
                                                      : "VM exits";
  return Error(fmt::format("{} were not traced in this range", subject),
               "they are traced only while someone asks",
               recorded ? fmt::format("record again with --trace {}", trace)
                        : fmt::format("use --for, or set always = [\"{}\"] under [trace] in "
                                      "kheatd's configuration",
                                      trace));
}

}  // namespace kheat
