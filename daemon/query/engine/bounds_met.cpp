#include "daemon/query/engine/bounds_met.h"

#include <utility>

#include "kheat/v1/common.pb.h"

namespace kheat {

void add_bound(v1::Coverage& coverage, Bound bound, std::uint64_t samples) {
  std::string notice;
  if (samples == 0) {
    notice = describe(bound);
  } else {
    const std::uint64_t stored = coverage.samples() - coverage.idle() - coverage.lost();
    const double share =
        share_hurt(bound, static_cast<double>(samples), static_cast<double>(stored));
    if (share >= text_of(bound).least_share) notice = describe(bound, share);
  }
  add_bound(coverage, text_of(bound).name, text_of(bound).setting, std::move(notice));
  coverage.mutable_bounds()->rbegin()->set_samples(samples);
}

void add_bound(v1::Coverage& coverage, std::string_view name, std::string_view setting,
               std::string notice) {
  v1::BoundMet& met = *coverage.add_bounds();
  met.set_name(std::string(name));
  met.set_setting(std::string(setting));
  met.set_notice(std::move(notice));
}

void add_table_losses(v1::Coverage& coverage, const Measure& measure, std::uint64_t lost,
                      std::uint64_t kept) {
  if (lost == 0) return;
  const double share = static_cast<double>(lost) / static_cast<double>(lost + kept);
  add_bound(coverage, "trace_table", measure.loss_setting,
            share >= kShareThatHurts ? describe_loss(measure, share) : "");
}

}  // namespace kheat
