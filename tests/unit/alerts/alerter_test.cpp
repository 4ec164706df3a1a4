#include "daemon/alerts/alerter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <future>

#include "tests/unit/alerts/health_of.h"
#include "tests/unit/deadline.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

class HangingPast : public Past {
 public:
  std::promise<void> released;

  void scan(TimeRange /*range*/, const Needs& /*needs*/, const Visit& /*visit*/) const override {
    release_.wait_for(kPatience);
  }

 private:
  std::shared_future<void> release_ = released.get_future();
};

// A window without the kernel's addresses, which makes a rule blind at once.
WindowPtr blinding_window(WallTime start) {
  return std::make_shared<Window>(
      Window{.start = start, .end = start + kSecond, .covered = kSecond, .kernel_hidden = true});
}

TEST(Alerter, DiskThatHoldsUpTheRulesIsAProblemUntilItAnswers) {
  HangingPast past;
  Alerter alerter({.archive = past, .whole_host = false, .longest_silence = 200 * kMillisecond},
                  {});
  alerter.offer(blinding_window(WallTime(kDay)));
  EXPECT_TRUE(eventually([&] { return has_problem(alerter, "No rule has been tested"); }));
  EXPECT_THAT(alerter.untested(), testing::SizeIs(1));
  past.released.set_value();
  EXPECT_TRUE(eventually([&] {
    alerter.offer(blinding_window(WallTime(kDay)));
    return !has_problem(alerter, "No rule has been tested");
  }));
}

TEST(Alerter, AlertFileThatCannotBeWrittenIsAProblemUntilItIs) {
  const std::string folder = testing::TempDir() + "kheat-alerter-" + std::to_string(getpid());
  const Past past;
  {
    Alerter alerter({.archive = past, .state_dir = folder, .whole_host = false}, {});
    alerter.offer(blinding_window(WallTime(kDay)));
    EXPECT_TRUE(eventually([&] { return has_problem(alerter, "cannot be saved"); }));
    std::filesystem::create_directory(folder);
    EXPECT_TRUE(eventually([&] {
      alerter.offer(blinding_window(WallTime(kDay)));
      return !has_problem(alerter, "cannot be saved");
    }));
    EXPECT_TRUE(std::filesystem::exists(folder + "/alerts.pb"));
  }
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace kheat
