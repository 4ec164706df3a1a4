#include "daemon/kernel/events/event_totals.h"

#include <cmath>

#include "bpf/tracers/events.h"

namespace kheat {
namespace {

// How many occurrences each of the site's samples was drawn from.
double odds_of(const TraceSite& site) {
  return std::ldexp(1, record_in<event_site>(site.words).value_or(event_site{}).thinning);
}

}  // namespace

void EventTotals::estimate(TraceDrain& drain, const std::map<unsigned, double>& running) {
  for (const auto& [cpu, count] : drain.thinned) unshared_[cpu] += count;
  std::map<unsigned, double> drawn;
  for (const TraceSite& site : drain.sites) {
    const double odds = odds_of(site);
    if (odds > 1) drawn[site.cpu] += odds * static_cast<double>(site.amounts.count);
  }
  double rounded_off = 0;
  for (TraceSite& site : drain.sites) {
    auto total = static_cast<double>(site.amounts.total);
    if (const double odds = odds_of(site); odds > 1) {
      total *= odds * static_cast<double>(unshared_[site.cpu]) / drawn[site.cpu];
    }
    if (const auto share = running.find(site.cpu); share != running.end()) total /= share->second;
    site.amounts = {.count = site.amounts.count, .total = std::llround(total + rounded_off)};
    rounded_off += total - static_cast<double>(site.amounts.total);
  }
  for (const auto& [cpu, occurrences] : drawn) unshared_.erase(cpu);
}

}  // namespace kheat
