#include <map>

#include "daemon/model/trace_keys.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/trace_scan.h"
#include "daemon/query/traces/trace_views.h"

namespace kheat {
namespace {

struct HandlerGroup {
  std::string handler;
  std::string source;
  std::string module;
  Context context = Context::hardirq;
  std::uint32_t cpu = 0;

  auto operator<=>(const HandlerGroup&) const = default;
};

struct HandlerSums {
  Amounts amounts;
  std::uint32_t cpu_of_longest = 0;
  std::string builtin;
};

HandlerGroup group_of_handler(const TableKey& key, const Catalog& catalog, std::string_view by) {
  const std::string& module = catalog.images[key.charged].name;
  if (by == "module") return {module, "", module, key.context};
  return {catalog.labels[key.what], catalog.labels[key.subject], module, key.context,
          by == "cpu" ? key.cpu : 0};
}

}  // namespace

v1::InterruptsAnswer interrupts_view(const v1::InterruptsRequest& request,
                                     const QueryInput& input) {
  v1::InterruptsAnswer answer;
  answer.set_by(choice_of(request.by(), "--by", {"handler", "cpu", "module"}));
  refuse_options_beyond(request.filter(), kInterrupts);
  if (answer.by() == "cpu") require_dimension(input, Dimension::cpu, "--by cpu");

  RowFilter filter(request.filter());
  std::map<HandlerGroup, HandlerSums> groups;
  const auto add = [&](const Window& window, const MeasureTable& table) {
    for (const auto& [key, amounts] : table.rows) {
      if (!filter.matches_code(key) || !filter.matches_cpu(key.cpu)) continue;
      HandlerGroup group = group_of_handler(key, *window.catalog, answer.by());
      if (!filter.matches_context(group.context)) continue;
      HandlerSums& sums = groups[std::move(group)];
      if (amounts.largest >= sums.amounts.largest) sums.cpu_of_longest = key.cpu;
      sums.amounts.add(amounts);
      const ImageId builtin = window.catalog->works[key.work].builtin;
      if (builtin != kNone) sums.builtin = window.catalog->images[builtin].name;
    }
  };
  scan_trace(input, kInterrupts, filter, {.cpus = true}, add).copy_to(answer);

  const bool has_cpus = input.archive.resolution(input.range).cpus;
  for (const auto& [group, sums] : groups) {
    v1::InterruptRow& row = *answer.add_rows();
    row.set_cause(group.handler);
    row.set_source(group.source);
    row.set_module(group.module);
    if (answer.by() != "module" && !sums.builtin.empty()) row.set_builtin(sums.builtin);
    row.set_context(std::string(name_of(group.context)));
    if (has_cpus && sums.cpu_of_longest != kAnyCpu) row.set_cpu(sums.cpu_of_longest);
    row.set_count(sums.amounts.count);
    row.set_total_ms(to_millis(Nanos(sums.amounts.total)));
    row.set_cores(to_seconds(Nanos(sums.amounts.total)) / answer.tracing().seconds());
    row.set_p99_ms(to_millis(Nanos(quantile(sums.amounts, 0.99))));
    row.set_max_ms(to_millis(Nanos(sums.amounts.largest)));
    if (group.context == Context::softirq) {
      answer.set_softirq_ms(answer.softirq_ms() + row.total_ms());
    } else if (group.context == Context::kthread) {
      answer.set_kthread_ms(answer.kthread_ms() + row.total_ms());
    } else {
      answer.set_hardirq_ms(answer.hardirq_ms() + row.total_ms());
    }
  }
  answer.set_omitted(keep_first(*answer.mutable_rows(), request.limit(), kMoreTime));
  return answer;
}

}  // namespace kheat
