// Plays simulated weeks to rules, and prints for each: what it was, and the alerts raised. Without
// arguments the traffic is made up. With `NAME RECORDING`, it is that healthy load.
#include <fmt/format.h>

#include "daemon/store/store.h"
#include "tests/unit/alerts/traffic.h"

namespace kheat {
namespace {

constexpr int kSecondsOfAWeek = 7 * 24 * 3600;

void play_week(std::string_view title, const AlertRule& rule, const std::function<double()>& load,
               std::mt19937& random) {
  Traffic traffic(rule);
  traffic.sample(load, kSecondsOfAWeek, random);
  fmt::print("{}\t{}\n", title, traffic.fired());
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
void play_load(std::string_view name, const RecordedLoad& load, unsigned cpus, int hours_a_day) {
  std::mt19937 random(cpus);
  const double samples_per_core = Traffic::kFrequency * cpus / load.mean_cores;
  std::vector<std::vector<std::pair<RowKey, std::poisson_distribution<std::int64_t>>>> seconds;
  for (const auto& second : load.seconds) {
    auto& rows = seconds.emplace_back();
    for (const auto& [key, cores] : second) rows.emplace_back(key, cores * samples_per_core);
  }
  Traffic modules(hot_module_rule());
  Traffic findings(harmful_finding_rule());
  for (Traffic* traffic : {&modules, &findings}) {
    traffic->window.catalog = load.catalog;
    traffic->window.cpus.resize(cpus);
  }
  for (int second = 0; second < kSecondsOfAWeek; ++second) {
    std::vector<Row> rows;
    if (second / 3600 % 24 >= 24 - hours_a_day) {
      for (auto& [key, hits] : seconds[second % seconds.size()]) {
        const std::int64_t count = hits(random);
        if (count == 0) continue;
        rows.push_back(
            {key,
             {static_cast<std::uint64_t>(count), count * kSecond.count() / Traffic::kFrequency}});
      }
    }
    modules.play(rows);
    findings.play(std::move(rows));
  }
  for (const Traffic* traffic : {&modules, &findings}) {
    fmt::print("{}, {}, {} CPUs, {} h a day\t{}\n", traffic->tracker.rule().name, name, cpus,
               hours_a_day, traffic->fired());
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
