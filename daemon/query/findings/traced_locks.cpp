#include "daemon/query/findings/traced_locks.h"

#include <fmt/format.h>

#include "common/text.h"
#include "common/timing_text.h"
#include "daemon/model/trace_keys.h"
#include "daemon/query/traces/trace_views.h"

namespace kheat {
namespace {

constexpr std::uint32_t kListedWaiters = 5;
// The tracepoints miss the first CPU that spins on a lock. With less than this share of what the
// samples show, they have seen some other lock.
constexpr double kLeastTracedShare = 0.25;

std::string lock_title(const v1::LockRow& row) {
  if (row.lock() == kUnnamedLock) return fmt::format("a lock without a name ({})", row.kind());
  return fmt::format("{} ({})", row.lock(), row.kind());
}

}  // namespace

std::optional<std::string> add_traced_locks(const TroubleRecord& record, const QueryInput& input,
                                            const v1::Filter& filter, v1::Finding& finding) {
  v1::LocksRequest request;
  *request.mutable_filter() = filter;
  request.mutable_filter()->clear_interrupted();
  request.mutable_filter()->clear_user();
  request.set_by("lock");
  request.set_limit(1);
  const QueryInput episode = narrowed(input, record.episode.range);
  const v1::LocksAnswer locks = locks_view(request, episode);
  if (locks.rows().empty()) return std::nullopt;
  const v1::LockRow& worst = locks.rows(0);
  const auto cores = [&](double millis) { return millis / 1000 / locks.tracing().seconds(); };
  std::int64_t in_lock_code = 0;
  for (const auto& [signs, time] : record.involved.signs) {
    in_lock_code += (signs & kContends) != 0 ? time : 0;
  }
  if (cores(worst.total_ms()) < kLeastTracedShare * ratio(Nanos(in_lock_code), record.covered)) {
    return std::nullopt;
  }

  const std::string& module = worst.has_builtin() ? worst.builtin() : worst.module();
  finding.add_evidence(fmt::format(
      "Traced: {} waits for {} took {} in all, and the longest {}. Most of that was in {}{}.",
      with_commas(worst.count()), lock_title(worst), millis_text(worst.total_ms()),
      millis_text(worst.max_ms()), worst.caller(), module == "vmlinux" ? "" : ", for " + module));
  if (!worst.holders().empty()) {
    finding.add_evidence(fmt::format("It was most often held by {}.", worst.holders(0).name()));
  }
  finding.clear_command();
  finding.add_command("locks");
  if (!record.trouble.is_withheld()) return worst.caller();

  v1::Share& caller = *finding.add_functions();
  caller.set_name(worst.caller());
  caller.set_module(module);
  caller.set_cores(cores(worst.caller_ms()));
  request.set_by("process");
  request.set_limit(kListedWaiters);
  const v1::LocksAnswer waiters = locks_view(request, episode);
  for (const v1::LockRow& row : waiters.rows()) {
    v1::Share& waiter = *finding.add_processes();
    waiter.set_name(row.name());
    waiter.set_cores(cores(row.total_ms()));
    if (row.has_pid()) waiter.set_pid(row.pid());
  }
  *finding.mutable_suffering_processes() = finding.processes();
  return worst.caller();
}

}  // namespace kheat
