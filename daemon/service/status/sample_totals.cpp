#include "daemon/service/status/sample_totals.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "daemon/model/bounds.h"

namespace kheat {
namespace {

// A handful of samples on a quiet host is a large share, and still no reason to act.
bool hurts(double samples, double of) { return samples >= 10 && samples >= kShareThatHurts * of; }

}  // namespace

void SampleTotals::add(const Window& window) {
  CpuTally sum;
  for (const CpuTally& cpu : window.cpus) sum += cpu;
  all.add(window);
  // A tally of kAnyCpu has the samples that perf recorded without their CPU.
  cpus = static_cast<std::uint32_t>(window.cpus.size() -
                                    std::ranges::count(window.cpus, kAnyCpu, &CpuTally::cpu));
  left_out = window.left_out;
  for (const CpuTally& cpu : window.cpus) std::erase(left_out, cpu.cpu);
  kernel_hidden = window.kernel_hidden;

  const double kept = std::exp(-to_seconds(window.covered) / 30);
  recently_lost = recently_lost * kept + static_cast<double>(sum.all_lost());
  const std::uint64_t in_tables = sum.lost[static_cast<std::size_t>(Loss::row_table_full)] +
                                  sum.lost[static_cast<std::size_t>(Loss::stack_table_full)];
  recently_lost_in_tables = recently_lost_in_tables * kept + static_cast<double>(in_tables);
  recently_stored =
      recently_stored * kept + static_cast<double>(sum.received - sum.idle - sum.all_lost());
  for (auto& [bound, samples] : recently_hurt) samples *= kept;
  for (const auto& [bound, samples] : window.bounds) {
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
  // Idle samples are left out: on a large, quiet host they would hide the loss of all the others.
  const double busy_samples = recently_stored + recently_lost;
  if (hurts(recently_lost, busy_samples)) {
    found.push_back(fmt::format("{:.0f}% of recent samples were lost. {}",
                                100 * recently_lost / busy_samples,
                                2 * recently_lost_in_tables > recently_lost
                                    ? "Raise sampling.table_rows, or lower sampling.frequency."
                                    : "Lower sampling.frequency."));
  }
  for (const auto& [bound, samples] : recently_hurt) {
    // Where no setting lifts a bound, there is nothing for an operator to do.
    if (text_of(bound).setting.empty()) continue;
    if (!hurts(samples, recently_stored)) continue;
    found.push_back("Lately, " + describe(bound, share_hurt(bound, samples, recently_stored)));
  }
  return found;
}

}  // namespace kheat
