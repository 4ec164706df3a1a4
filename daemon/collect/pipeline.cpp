#include "daemon/collect/pipeline.h"

#include <algorithm>
#include <utility>

#include "daemon/collect/naming/named_rows.h"
#include "daemon/collect/sampled_programs.h"

namespace kheat {
namespace {

// The kernel's answer waits this long for a file's symbols, and only on first meeting the file.
constexpr Nanos kPatienceWithUserFiles = 500 * kMillisecond;
constexpr Nanos kPollForContainers = 5 * kMillisecond;

ClockReading clocks_at(MonoTime recent) {
  ClockReading reading = ClockReading::now();
  reading.wall -= reading.mono - recent;
  reading.mono = recent;
  return reading;
}

}  // namespace

Pipeline::Pipeline(const CollectorOptions& options)
    : scoped_(options.pid.has_value()),
      feeds_(options),
      clock_(options.window, clocks_at(feeds_.started())),
      drained_(feeds_.started()) {
  if (options.auto_rate) auto_rate_.emplace(drained_);
}

void Pipeline::drain() {
  RawWindow raw = feeds_.drain();
  longest_undrained_ = std::max(longest_undrained_, raw.end - drained_);
  drained_ = raw.end;
  if (open_) {
    open_->extend(std::move(raw));
  } else {
    open_ = std::move(raw);
  }
}

void Pipeline::raise_rate() {
  if (!auto_rate_) return;
  drain();
  feeds_.follow_rates(auto_rate_->choose(drained_));
}

void Pipeline::choose_rates(const RawWindow& ended, SamplingEvent event, bool is_auto) {
  if (!is_auto) {
    auto_rate_.reset();
    return feeds_.follow_rates(std::nullopt);
  }
  if (!auto_rate_) auto_rate_.emplace(drained_);
  auto_rate_->note_cpus(ended.cpus, event);
  // Telling hidden samples from chance takes more of them than a calm window has.
  if (feeds_.suspects_tracer()) {
    auto_rate_->raise({RateLevel::full, "a tracer may be hiding samples"}, drained_);
  }
  feeds_.follow_rates(auto_rate_->choose(drained_));
}

WallTime Pipeline::close(std::uint32_t next_frequency, bool next_is_auto,
                         std::vector<std::shared_ptr<Tracer>> tracers) {
  drain();
  Closed& closed = closed_.emplace(Closed{*std::exchange(open_, std::nullopt),
                                          {},
                                          std::move(tracers),
                                          drained_ + kPatienceWithUserFiles});
  Window& window = closed.window;
  feeds_.describe_sampling(window);
  window.rates = closed.raw.rates;
  window.scoped = scoped_;
  if (Host host = this_host(); !host_ || *host_ != host) {
    host_ = std::make_shared<const Host>(std::move(host));
  }
  window.host = host_;
  clock_.close(clocks_at(drained_), window);
  counters_.fill(feeds_.last_stat(), window);

  feeds_.follow_machine(next_frequency, window.events);
  choose_rates(closed.raw, window.event, next_is_auto);
  feeds_.correct_thread_names(closed.raw);
  feeds_.kernel().catch_up();
  feeds_.kernel().restore_callers(closed.raw);
  code_.keep(closed.raw, feeds_, window.blobs);
  for (Event& event : feeds_.kernel().inventory().take_events()) {
    window.events.push_back(std::move(event));
  }
  std::stable_sort(window.events.begin(), window.events.end(),
                   [](const Event& a, const Event& b) { return a.time < b.time; });

  if (auto_rate_) auto_rate_->note_loads(window.events, drained_);

  const Tracer::Prepare prepare = [&](const RawThread& thread, const RawStack& stack) {
    cgroups_.prepare(thread.cgroup, thread.process.pid, drained_);
    if (!stack.user.empty()) feeds_.user().prepare(stack);
  };
  for (const auto& tracer : closed.tracers) {
    tracer->close_window(drained_, prepare);
    RawWindow* samples = tracer->samples();
    if (samples == nullptr) continue;
    feeds_.follow_side_band();
    feeds_.kernel().catch_up();
    feeds_.kernel().restore_callers(*samples);
    code_.keep(*samples, feeds_, window.blobs);
    for (const RawRow& row : samples->rows) prepare(row.thread, row.stack);
  }
  for (const RawRow& row : closed.raw.rows) {
    prepare(row.thread, row.stack);
    cgroups_.prepare(row.client, 0, drained_);
  }
  return window.end;
}

std::optional<MonoTime> Pipeline::finish_due() {
  if (!closed_) return std::nullopt;
  if (!feeds_.user().ready()) return closed_->deadline;
  const MonoTime now = mono_now();
  return cgroups_.ready(now) ? MonoTime{} : std::min(closed_->deadline, now + kPollForContainers);
}

Window Pipeline::finish() {
  Closed closed = *std::exchange(closed_, std::nullopt);
  Window& window = closed.window;
  ++windows_;
  if (!feeds_.user().ready()) ++impatient_windows_;

  cgroups_.take_answers();
  Namer namer(feeds_.kernel(), feeds_.user(), cgroups_, &code_);
  window.kernel_hidden = feeds_.kernel().core() == nullptr;
  name_rows(closed.raw, namer, speeds_, window);
  for (const auto& tracer : closed.tracers) tracer->fill(namer, window);
  window.catalog = namer.catalog().finish();
  throttling_.fill(window);
  describe_sampled_programs(*window.catalog, feeds_.kernel().inventory());

  feeds_.user().window_done(closed.raw.end);
  feeds_.kernel().forget_before(closed.raw.end);
  return std::move(window);
}

void Pipeline::recover() {
  closed_.reset();
  feeds_.user().window_done(clock_.started());
  feeds_.events_lost(clock_.started() - kSecond);
}

void Pipeline::report(Health& health) const {
  feeds_.report(health);
  cgroups_.report(health);
  code_.report(health);
  health.counters["collector.windows"] = windows_;
  health.counters["collector.longest_between_drains_ms"] = longest_undrained_ / kMillisecond;
  health.counters["collector.windows_not_waited_for"] = impatient_windows_;
}

}  // namespace kheat
