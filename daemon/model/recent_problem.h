#pragma once

#include <string>
#include <utility>

#include "common/time.h"
#include "daemon/model/health.h"

namespace kheat {

// A failure of something that is tried again and again. `status` shows it as a problem until
// `lasts` has passed without another failure.
class RecentProblem {
 public:
  explicit RecentProblem(Nanos lasts) : lasts_(lasts) {}

  void note(std::string sentence, MonoTime now) {
    sentence_ = std::move(sentence);
    until_ = now + lasts_;
  }
  void clear() { until_ = {}; }

  void report(Health& health, MonoTime now) const {
    if (now < until_) health.problems.push_back(sentence_);
  }

 private:
  Nanos lasts_;
  MonoTime until_{};
  std::string sentence_;
};

}  // namespace kheat
