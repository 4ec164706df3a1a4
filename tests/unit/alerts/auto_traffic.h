#pragma once

#include "daemon/collect/auto_rate.h"
#include "tests/unit/alerts/traffic.h"

namespace kheat {

// Sets the rate of Traffic's windows as the daemon does with frequency = "auto": by what the rules
// asked for after the window before.
class AutoTraffic {
 public:
  explicit AutoTraffic(std::vector<Traffic*> rules) : rules_(std::move(rules)) {
    for (Traffic* traffic : rules_) traffic->tracker.expect_rate_to_follow();
  }

  // The rate of the next second.
  std::uint32_t next_rate() {
    for (const Traffic* traffic : rules_) rate_.raise(traffic->tracker.rate_need(), now_);
    const std::uint32_t rate = rate_.choose(now_).busy;
    now_ += kSecond;
    for (Traffic* traffic : rules_) traffic->window.rates = {rate, rate};
    samples_ += rate;
    ++seconds_;
    return rate;
  }

  // As Traffic::sample(), for one rule. Gives the last second's rate.
  std::uint32_t sample(const std::function<double()>& load, int seconds, std::mt19937& random) {
    std::uint32_t rate = 0;
    while (seconds-- > 0) rules_.front()->sample_second(load(), rate = next_rate(), random);
    return rate;
  }

  double mean_rate() const { return samples_ / seconds_; }

 private:
  std::vector<Traffic*> rules_;
  MonoTime now_{kHour};
  AutoRate rate_{now_};
  double samples_ = 0;
  double seconds_ = 0;
};

}  // namespace kheat
