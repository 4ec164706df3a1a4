#include "daemon/perf_data/event_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include "daemon/store/format/limits.h"

namespace kheat::perf {
namespace {

constexpr double kUsualCyclesPerNanosecond = 2.5;

bool is_software(const RecordedEvent& event, std::uint64_t config) {
  return event.attr.type == PERF_TYPE_SOFTWARE && event.attr.config == config;
}

bool counts_time(const RecordedEvent& event) {
  return is_software(event, PERF_COUNT_SW_CPU_CLOCK) ||
         is_software(event, PERF_COUNT_SW_TASK_CLOCK);
}

// Whether no moment is counted by both.
bool are_disjoint(const RecordedEvent& a, const RecordedEvent& b) {
  if (counts_cycles(a) != counts_cycles(b)) return false;
  const auto core_kind = [](const RecordedEvent& event) {
    return event.attr.type == PERF_TYPE_HARDWARE ? event.attr.config >> 32U : event.attr.type;
  };
  return (counts_cycles(a) && core_kind(a) != core_kind(b) && core_kind(a) != 0 &&
          core_kind(b) != 0) ||
         (a.attr.exclude_user != 0 && b.attr.exclude_kernel != 0) ||
         (a.attr.exclude_kernel != 0 && b.attr.exclude_user != 0);
}

// "Intel(R) Core(TM) i5-2467M CPU @ 1.60GHz". 0 if it does not say.
double nominal_speed(const std::string& model) {
  const std::size_t at = model.rfind("@ ");
  if (at == std::string::npos || !model.ends_with("GHz")) return 0;
  const double speed = std::strtod(&model[at + 2], nullptr);
  return speed > 0.1 && speed < 10 ? speed : 0;
}

// In an old file, only the command line shows that perf watched every task.
bool has_all_cpus_option(const std::vector<std::string>& command) {
  const auto end = std::ranges::find(command, "--");
  return std::any_of(command.begin(), end,
                     [](const std::string& word) { return word == "--all-cpus" || word == "-a"; });
}

void describe_cpu_time(const RecordedEvent& event, const Header& header, const Survey& survey,
                       EventPlan& plan, Notices& notices) {
  plan.has_cpu_time = true;
  if (counts_cycles(event)) {
    plan.event = SamplingEvent::cycles;
    const double nominal = nominal_speed(header.cpu_model);
    const bool is_measured = survey.cycles_per_nanosecond != 0;
    plan.units_per_nanosecond = is_measured ? survey.cycles_per_nanosecond
                                            : (nominal != 0 ? nominal : kUsualCyclesPerNanosecond);
    notices.add(
        fmt::format("cycles count as time at {:.2f} GHz", plan.units_per_nanosecond),
        {{"reason", is_measured ? "the samples came at that pace"
                                : "too few samples show the speed, so this one is assumed"}});
  }
  const auto period = static_cast<double>(std::max<std::uint64_t>(event.attr.sample_period, 1));
  const double frequency = event.attr.freq != 0 ? period : 1e9 * plan.units_per_nanosecond / period;
  plan.frequency = static_cast<std::uint32_t>(std::clamp(std::round(frequency), 1.0, 1e9));
}

// A window holds only so many tables, so those with the fewest samples make room.
void keep_busiest(std::vector<std::size_t>& events, const Survey& survey, Notices& notices) {
  if (events.size() <= limits::kTablesPerWindow) return;
  std::ranges::stable_sort(events, std::greater(),
                           [&](std::size_t e) { return survey.samples[e]; });
  std::uint64_t samples = 0;
  for (std::size_t i = limits::kTablesPerWindow; i < events.size(); ++i) {
    samples += survey.samples[events[i]];
  }
  notices.add(fmt::format("{} events with {} samples are left out",
                          events.size() - limits::kTablesPerWindow, samples),
              {{"reason", fmt::format("a recording holds {} events", limits::kTablesPerWindow)}});
  events.resize(limits::kTablesPerWindow);
}

}  // namespace

EventPlan plan_events(const Header& header, const Survey& survey, Notices& notices) {
  const std::vector<RecordedEvent>& events = header.events.all();
  EventPlan plan{.uses = std::vector<EventPlan::Use>(events.size())};
  const bool names_no_tasks =
      header.watches_all_tasks.value_or(has_all_cpus_option(header.command));
  plan.is_scoped = !names_no_tasks && !survey.has_idle_samples;

  std::vector<std::size_t> of_time;
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (survey.samples[i] == 0 || !(counts_cycles(events[i]) || counts_time(events[i]))) continue;
    if (std::ranges::all_of(of_time,
                            [&](std::size_t e) { return are_disjoint(events[e], events[i]); })) {
      of_time.push_back(i);
      plan.uses[i].is_cpu_time = true;
    }
  }
  if (!of_time.empty()) describe_cpu_time(events[of_time.front()], header, survey, plan, notices);

  std::vector<std::size_t> tabled;
  for (std::size_t i = 0; i < events.size(); ++i) {
    const bool is_all_cpu_time = plan.uses[i].is_cpu_time && of_time.size() == 1;
    if (!is_all_cpu_time && !is_software(events[i], PERF_COUNT_SW_DUMMY)) tabled.push_back(i);
  }
  keep_busiest(tabled, survey, notices);
  std::map<std::string, int> uses_of_name;
  for (const std::size_t event : tabled) {
    const std::string name = name_of(events[event]);
    // It must not be taken for one of kheat's own measures, or for another event.
    const int use = ++uses_of_name[name] + (measure_named(name) != nullptr ? 1 : 0);
    plan.uses[event].table = plan.tables.size();
    plan.tables.push_back(event_measure(use == 1 ? name : fmt::format("{}#{}", name, use)));
  }
  return plan;
}

}  // namespace kheat::perf
