#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "daemon/alerts/rules/rule_tracker.h"
#include "daemon/model/catalog_builder.h"

// Made-up windows for rules: for the tests, and for the benchmark that simulates weeks.
namespace kheat {

// One module, "zfs", on a host with four CPUs.
class Traffic {
 public:
  static constexpr unsigned kFrequency = 99;

  explicit Traffic(AlertRule rule) : tracker(std::move(rule)) {
    CatalogBuilder builder;
    module_ = builder.image({.kind = ImageKind::module, .kernel = true, .name = "zfs"});
    window.catalog = builder.finish();
    window.end = WallTime(20'000 * kDay);
    window.frequency = kFrequency;
    window.cpus.resize(4);
  }

  Row row(double cores, Nanos length = kSecond) const {
    const std::int64_t time = scaled(length, cores).count();
    return {{.charged = module_, .context = Context::kthread},
            {1, time, static_cast<std::uint64_t>(time) * 2}};
  }

  void play(std::vector<Row> rows, Nanos length = kSecond) {
    window.start = window.end;
    window.end += length;
    window.covered = length;
    window.rows = std::move(rows);
    for (Transition& step : tracker.observe(window)) {
      if (step.kind != Transition::Kind::peaked && step.kind != Transition::Kind::lasted) {
        steps.push_back(std::move(step));
      }
    }
  }

  void hold(double cores, int seconds) {
    for (int i = 0; i < seconds; ++i) {
      play(cores > 0 ? std::vector{row(cores)} : std::vector<Row>{});
    }
  }

  // As a sampler would see a load that changes by the second.
  void sample(const std::function<double()>& load, int seconds, std::mt19937& random) {
    for (int i = 0; i < seconds; ++i) sample_second(load(), kFrequency, random);
  }

  void sample_second(double load, unsigned rate, std::mt19937& random) {
    const unsigned hits =
        std::binomial_distribution<unsigned>(rate, std::clamp(load, 0.0, 1.0))(random);
    Row sampled = row(static_cast<double>(hits) / rate);
    sampled.weight.samples = hits;
    play(hits > 0 ? std::vector{sampled} : std::vector<Row>{});
  }

  int count(Transition::Kind kind) const {
    return static_cast<int>(std::count_if(
        steps.begin(), steps.end(), [kind](const Transition& it) { return it.kind == kind; }));
  }
  int fired() const { return count(Transition::Kind::fired); }
  int resolved() const { return count(Transition::Kind::resolved); }

  RuleTracker tracker;
  Window window;
  std::vector<Transition> steps;

 private:
  ImageId module_ = kNone;
};

// A load that drifts around `mean`, with this standard deviation, and forgets in half a minute.
inline std::function<double()> wandering(double mean, double deviation, std::mt19937& random) {
  return [mean, deviation, &random, offset = 0.0]() mutable {
    const double kept = std::exp(-1.0 / 30);
    offset = kept * offset +
             std::normal_distribution<>(0, deviation * std::sqrt(1 - kept * kept))(random);
    return mean + offset;
  };
}

// 2% of a CPU, and a whole CPU for one second about once a minute.
inline std::function<double()> quiet_with_blips(std::mt19937& random) {
  return [&random] { return std::bernoulli_distribution(1.0 / 60)(random) ? 1.0 : 0.02; };
}

inline AlertRule rule_above(std::string_view above, Nanos span) {
  return {.name = "rule", .above = parse_threshold(above), .span = span};
}

}  // namespace kheat
