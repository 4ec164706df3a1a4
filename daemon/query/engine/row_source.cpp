#include "daemon/query/engine/row_source.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/trace_keys.h"
#include "daemon/model/wait_causes.h"

namespace kheat {
namespace {

// Gives each row a stack in a new catalog. A row without one gets a single frame, named for what it
// counts: an interrupt's handler, in its module.
std::shared_ptr<const Catalog> give_stacks(std::span<Row> rows, std::span<const LabelId> names,
                                           const Catalog& catalog) {
  CatalogBuilder builder;
  CatalogCopier copier(catalog, builder);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Row& row = rows[i];
    row.thread = copier.thread(row.thread);
    row.work = copier.work(row.work);
    row.charged = row.charged != kNone ? copier.image(row.charged) : builder.unknown_image(true);
    if (row.stack != kNone) {
      row.stack = copier.stack(row.stack);
      continue;
    }
    const std::string_view name = names[i] != kNone ? catalog.labels[names[i]] : kUnknownName;
    row.stack = builder.stack(
        kNone,
        builder.frame(builder.function({.image = row.charged, .name = std::string(name)}), 0));
  }
  return builder.finish();
}

void refuse_grouping_beyond(const Measure& measure, std::uint32_t dimensions) {
  for (const auto& [dimension, name] : {std::pair(kByModule, "module"),
                                        {kByThread, "process, thread or cgroup"},
                                        {kByCpu, "CPU"},
                                        {kByContext, "context"},
                                        {kByInstruction, "instruction"}}) {
    if ((dimensions & dimension) == 0 || measure.has(dimension)) continue;
    throw UsageError(fmt::format("cannot show {} by {}", measure.name, name),
                     fmt::format("{}s are not told apart by it", measure.noun),
                     fmt::format("kheat top --measure {} shows them by function", measure.name));
  }
}

}  // namespace

RowSource::RowSource(const QueryInput& input, const v1::Filter& filter, RowFilter& rows,
                     Needs& needs)
    : measure_(measure_of(input, filter)), idle_waits_(filter.idle_waits()) {
  refuse_options_beyond(filter, measure_);
  refuse_grouping_beyond(measure_, needs.grouped_by);
  if (idle_waits_ && measure_ != kWaits) {
    throw UsageError("cannot use --all here", "it is about waits", "leave it out");
  }
  if (filter.events_size() > 1 && !needs.several_events) {
    throw UsageError("cannot show several events here", "only top and modules have room for them",
                     "choose one; kheat record keeps several for later");
  }
  for (const v1::Filter& one : filters_by_event(filter)) {
    if (one.events_size() > 1) other_events_.push_back(measure_of(input, one));
  }
  const bool may_be_sampler = measure_.name == name_of(SamplingEvent::cycles) ||
                              measure_.name == name_of(SamplingEvent::cpu_clock);
  needs.samples = measure_ == kCpuTime || may_be_sampler;
  needs.tables = needs.tables || may_be_sampler;
  if (measure_ != kWaits) return;
  waits_.emplace(input, filter, rows);
  needs.threads = true;
  ends_at_blocker_ = needs.leaves;
}

RowSource::RowSource(Measure measure, bool hides_parked) : measure_(std::move(measure)) {
  if (measure_ == kWaits) waits_.emplace(hides_parked);
}

std::optional<WindowRows> RowSource::rows_of(const Window& window) {
  if (measure_ == kCpuTime) return cpu_time_in(window);
  for (const Measure& other : other_events_) {
    if (!are_on_together(measure_, other, window)) return std::nullopt;
  }
  const auto table = std::ranges::find(window.tables, measure_, &MeasureTable::measure);
  if (table == window.tables.end()) {
    if (!is_sampling_event(measure_, window)) return std::nullopt;
    return sampled_rows_of(window);
  }

  rows_.clear();
  std::vector<LabelId> names;
  for (const TableRow& row : table->rows) {
    if (waits_ && !idle_waits_ && waits_->is_idle(row.key, *window.catalog)) continue;
    rows_.push_back(row_of(window, row));
    names.push_back(row.key.what);
  }
  const bool stacked = std::ranges::count(rows_, kNone, &Row::stack) == 0;
  return WindowRows{
      .start = window.start,
      .end = window.end,
      .covered = table->covered,
      .host = window.host.get(),
      .catalog = stacked ? window.catalog : give_stacks(rows_, names, *window.catalog),
      .rows = rows_,
      .table = &*table};
}

WindowRows RowSource::sampled_rows_of(const Window& window) {
  WindowRows sampled = cpu_time_in(window);
  if (measure_.is_time()) return sampled;
  rows_ = window.rows;
  for (Row& row : rows_) {
    row.weight = {row.weight.samples, static_cast<std::int64_t>(row.weight.cycles)};
  }
  sampled.rows = rows_;
  return sampled;
}

void RowSource::set_leaves(std::span<Row> rows, const std::shared_ptr<const Catalog>& catalog) {
  if (catalog != blockers_of_) blockers_.assign(catalog->stacks.size(), kNone);
  blockers_of_ = catalog;
  for (Row& row : rows) {
    // Time on the run queue keeps its marker: the code that was preempted did not ask for it.
    if (catalog->images[catalog->image_of(row.stack)].kind == ImageKind::unknown) continue;
    StackId& blocker = blockers_[row.stack];
    if (blocker == kNone) blocker = blocking_node(*catalog, row.stack);
    if (blocker != kNone) row.stack = blocker;
  }
}

Row RowSource::row_of(const Window& window, const TableRow& row) const {
  const TableKey& key = row.key;
  // A wait is counted where it ends, and one that outlasts the range in its last window.
  const bool unfinished = waits_ && waits_->is_unfinished(key, window);
  return {{.stack = key.stack,
           .thread = key.thread,
           .charged = key.charged != kNone ? key.charged : window.catalog->image_of(key.stack),
           .cpu = measure_.has(kByCpu) ? static_cast<std::uint16_t>(key.cpu) : kAnyCpu,
           // Without contexts, all that views may take from this is "in the kernel".
           .context = measure_.has(kByContext) ? key.context : Context::syscall,
           .work = key.work},
          {unfinished ? 1 : row.amounts.count, row.amounts.total}};
}

}  // namespace kheat
