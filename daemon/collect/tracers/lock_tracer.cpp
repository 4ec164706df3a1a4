#include <bit>

#include "bpf/tracers/locks.h"
#include "daemon/collect/tracers/lock_sites.h"
#include "daemon/collect/tracers/switched_tracer.h"
#include "daemon/collect/tracers/tracepoint_stack.h"
#include "daemon/model/lock_functions.h"
#include "daemon/model/trace_keys.h"

namespace kheat {
namespace {

ThreadId holder_of_lock(const lock_site& site, CatalogBuilder& catalog) {
  if (site.holder_kind == HOLDER_UNKNOWN) return kNone;
  if (site.holder_kind != HOLDER_THREAD) {
    const LabelId name =
        catalog.label(site.holder_kind == HOLDER_READERS ? "[readers]" : "[outside]");
    return catalog.thread({.process_name = name, .name = name});
  }
  const auto label = [&](const auto& words) {
    return catalog.label(text_of(std::bit_cast<TaskName>(words)));
  };
  return catalog.thread(
      {site.holder.pid, site.holder.tid, label(site.holder.process_name), label(site.holder.name)});
}

TableKey key_of_lock_wait(const lock_site& site, const TraceSite& traced, Namer& namer) {
  CatalogBuilder& catalog = namer.catalog();
  const Namer::Stack whole = stack_at_tracepoint(
      namer, {.span = traced.span, .kernel = std::span(traced.words).subspan(kWordsIn<lock_site>)});
  const LockTaker taker = taker_of_lock(catalog.catalog(), whole.id);
  std::string name(taker.lock.empty() ? name_of_known_lock(site.known) : taker.lock);
  if (name.empty()) {
    name = name_of_static_lock(text_of(std::to_array(site.symbol)));
  }
  const Context context = whole.interrupt.value_or(
      site.thread.kind == USER_THREAD ? Context::syscall : Context::kthread);
  return {.what = catalog.label(name.empty() ? kUnnamedLock : name),
          .subject = catalog.label(kind_of_lock(site.flags)),
          .stack = taker.caller,
          .thread = namer.thread(to_raw_thread(site.thread)),
          .waker = holder_of_lock(site, catalog),
          .charged = whole.charged,
          .cpu = traced.cpu,
          .flags = (waiter_spins(site.flags) ? kLockSpins : 0U) |
                   (site.thinning != 0 ? kLockSampled : 0U),
          .context = context,
          .work = namer.work(taker.caller, context, site.system_call)};
}

// Each wait that was drawn stands for 2^thinning of them.
Amounts estimate_of(Amounts amounts, unsigned thinning) {
  amounts.count <<= thinning;
  amounts.total *= std::int64_t{1} << thinning;
  for (auto& [bucket, count] : amounts.histogram) count <<= thinning;
  return amounts;
}

class LockTracer : public SwitchedTracer {
 public:
  LockTracer(std::optional<int> scope, const BpfMaps& sampler) : scope_(scope), sampler_(sampler) {}

 private:
  std::unique_ptr<TraceProgram> attach(Nanos /*threshold*/) override {
    return trace_locks(scope_, sampler_);
  }

  void prepare_stacks(const TraceDrain& drain, const Prepare& prepare) override {
    for (const TraceSite& traced : drain.sites) {
      if (const auto site = record_in<lock_site>(traced.words)) {
        prepare(to_raw_thread(site->thread), {});
      }
    }
  }

  std::vector<MeasureTable> name(const TraceDrain& drain, Namer& namer) override {
    Rows rows;
    for (const TraceSite& traced : drain.sites) {
      if (const auto site = record_in<lock_site>(traced.words)) {
        rows.add(key_of_lock_wait(*site, traced, namer),
                 estimate_of(traced.amounts, site->thinning));
      }
    }
    return {rows.table(kLockWaits)};
  }

  std::optional<int> scope_;
  BpfMaps sampler_;
};

}  // namespace

std::shared_ptr<SwitchedTracer> make_lock_tracer(std::optional<int> scope, const BpfMaps& sampler) {
  return std::make_shared<LockTracer>(scope, sampler);
}

}  // namespace kheat
