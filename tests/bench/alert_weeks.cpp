// Plays simulated weeks to rules, at 99 Hz and with frequency = "auto": see print_outcomes().
// Without arguments the traffic is made up. With `NAME RECORDING`, it is that healthy load. With
// `rises`, see play_rises().
#include <fmt/format.h>

#include "daemon/store/store.h"
#include "tests/unit/alerts/auto_traffic.h"

namespace kheat {
namespace {

constexpr int kSecondsOfAWeek = 7 * 24 * 3600;

// Of one rule, as means over some weeks.
struct Outcome {
  double alerts = 0;
  double share_firing = 0;

  void add(const Traffic& traffic, int weeks) {
    alerts += static_cast<double>(traffic.fired()) / weeks;
    for (const Transition& step : traffic.steps) {
      const double rest = to_seconds(traffic.window.end - step.time) / kSecondsOfAWeek / weeks;
      share_firing += step.kind == Transition::Kind::fired ? rest : -rest;
    }
  }
};

void print_outcomes(std::string_view title, Outcome fixed, Outcome automatic, double mean_rate) {
  fmt::print("{}\t{}\t{}\t{}\t{}\t{}\n", title, fixed.alerts, fixed.share_firing, automatic.alerts,
             automatic.share_firing, mean_rate);
}

void play_week(std::string_view title, const AlertRule& rule, const std::function<double()>& load,
               std::mt19937& random) {
  // One week's count is mostly chance.
  constexpr int kWeeks = 8;
  Outcome at_99_hz;
  Outcome with_auto;
  double mean_rate = 0;
  for (int week = 0; week < kWeeks; ++week) {
    Traffic fixed(rule);
    fixed.sample(load, kSecondsOfAWeek, random);
    at_99_hz.add(fixed, kWeeks);
    Traffic automatic(rule);
    AutoTraffic host({&automatic});
    host.sample(load, kSecondsOfAWeek, random);
    with_auto.add(automatic, kWeeks);
    mean_rate += host.mean_rate() / kWeeks;
  }
  print_outcomes(title, at_99_hz, with_auto, mean_rate);
}

// How the default rule meets a rise from quiet that starts at any moment of a second. Prints the
// load, and the seconds until the full rate and until the alert, for each of many rises.
void play_rises(double cores, std::mt19937& random) {
  for (int rise = 0; rise < 1000; ++rise) {
    Traffic traffic(hot_module_rule());
    AutoTraffic host({&traffic});
    host.sample([] { return 0.0; }, 30, random);
    double elapsed = std::uniform_real_distribution<>()(random);
    host.sample([&] { return cores * elapsed; }, 1, random);
    std::optional<double> full;
    while (traffic.fired() == 0) {
      if (host.sample([&] { return cores; }, 1, random) >= kUsualFrequency && !full) full = elapsed;
      ++elapsed;
    }
    fmt::print("{}\t{}\t{}\n", cores, full.value_or(elapsed), elapsed);
  }
}

// A recording's seconds, with only what the default rules look at.
struct RecordedLoad {
  std::shared_ptr<const Catalog> catalog;
  std::vector<std::map<RowKey, double>> seconds;  // in cores
  double mean_cores = 0;
};

RecordedLoad read_load(const std::string& file) {
  const std::unique_ptr<Archive> archive = open_recordings({file}, false);
  RecordedLoad load;
  CatalogBuilder builder;
  archive->scan(archive->extent().value_or(TimeRange{}), {}, [&](const WindowPtr& window) {
    if (window->covered < kSecond / 2) return true;
    const Catalog& catalog = *window->catalog;
    std::map<RowKey, double>& second = load.seconds.emplace_back();
    for (const Row& row : window->rows) {
      const Work& work = catalog.works[row.work];
      const Thread& thread = catalog.threads[row.thread];
      const Image& charged = catalog.images[row.charged];
      const RowKey key{
          .thread =
              builder.thread({.process_name = builder.label(catalog.labels[thread.process_name]),
                              .cgroup = builder.label(catalog.labels[thread.cgroup])}),
          .charged = is_loadable(charged.kind) ? builder.image(charged) : kNone,
          .context = row.context,
          .work = builder.work({.builtin = work.builtin != kNone
                                               ? builder.image(catalog.images[work.builtin])
                                               : kNone,
                                .signs = work.signs})};
      const double cores = ratio(Nanos(row.weight.value), window->covered);
      second[key] += cores;
      load.mean_cores += cores;
    }
    return true;
  });
  load.catalog = builder.finish();
  if (!load.seconds.empty()) load.mean_cores /= static_cast<double>(load.seconds.size());
  return load;
}

// The recording plays in a loop, scaled to fill the CPUs, and each second is sampled anew. All CPUs
// are in the same phase of the load, and the recording's own noise stays, so this errs towards
// alarms.
std::vector<Row> sample_recorded(const std::map<RowKey, double>& second, double scale,
                                 unsigned rate, std::mt19937& random) {
  std::vector<Row> rows;
  for (const auto& [key, cores] : second) {
    const std::int64_t count =
        std::poisson_distribution<std::int64_t>(cores * scale * rate)(random);
    if (count == 0) continue;
    rows.push_back({key, {static_cast<std::uint64_t>(count), count * kSecond.count() / rate}});
  }
  return rows;
}

void play_load(std::string_view name, const RecordedLoad& load, unsigned cpus, int hours_a_day) {
  std::mt19937 random(cpus);
  std::array fixed{Traffic(hot_module_rule()), Traffic(harmful_finding_rule())};
  std::array automatic{Traffic(hot_module_rule()), Traffic(harmful_finding_rule())};
  AutoTraffic host({&automatic.front(), &automatic.back()});
  for (auto* rules : {&fixed, &automatic}) {
    for (Traffic& traffic : *rules) {
      traffic.window.catalog = load.catalog;
      traffic.window.cpus.resize(cpus);
    }
    for (int second = 0; second < kSecondsOfAWeek; ++second) {
      const unsigned rate = rules == &fixed ? Traffic::kFrequency : host.next_rate();
      std::vector<Row> rows;
      if (second / 3600 % 24 >= 24 - hours_a_day) {
        rows = sample_recorded(load.seconds[second % load.seconds.size()], cpus / load.mean_cores,
                               rate, random);
      }
      for (Traffic& traffic : *rules) traffic.play(rows);
    }
  }
  for (std::size_t rule = 0; rule < fixed.size(); ++rule) {
    Outcome at_99_hz;
    Outcome with_auto;
    at_99_hz.add(fixed.at(rule), 1);
    with_auto.add(automatic.at(rule), 1);
    print_outcomes(fmt::format("{}, {}, {} CPUs, {} h a day", fixed.at(rule).tracker.rule().name,
                               name, cpus, hours_a_day),
                   at_99_hz, with_auto, host.mean_rate());
  }
}

}  // namespace
}  // namespace kheat

int main(int argc, char** argv) {
  using namespace kheat;
  if (argc == 3) {
    const RecordedLoad load = read_load(argv[2]);
    if (load.mean_cores <= 0) {
      fmt::print(stderr, "{} has no samples\n", argv[2]);
      return 1;
    }
    for (const unsigned cpus : {2, 8, 64}) {
      for (const int hours_a_day : {24, 1}) play_load(argv[1], load, cpus, hours_a_day);
    }
    return 0;
  }
  std::mt19937 random(1);
  if (argc == 2) {
    for (const double cores : {0.3, 0.5, 1.0}) play_rises(cores, random);
    return 0;
  }
  const AlertRule tight = rule_above("25%", 3 * kSecond);
  play_week("default rule, 2% with a blip a minute", hot_module_rule(), quiet_with_blips(random),
            random);
  play_week("default rule, 15% drifting by 4%", hot_module_rule(), wandering(0.15, 0.04, random),
            random);
  play_week(
      "25% for 3 s, steady at 10%", tight, [] { return 0.10; }, random);
  play_week(
      "25% for 3 s, steady at 15%", tight, [] { return 0.15; }, random);
  play_week(
      "25% for 3 s, steady at 20%", tight, [] { return 0.20; }, random);
  play_week(
      "25% for 3 s, steady at 25%", tight, [] { return 0.25; }, random);
  play_week("25% for 3 s, 25% drifting by 4%", tight, wandering(0.25, 0.04, random), random);
  play_week(
      "25% for 10 s, steady at 20%", rule_above("25%", 10 * kSecond), [] { return 0.20; }, random);
}
