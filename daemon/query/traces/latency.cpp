#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "common/error.h"
#include "daemon/model/trace_keys.h"
#include "daemon/model/wait_causes.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/script_lines.h"
#include "daemon/query/engine/wait_selection.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/query/traces/wait_details.h"

namespace kheat {
namespace {

constexpr int kMostCausePatterns = 100;
constexpr Nanos kShortestListedWait = 100 * kMillisecond;
// A busy host always has some brief waits. From this share on they may hide the main cause.
constexpr double kBriefShareThatHurts = 0.25;

struct WaitGroup {
  std::string cause;
  std::string_view kind;
  std::string name;
  std::uint32_t pid = 0;
  std::uint32_t tid = 0;

  auto operator<=>(const WaitGroup&) const = default;
};

struct WaitSums {
  Amounts amounts;
  WaitDetails::Sums details;
  std::map<std::string, Nanos> builtins;
};

// The kernel's side of a futex is the same for a lock, a condition and a join, so only user code
// tells what the thread waits for.
FunctionId innermost_user_function(const Catalog& catalog, StackId stack) {
  while (stack != kNone && catalog.images[catalog.image_of(stack)].kernel) {
    stack = catalog.stacks[stack].caller;
  }
  return catalog.function_of(stack);
}

class LatencyTally {
 public:
  LatencyTally(const v1::LatencyRequest& request, const QueryInput& input)
      : request_(request),
        filter_(request.filter()),
        details_(request.stacks()),
        selection_(input, request.filter(), filter_) {
    answer_.set_by(choice_of(request.by(), "--by", {"cause", "process", "thread", "module"}));
    if (answer_.by() == "thread") require_dimension(input, Dimension::thread, "--by thread");
    if (request.causes_size() > kMostCausePatterns) {
      throw UsageError("the request is too large", "the most is 100 causes");
    }
    scan_trace(input, kWaits, filter_, {.threads = true},
               [this](const Window& window, const MeasureTable& table) { add(window, table); });
  }

  v1::LatencyAnswer finish() {
    selection_.scanned().copy_to(answer_);
    answer_.set_blocked_ms(to_millis(time_by_kind_["blocked"]));
    answer_.set_run_queue_ms(to_millis(time_by_kind_["run_queue"]));
    answer_.set_idle_ms(to_millis(time_by_kind_["idle"]));
    answer_.set_throttled_ms(to_millis(throttled_));
    name_threshold_if_it_hurts();
    for (const auto& [group, sums] : groups_) describe(group, sums, *answer_.add_rows());
    answer_.set_omitted(keep_first(*answer_.mutable_rows(), request_.limit(), kMoreTime));
    answer_.set_blocked_omitted(
        keep_first(*answer_.mutable_blocked(), request_.limit(), [](const auto& a, const auto& b) {
          return std::tuple(a.uninterruptible(), a.waiting_ms()) >
                 std::tuple(b.uninterruptible(), b.waiting_ms());
        }));
    return std::move(answer_);
  }

 private:
  void name_threshold_if_it_hurts() {
    Nanos brief{};
    for (const auto& [group, sums] : groups_) {
      if (group.cause == kBriefCause || group.cause == kBriefIoCause) {
        brief += Nanos(sums.amounts.total);
      }
    }
    if (brief == 0ns) return;
    const double share = to_millis(brief) / (answer_.blocked_ms() + answer_.run_queue_ms());
    if (share < kBriefShareThatHurts) return;
    add_bound(*answer_.mutable_coverage(), "wait_threshold", "trace.wait_threshold",
              fmt::format("{:.0f}% of this time is in waits too brief to get a cause. Lower "
                          "--threshold or trace.wait_threshold.",
                          100 * std::min(share, 1.0)));
  }

  bool matches_cause(const std::string& cause) const {
    const auto& globs = request_.causes();
    return globs.empty() || std::any_of(globs.begin(), globs.end(), [&](const std::string& glob) {
             return glob == cause || fnmatch(glob.c_str(), cause.c_str(), FNM_CASEFOLD) == 0;
           });
  }

  void add(const Window& window, const MeasureTable& table) {
    if (window.catalog != catalog_) {
      catalog_ = window.catalog;
      details_.enter(*catalog_);
      scripts_.enter(*catalog_);
    }
    const bool all = request_.all() || !request_.causes().empty();
    for (const TableRow& row : table.rows) {
      const TableKey& key = row.key;
      if (!matches_wait(filter_, key) || !matches_cause(catalog_->labels[key.what])) continue;
      const bool ongoing = (key.flags & kWaitOngoing) != 0;
      const bool unfinished = selection_.is_unfinished(key, window);
      if (unfinished && (all || (key.flags & kWaitIdle) == 0)) list_blocked(row);

      const bool idle = selection_.is_idle(key, *catalog_);
      const std::string_view kind = kind_of_wait(key.flags | (idle ? kWaitIdle : 0U));
      time_by_kind_[kind] += Nanos(row.amounts.total);
      if ((key.flags & kWaitThrottled) != 0) throttled_ += Nanos(row.amounts.total);
      if (idle && !all) continue;
      Amounts amounts = ongoing ? Amounts{} : row.amounts;
      if (unfinished) amounts = amounts_of(std::min(row.amounts.largest, traced().count()));
      amounts.total = row.amounts.total;
      count(key, amounts, groups_[group_of(key, kind)]);
    }
  }

  Nanos traced() const { return scaled(kSecond, selection_.scanned().tracing.seconds()); }

  WaitGroup group_of(const TableKey& key, std::string_view kind) const {
    WaitGroup group{catalog_->labels[key.what], kind};
    const Thread& thread = catalog_->threads[key.thread];
    if (answer_.by() == "module") {
      group.name = key.charged != kNone ? catalog_->images[key.charged].name : kUnknownName;
    } else if (answer_.by() == "process") {
      group.name = catalog_->labels[thread.process_name];
      group.pid = thread.pid;
    } else if (answer_.by() == "thread") {
      group.name = thread_title(*catalog_, key.thread);
      group.pid = thread.pid;
      group.tid = thread.tid;
    }
    return group;
  }

  void count(const TableKey& key, const Amounts& amounts, WaitSums& sums) {
    sums.amounts.add(amounts);
    if (const ImageId builtin = catalog_->works[key.work].builtin; builtin != kNone) {
      sums.builtins[catalog_->images[builtin].name] += Nanos(amounts.total);
    }
    details_.add(key, amounts, sums.details);
  }

  void list_blocked(const TableRow& row) {
    if (Nanos(row.amounts.largest) < kShortestListedWait) return;
    const Catalog& catalog = *catalog_;
    const TableKey& key = row.key;
    v1::BlockedThread& blocked = *answer_.add_blocked();
    blocked.set_name(thread_title(catalog, key.thread));
    blocked.set_pid(catalog.threads[key.thread].pid);
    blocked.set_tid(catalog.threads[key.thread].tid);
    blocked.set_cause(catalog.labels[key.what]);
    blocked.set_waiting_ms(to_millis(Nanos(row.amounts.largest)));
    blocked.set_uninterruptible((key.flags & kWaitUninterruptible) != 0);
    blocked.set_module(catalog.images[key.charged].name);
    if (const ImageId builtin = catalog.works[key.work].builtin; builtin != kNone) {
      blocked.set_builtin(catalog.images[builtin].name);
    }
    const FunctionId function = blocked.cause() == kFutexCause
                                    ? innermost_user_function(catalog, key.stack)
                                    : blocking_function(catalog, key.stack);
    if (function != kNone) blocked.set_function(catalog.display_name(function));
    if (const FrameId script = scripts_.innermost(key.stack)) {
      describe_script_line(catalog, script, *blocked.mutable_script_line());
    }
    details_.list_frames(key.stack, *blocked.mutable_frames());
  }

  void describe(const WaitGroup& group, const WaitSums& sums, v1::LatencyRow& row) const {
    row.set_cause(group.cause);
    row.set_kind(std::string(group.kind));
    if (answer_.by() != "cause") row.set_name(group.name);
    if (group.pid != 0) row.set_pid(group.pid);
    if (group.tid != 0) row.set_tid(group.tid);
    row.set_count(sums.amounts.count);
    row.set_total_ms(to_millis(Nanos(sums.amounts.total)));
    row.set_p99_ms(to_millis(Nanos(quantile(sums.amounts, 0.99))));
    row.set_max_ms(to_millis(Nanos(sums.amounts.largest)));
    for (const auto& [builtin, time] : sums.builtins) {
      if (answer_.by() != "module" || to_millis(time) <= row.builtin_ms()) continue;
      row.set_builtin(builtin);
      row.set_builtin_ms(to_millis(time));
    }
    WaitDetails::list_others(sums.details, *row.mutable_wakers());
    details_.list_stacks(sums.details, *row.mutable_stacks());
  }

  const v1::LatencyRequest& request_;
  RowFilter filter_;
  WaitDetails details_;
  WaitSelection selection_;
  std::shared_ptr<const Catalog> catalog_;
  ScriptCallers scripts_;
  std::map<WaitGroup, WaitSums> groups_;
  std::map<std::string_view, Nanos> time_by_kind_;
  Nanos throttled_{};
  v1::LatencyAnswer answer_;
};

}  // namespace

v1::LatencyAnswer latency_view(const v1::LatencyRequest& request, const QueryInput& input) {
  return LatencyTally(request, input).finish();
}

}  // namespace kheat
