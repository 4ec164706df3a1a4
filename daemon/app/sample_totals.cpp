#include "daemon/app/sample_totals.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "daemon/model/bounds.h"

namespace kheat {

void SampleTotals::add(const Window& window) {
  CpuTally sum;
  for (const CpuTally& cpu : window.cpus) sum += cpu;
  tally += sum;
  range = {range.from == 0 ? window.start : range.from, window.end};
  covered += window.covered;
  for (const Row& row : window.rows) busy += row.weight.time;
  longest_window = std::max(longest_window, window.end - window.start);

  event = window.event;
  frequency = window.frequency;
  cpus = static_cast<std::uint32_t>(window.cpus.size());
  kernel_hidden = window.kernel_hidden;
  scoped = window.scoped;

  const double kept = std::exp(-to_seconds(window.covered) / 30);
  recently_received = recently_received * kept + static_cast<double>(sum.received);
  recently_lost = recently_lost * kept + static_cast<double>(sum.all_lost());
  recently_stored =
      recently_stored * kept + static_cast<double>(sum.received - sum.idle - sum.all_lost());
  for (auto& [bound, samples] : recently_hurt) samples *= kept;
  for (const auto& [bound, samples] : window.bounds) {
    hurt[bound] += samples;
    recently_hurt[bound] += static_cast<double>(samples);
  }
}

std::vector<std::string> SampleTotals::problems() const {
  std::vector<std::string> found;
  if (kernel_hidden) {
    found.emplace_back(
        "The kernel hides its addresses, so its code has no names. Set kernel.kptr_restrict to 1, "
        "and give kheatd CAP_SYSLOG.");
  }
  if (recently_lost >= 1 && recently_lost > recently_received / 100) {
    found.push_back(fmt::format(
        "{:.0f}% of recent samples were lost. Raise sampling.table_rows, or lower the frequency.",
        100 * recently_lost / recently_received));
  }
  for (const auto& [bound, samples] : recently_hurt) {
    // A handful of samples on a quiet host is a large share, and still no reason to act.
    if (samples < 20 || samples < kShareThatHurts * recently_stored) continue;
    found.push_back("Lately, " + describe(bound, samples / std::max(recently_stored, samples)));
  }
  return found;
}

}  // namespace kheat
