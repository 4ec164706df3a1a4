#include "daemon/service/status/module_seconds.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/text.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/server/metrics.h"

namespace kheat {
namespace {

Window window_charging(const std::string& program, Nanos time, WallTime end) {
  CatalogBuilder builder;
  const ImageId image = builder.image({.kind = ImageKind::bpf, .kernel = true, .name = program});
  return {.end = end,
          .covered = kSecond,
          .catalog = builder.finish(),
          .rows = {{{.charged = image, .context = Context::softirq}, {1, time.count()}}}};
}

TEST(ModuleSeconds, EverNewNamesMakeBoundedSeriesAndAHotOneStillShows) {
  ModuleSeconds seconds;
  for (int i = 1; i <= 1000; ++i) {
    seconds.add(
        window_charging("churn_" + std::to_string(i), 10 * kMillisecond, WallTime(i * kSecond)));
  }
  seconds.add(window_charging("hot", kSecond / 2, WallTime(kHour)));
  Metrics metrics;
  seconds.write(metrics);
  EXPECT_LT(split(metrics.text(), '\n').size(), ModuleSeconds::kMostModules + 40);
  EXPECT_THAT(metrics.text(),
              testing::HasSubstr(R"({module="hot",kind="bpf",context="softirq"} 0.5)"));
  EXPECT_THAT(metrics.text(),
              testing::HasSubstr(R"({module="[other]",kind="unknown",context="softirq"} 8.72)"));

  Health crowded;
  seconds.report(crowded);
  EXPECT_EQ(crowded.features.at(0).name, "module_series");
  seconds.add(window_charging("hot", kSecond / 2, WallTime(kDay)));
  Health later;
  seconds.report(later);
  EXPECT_TRUE(later.features.empty());
}

TEST(ModuleSeconds, ABuiltinAndItsSubsystemHaveSeriesBesideThatOfVmlinux) {
  CatalogBuilder builder;
  const ImageId vmlinux = builder.image({ImageKind::vmlinux, true, "vmlinux"});
  const WorkId work =
      builder.work({Subsystem::filesystem, builder.image({ImageKind::builtin, true, "ext4"})});
  ModuleSeconds seconds;
  seconds.add({.catalog = builder.finish(),
               .rows = {{{.charged = vmlinux, .context = Context::syscall, .work = work},
                         {1, kSecond.count()}}}});
  Metrics metrics;
  seconds.write(metrics);
  EXPECT_THAT(
      split(metrics.text(), '\n'),
      testing::IsSupersetOf(
          {R"(kheat_module_cpu_seconds_total{module="vmlinux",kind="vmlinux",context="syscall"} 1)",
           R"(kheat_builtin_cpu_seconds_total{module="ext4",kind="builtin",context="syscall"} 1)",
           R"(kheat_subsystem_cpu_seconds_total{subsystem="filesystem"} 1)",
           R"(kheat_subsystem_cpu_seconds_total{subsystem="memory"} 0)"}));
}

}  // namespace
}  // namespace kheat
