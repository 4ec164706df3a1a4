#include <algorithm>
#include <map>

#include "common/error.h"
#include "common/glob.h"
#include "daemon/model/charging.h"
#include "daemon/model/trace_keys.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/trace_scan.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/query/traces/wait_details.h"

namespace kheat {
namespace {

constexpr int kMostLockPatterns = 100;

// A lock, and the function that waits for it.
struct LockPlace {
  std::string lock;
  std::string kind;
  std::string caller;
  std::string module;
  std::string builtin;

  auto operator<=>(const LockPlace&) const = default;
};

// The fields that `by` does not part rows by are empty.
struct LockGroup {
  LockPlace place;
  std::string name;
  std::uint32_t pid = 0;
  std::uint32_t tid = 0;

  auto operator<=>(const LockGroup&) const = default;
};

struct LockSums {
  Amounts amounts;
  bool sampled = false;
  std::map<LockPlace, std::int64_t> places;
  WaitDetails::Sums details;
};

class LockTally {
 public:
  explicit LockTally(const v1::LocksRequest& request)
      : request_(request), filter_(request.filter()), details_(request.stacks()) {
    answer_.set_by(
        choice_of(request.by(), "--by", {"caller", "lock", "module", "process", "thread"}));
    refuse_options_beyond(request.filter(), kLockWaits);
    if (request.locks_size() > kMostLockPatterns) {
      throw UsageError("the request is too large", "the most is 100 locks", "use a glob");
    }
  }

  v1::LocksAnswer answer(const QueryInput& input) {
    const bool by_thread = answer_.by() == "thread";
    if (by_thread) require_dimension(input, Dimension::thread, "--by thread");
    scan_trace(input, kLockWaits, filter_, {.threads = by_thread, .samples = false},
               [this](const Window& window, const MeasureTable& table) { add(window, table); })
        .copy_to(answer_);
    for (const auto& [group, sums] : groups_) describe(group, sums, *answer_.add_rows());
    answer_.set_omitted(keep_first(*answer_.mutable_rows(), request_.limit(), kMoreTime));
    return std::move(answer_);
  }

 private:
  void add(const Window& window, const MeasureTable& table) {
    if (window.catalog != catalog_) details_.enter(*(catalog_ = window.catalog));
    const Catalog& catalog = *catalog_;
    for (const auto& [key, amounts] : table.rows) {
      if (!filter_.matches_key(key, kLockWaits) ||
          !passes_globs(request_.locks(), catalog.labels[key.what])) {
        continue;
      }
      const LockPlace place{catalog.labels[key.what], catalog.labels[key.subject],
                            catalog.display_name(catalog.function_of(key.stack)),
                            catalog.images[key.charged].name,
                            catalog.images[catalog.works[key.work].builtin].name};
      LockSums& sums = groups_[group_of(key, place)];
      sums.amounts.add(amounts);
      sums.sampled |= (key.flags & kLockSampled) != 0;
      sums.places[place] += amounts.total;
      details_.add(key, amounts, sums.details);
      const double time = to_millis(Nanos(amounts.total));
      answer_.set_total_ms(answer_.total_ms() + time);
      if ((key.flags & kLockSpins) != 0) answer_.set_spinning_ms(answer_.spinning_ms() + time);
    }
  }

  LockGroup group_of(const TableKey& key, const LockPlace& place) const {
    const std::string& by = answer_.by();
    if (by == "caller") return {place};
    // Only its caller tells one unnamed lock from another.
    if (by == "lock") {
      return {{place.lock, place.kind, place.lock == kUnnamedLock ? place.caller : ""}};
    }
    if (by == "module") return {.name = place.builtin.empty() ? place.module : place.builtin};
    const Thread& thread = catalog_->threads[key.thread];
    if (is_bystander(*catalog_,
                     {{.stack = key.stack, .thread = key.thread, .context = key.context}})) {
      return {.name = "[interrupts]"};
    }
    if (by == "process") return {.name = catalog_->labels[thread.process_name], .pid = thread.pid};
    return {.name = thread_title(*catalog_, key.thread), .pid = thread.pid, .tid = thread.tid};
  }

  void describe(const LockGroup& group, const LockSums& sums, v1::LockRow& row) const {
    const auto& [place, time] = *std::ranges::max_element(
        sums.places, [](const auto& a, const auto& b) { return a.second < b.second; });
    row.set_lock(place.lock);
    row.set_kind(place.kind);
    row.set_caller(place.caller);
    row.set_module(place.module);
    if (!place.builtin.empty()) row.set_builtin(place.builtin);
    if (answer_.by() != "caller") row.set_caller_ms(to_millis(Nanos(time)));
    if (!group.name.empty()) row.set_name(group.name);
    if (group.pid != 0) row.set_pid(group.pid);
    if (group.tid != 0) row.set_tid(group.tid);
    row.set_count(sums.amounts.count);
    row.set_total_ms(to_millis(Nanos(sums.amounts.total)));
    row.set_p99_ms(to_millis(Nanos(quantile(sums.amounts, 0.99))));
    row.set_max_ms(to_millis(Nanos(sums.amounts.largest)));
    row.set_sampled(sums.sampled);
    WaitDetails::list_others(sums.details, *row.mutable_holders());
    details_.list_stacks(sums.details, *row.mutable_stacks());
  }

  const v1::LocksRequest& request_;
  RowFilter filter_;
  WaitDetails details_;
  std::shared_ptr<const Catalog> catalog_;
  std::map<LockGroup, LockSums> groups_;
  v1::LocksAnswer answer_;
};

}  // namespace

v1::LocksAnswer locks_view(const v1::LocksRequest& request, const QueryInput& input) {
  return LockTally(request).answer(input);
}

}  // namespace kheat
