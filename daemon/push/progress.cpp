#include "daemon/push/progress.h"

#include <fmt/format.h>

namespace kheat {

void PushProgress::report(Health& health, MonoTime now) const {
  // Twice the longest timeout of an attempt.
  constexpr Nanos kLongestStep = 10 * kMinute;
  if (wrong_endpoint) {
    health.problems.push_back(
        fmt::format("The push to {} is held up: {}. Check its url, token_file and headers_file.",
                    address, failure));
  } else if (!failure.empty() && lag > 3 * interval) {
    health.problems.push_back(
        fmt::format("The push to {} is {} behind: {}.", address, format_duration(lag), failure));
  } else if (now - last_step > kLongestStep) {
    health.problems.push_back(fmt::format("The push to {} has hung for {}. Check the disk.",
                                          address, format_duration(now - last_step)));
  }
  if (!save_failure.empty()) {
    health.problems.push_back(fmt::format(
        "The push to {} cannot save its place, so a restart may repeat or skip profiles: {}.",
        address, save_failure));
  }
  refusal.report(health, now);
  loss.report(health, now);
}

}  // namespace kheat
