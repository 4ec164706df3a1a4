// Plays a simulated week of each kind of traffic to a rule, and prints for each: what it was,
// and the alerts raised.
#include <fmt/format.h>

#include "tests/unit/alerts/traffic.h"

namespace kheat {
namespace {

void play_week(std::string_view title, const AlertRule& rule, const std::function<double()>& load,
               std::mt19937& random) {
  constexpr int kWeek = 7 * 24 * 3600;
  Traffic traffic(rule);
  traffic.sample(load, kWeek, random);
  fmt::print("{}\t{}\n", title, traffic.fired());
}

}  // namespace
}  // namespace kheat

int main() {
  using namespace kheat;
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
