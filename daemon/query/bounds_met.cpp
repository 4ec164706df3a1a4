#include "daemon/query/bounds_met.h"

#include <algorithm>

#include "kheat/v1/common.pb.h"

namespace kheat {

void add_bound(v1::Coverage& coverage, Bound bound, std::uint64_t samples) {
  v1::BoundMet& met = *coverage.add_bounds();
  met.set_name(std::string(text_of(bound).name));
  met.set_setting(std::string(text_of(bound).setting));
  met.set_samples(samples);
  const std::uint64_t stored = coverage.samples() - coverage.idle() - coverage.lost();
  if (samples == 0) {
    met.set_notice(describe(bound));
    return;
  }
  const double share =
      static_cast<double>(samples) / static_cast<double>(std::max(stored, samples));
  if (share >= kShareThatHurts) met.set_notice(describe(bound, share));
}

}  // namespace kheat
