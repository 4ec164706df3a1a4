#include <algorithm>
#include <bit>

#include "bpf/tracers/events.h"
#include "common/event_names.h"
#include "daemon/collect/tracers/switched_tracer.h"
#include "daemon/collect/tracers/tracepoint_stack.h"
#include "daemon/kernel/events/event_programs.h"
#include "daemon/kernel/events/tracepoint_spec.h"

namespace kheat {
namespace {

// Its stack points into the site.
std::optional<RawRow> row_of_event(const TraceSite& traced) {
  const auto site = record_in<event_site>(traced.words);
  if (!site) return std::nullopt;
  const auto frames = std::span(traced.words).subspan(kWordsIn<event_site>);
  if (std::size_t{site->kernel_depth} + site->user_depth > frames.size()) return std::nullopt;
  const RawThread thread = to_raw_thread(site->thread);
  return RawRow{
      .thread = thread,
      .stack = {thread.process, traced.span, frames.first(site->kernel_depth),
                frames.subspan(site->kernel_depth, site->user_depth), site->user.end,
                site->user.inode_checksum, site->user.mapping_checksum,
                std::bit_cast<decltype(RawStack::leaf_words)>(site->leaf_words), site->leaf_flags},
      .cpu = traced.cpu,
      .context = static_cast<Context>(site->context),
      .system_call = site->system_call,
      .samples = traced.amounts.count,
      .period = static_cast<std::uint64_t>(traced.amounts.total)};
}

// A counter's interrupt comes late, so one that counts only user code can find its task in the
// kernel. The place where the task entered is then the nearest to the cause.
void undo_skid_into_kernel(RawRow& row) {
  if (row.stack.user.empty()) return;
  row.stack.kernel = {};
  row.stack.leaf_flags = 0;
  row.context = Context::user;
  row.system_call = SYSTEM_CALL_UNKNOWN;
}

class EventTracer : public SwitchedTracer {
 public:
  EventTracer(const std::string& name, std::optional<int> scope, const BpfMaps& sampler)
      : measure_(event_measure(name)),
        is_tracepoint_(names_tracepoint(name)),
        counts_only_user_code_(split_event_name(name).modifiers.find('u') !=
                               std::string_view::npos),
        scope_(scope),
        sampler_(sampler) {}

  RawWindow* samples() override { return raw_.rows.empty() ? nullptr : &raw_; }

 private:
  bool has_subject() const override { return !is_tracepoint_ || !lacks_tracepoint(measure_.name); }

  std::unique_ptr<TraceProgram> attach(Nanos /*threshold*/) override {
    return trace_event(measure_.name, scope_, sampler_);
  }

  void prepare_stacks(const TraceDrain& drain, const Prepare& /*prepare*/) override {
    raw_ = {.end = mono_now()};
    for (const TraceSite& site : drain.sites) {
      auto row = row_of_event(site);
      if (!row) continue;
      if (counts_only_user_code_) undo_skid_into_kernel(*row);
      raw_.rows.push_back(*row);
    }
  }

  std::vector<MeasureTable> name(const TraceDrain& /*drain*/, Namer& namer) override {
    Rows rows;
    const RawWindow raw = std::exchange(raw_, {});
    for (const RawRow& row : raw.rows) {
      const Namer::Stack stack = is_tracepoint_ ? stack_at_tracepoint(namer, row.stack, row.samples)
                                                : namer.stack(row.stack, row.samples);
      const Context context = stack.interrupt.value_or(row.context);
      rows.add({.stack = stack.id,
                .thread = namer.thread(row.thread),
                .charged = stack.charged,
                .cpu = row.cpu,
                .context = context,
                .work = namer.work(stack.id, context, row.system_call)},
               {.count = row.samples, .total = static_cast<std::int64_t>(row.period)});
    }
    std::vector tables{rows.table(measure_)};
    tables.front().bounds = namer.take_bounds();
    return tables;
  }

  Measure measure_;
  bool is_tracepoint_;
  bool counts_only_user_code_;  // a usual name never has both u and k
  std::optional<int> scope_;
  BpfMaps sampler_;
  RawWindow raw_;  // of the closed window
};

}  // namespace

std::shared_ptr<SwitchedTracer> make_event_tracer(const std::string& name, std::optional<int> scope,
                                                  const BpfMaps& sampler) {
  return std::make_shared<EventTracer>(name, scope, sampler);
}

}  // namespace kheat
