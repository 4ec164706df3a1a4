#include <fmt/format.h>
#include <gmock/gmock.h>

#include "daemon/kernel/cgroup_throttling.h"
#include "daemon/kernel/host_counters.h"
#include "daemon/model/catalog_builder.h"
#include "tests/unit/kernel/fake_root.h"

namespace kheat {
namespace {

constexpr const char* kClocksourceFile =
    "/sys/devices/system/clocksource/clocksource0/current_clocksource";

// Each cgroup runs for so long in it.
Window second_numbered(int number, const std::map<std::string, Nanos>& use = {}) {
  Window window{.start = WallTime(kDay + number * kSecond),
                .end = WallTime(kDay + (number + 1) * kSecond),
                .covered = kSecond};
  CatalogBuilder builder;
  for (const auto& [cgroup, time] : use) {
    window.rows.push_back(
        {{.thread = builder.thread({.cgroup = builder.label(cgroup)})}, {1, time.count()}});
  }
  window.catalog = builder.finish();
  return window;
}

TEST(HostCounters, GivesWhatWasAddedSinceTheLastWindowAndNotesANewClocksource) {
  const FakeRoot root;
  HostCounters counters(root.path());
  root.write("/proc/pressure/memory", "some avg10=0.00 total=1000\nfull avg10=0.00 total=900\n");
  root.write(kClocksourceFile, "tsc\n");
  Window first = second_numbered(0);
  counters.fill("cpu 1\nintr 50 1 2\nctxt 700\nbtime 1\nprocesses 30\n", first);
  EXPECT_EQ(first.facts, (HostFacts{{{FactKind::clocksource, "tsc"}, 1'000'000'000}}));
  EXPECT_TRUE(first.events.empty());

  root.write("/proc/pressure/memory", "some avg10=0.00 total=1250\nfull avg10=0.00 total=950\n");
  root.write(kClocksourceFile, "hpet\n");
  Window second = second_numbered(1);
  counters.fill("cpu 1\nintr 40 1 2\nctxt 790\nbtime 1\nprocesses 32\n", second);
  EXPECT_EQ(second.facts, (HostFacts{{{FactKind::memory_pressure}, 250'000},
                                     {{FactKind::context_switches}, 90},
                                     {{FactKind::forks}, 2},
                                     {{FactKind::clocksource, "hpet"}, 1'000'000'000}}));
  EXPECT_EQ(second.events.at(0).name, "the clocksource changed from tsc to hpet");
}

TEST(CgroupThrottling, FindsTheQuotaAboveTheSampledCgroupInEitherVersion) {
  for (const bool v1 : {false, true}) {
    const FakeRoot root;
    const std::string pod = v1 ? "/sys/fs/cgroup/cpu/pod" : "/sys/fs/cgroup/pod";
    if (v1) {
      root.write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
      root.write(pod + "/cpu.cfs_quota_us", "20000\n");
      root.write(pod + "/cpu.cfs_period_us", "100000\n");
    } else {
      root.write(pod + "/cpu.max", "20000 100000\n");
      root.write(pod + "/api/cpu.max", "max 100000\n");
    }
    CgroupThrottling throttling(root.path());
    const auto facts_at = [&](int second, std::uint64_t millis) {
      root.write(pod + "/cpu.stat",
                 v1 ? fmt::format("nr_periods 1\nthrottled_time {}000000\n", millis)
                    : fmt::format("nr_periods 1\nthrottled_usec {}000\n", millis));
      Window window = second_numbered(second, {{"/pod/api", 200ms}, {"/", 100ms}});
      throttling.fill(window);
      return window.facts;
    };
    EXPECT_TRUE(facts_at(0, 5000).empty());
    EXPECT_EQ(facts_at(1, 5800), (HostFacts{{{FactKind::throttled, "/pod"}, 800'000'000}}));
    EXPECT_EQ(facts_at(5, 6200), (HostFacts{{{FactKind::throttled, "/pod"}, 100'000'000}}));
    EXPECT_TRUE(facts_at(6, 10).empty()) << "it was made anew";
  }
}

TEST(CgroupThrottling, ReadsOnlyThoseNearestToTheirQuota) {
  const FakeRoot root;
  CgroupThrottling throttling(root.path());
  Window window;
  for (int second = 0; second < 2; ++second) {
    std::map<std::string, Nanos> use;
    for (int i = 1; i <= 30; ++i) {
      root.write(fmt::format("/sys/fs/cgroup/{}/cpu.max", i), "30000 100000\n");
      root.write(fmt::format("/sys/fs/cgroup/{}/cpu.stat", i),
                 fmt::format("x 0\nthrottled_usec {}\n", second));
      use[fmt::format("/{}", i)] = i * 10ms;
    }
    throttling.fill(window = second_numbered(second, use));
  }
  EXPECT_EQ(window.facts.size(), CgroupThrottling::kMostRead);
  EXPECT_TRUE(window.facts.contains({FactKind::throttled, "/30"}));
}

}  // namespace
}  // namespace kheat
