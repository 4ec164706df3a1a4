#include "daemon/kernel/sampling/ring_fallback.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <span>

#include "common/error.h"
#include "daemon/base/files.h"
#include "daemon/kernel/sampling/ring_samples.h"

namespace kheat {
namespace {

// Holds two drains' samples at full depth.
constexpr std::size_t kSampleRingBytes = 512U << 10U;
// Shares of a CPU's samples: how many must be unseen for a ring to open, the same just after a ring
// proved useless, and how many the BPF sampler must miss for the ring's samples to be used.
constexpr double kUnseenToOpen = 0.08;
constexpr double kUnseenToOpenInDoubt = 0.3;
constexpr double kHiddenToUse = 0.04;
// The two events do not fire together, so a small number of samples or a small difference proves
// nothing.
constexpr std::uint64_t kFewestToJudge = 20;
constexpr std::uint64_t kDifferenceByChance = 3;
constexpr Nanos kUnusedRingLife = 3 * kSecond;

TaskName name_in_proc(std::uint32_t tid) {
  const std::string line = read_file(fmt::format("/proc/{}/comm", tid)).value_or("[unknown]\n");
  return to_task_name(std::string_view(line).substr(0, line.size() - 1));
}

// The BPF sampler knows more about a thread than a perf record says, if it saw the thread at all.
void describe_threads(std::span<RawRow> rows, std::map<std::uint32_t, RawThread> known) {
  for (RawRow& row : rows) {
    const auto [entry, is_new] = known.try_emplace(row.thread.tid, row.thread);
    if (is_new && !row.idle_task) {
      entry->second.name = name_in_proc(row.thread.tid);
      entry->second.process_name = name_in_proc(row.thread.process.pid);
    }
    row.thread = entry->second;
    row.thread.queue = {};  // a worker changes queues far more often than it is sampled
    row.names_are_borrowed = true;
  }
}

}  // namespace

void RingFallback::correct(unsigned cpu, std::size_t first_row, RawWindow& window,
                           DrainedCpu& counts) {
  const auto found = cpus_.find(cpu);
  if (found == cpus_.end() || !found->second.ring) return;
  Cpu& state = found->second;
  RingSamples samples(cpu);
  state.ring->drain([&](const auto& header, std::string_view body) { samples.take(header, body); });

  const bool can_judge = samples.counts().all_samples >= kFewestToJudge;
  if (can_judge) {
    const bool is_clear =
        state.in_use || counts.all_samples + kDifferenceByChance < samples.counts().all_samples;
    state.in_use =
        is_clear && static_cast<double>(counts.all_period) <
                        static_cast<double>(samples.counts().all_period) * (1 - kHiddenToUse);
  }
  state.unused_for =
      can_judge && state.in_use ? 0ns : state.unused_for + (window.end - window.start);
  if (state.unused_for >= kUnusedRingLife) state = {.doubted_until = window.end + kMinute};

  // A plain sample of a KVM guest looks like one of the kvm module, which must not pay for it.
  const auto own_rows = std::span(window.rows).subspan(first_row);
  const auto in_guest = [](const RawRow& row) { return row.context == Context::guest; };
  if (!state.in_use || std::any_of(own_rows.begin(), own_rows.end(), in_guest)) return;

  std::map<std::uint32_t, RawThread> threads;
  for (const RawRow& row : own_rows) threads[row.thread.tid] = row.thread;
  window.rows.resize(first_row);
  samples.move_into(window);
  describe_threads(std::span(window.rows).subspan(first_row), std::move(threads));
  counts = samples.counts();
  samples_ += counts.all_samples;
}

void RingFallback::watch(const CpuTally& tally) {
  // Time that a hypervisor took is unseen too, and no event can see it.
  const double unseen =
      static_cast<double>(tally.unseen) - to_seconds(tally.steal) * events_.rate_of(tally.cpu);
  if (unseen < 3) return;
  Cpu& state = cpus_[tally.cpu];
  const double enough = calls_.now() < state.doubted_until ? kUnseenToOpenInDoubt : kUnseenToOpen;
  if (!state.ring && unseen >= enough * static_cast<double>(tally.received + tally.unseen)) {
    if (auto ring = open(tally.cpu)) state = {.ring = std::move(ring)};
  }
}

void RingFallback::follow_period(unsigned cpu) {
  const auto found = cpus_.find(cpu);
  if (found == cpus_.end() || !found->second.ring) return;
  found->second.ring = open(cpu);
  if (!found->second.ring) cpus_.erase(found);
}

bool RingFallback::has_rings() const {
  return std::any_of(cpus_.begin(), cpus_.end(),
                     [](const auto& cpu) { return cpu.second.ring != nullptr; });
}

std::unique_ptr<PerfRing> RingFallback::open(unsigned cpu) {
  perf_event_attr attributes = events_.attributes(cpu);
  attributes.disabled = 0;
  attributes.sample_type = kRingSampleType;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  try {
    UniqueFd event(calls_.open(attributes, cpu));
    if (!event) throw Error("cannot open a second perf event");
    return std::make_unique<PerfRing>(std::move(event), kSampleRingBytes);
  } catch (const Error&) {
    ++failures_;
    return nullptr;
  }
}

void RingFallback::report(Health& health) const {
  health.counters["sampler.ring_cpus"] = static_cast<std::uint64_t>(
      std::count_if(cpus_.begin(), cpus_.end(), [](const auto& cpu) { return cpu.second.in_use; }));
  health.counters["sampler.ring_samples"] = samples_;
  health.counters["sampler.ring_failures"] = failures_;
}

}  // namespace kheat
