#include "daemon/service/traces/trace_losses.h"

#include <cmath>

#include "daemon/model/bounds.h"
#include "daemon/model/trace_keys.h"

namespace kheat {
namespace {

constexpr double kSecondsOfRecentTracing = 30;
// On a quiet host a handful is a large share, and still no reason to act.
constexpr double kFewestLostThatMatter = 20;

}  // namespace

void TraceLosses::add(const Window& window) {
  const std::lock_guard lock(mutex_);
  for (auto& [measure, recent] : measures_) {
    const double left = std::exp(-to_seconds(window.covered) / kSecondsOfRecentTracing);
    recent = {recent.kept * left, recent.lost * left};
  }
  for (const MeasureTable& table : window.tables) {
    Recent& recent = measures_[table.measure];
    recent.kept += static_cast<double>(table.occurrences());
    recent.lost += static_cast<double>(table.lost);
  }
}

void TraceLosses::report(Health& health) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [measure, recent] : measures_) {
    if (recent.lost < kFewestLostThatMatter) continue;
    const double share = recent.lost / (recent.lost + recent.kept);
    if (share >= kShareThatHurts) {
      health.problems.push_back("Lately, " + describe_loss(measure, share));
    }
  }
}

}  // namespace kheat
