#include "common/event_names.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/perf_event.h>
#include <rapidcheck/gtest.h>

namespace kheat {
namespace {

TEST(EventNames, EachUsualSpellingIsOneEvent) {
  for (const auto& [given, usual] : {std::pair("cs", "context-switches"),
                                     {" Page_Faults ", "page-faults"},
                                     {"cpu-cycles:ku", "cycles"},
                                     {"branch-instructions:u", "branches:u"},
                                     {"l1-dcache-load-misses", "L1-dcache-load-misses"},
                                     {"R0x01C2", "r1c2"},
                                     {"ref-cycles", "ref-cycles"},
                                     {"cpu/event=0xc0/k", "cpu/event=0xc0/k"},
                                     {"xfs:xfs_Bmap", "xfs:xfs_Bmap"}}) {
    EXPECT_EQ(usual_event_name(given), usual);
  }
}

TEST(EventNames, CodesAreTheKernels) {
  EXPECT_EQ(code_of_event("major-faults"),
            (EventCode{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ}));
  EXPECT_EQ(code_of_event("cgroup-switches"),
            (EventCode{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CGROUP_SWITCHES}));
  EXPECT_EQ(code_of_event("ref-cycles"),
            (EventCode{PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES}));
  EXPECT_EQ(
      code_of_event("dTLB-store-misses"),
      (EventCode{PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_DTLB | PERF_COUNT_HW_CACHE_OP_WRITE << 8U |
                                         PERF_COUNT_HW_CACHE_RESULT_MISS << 16U}));
  EXPECT_FALSE(code_of_event(""));
}

TEST(EventNames, APlainNameHasNoPmuTermsOrModifiers) {
  for (const char* name :
       {"cycles:ppp", "cpu_core/cpu-cycles/P", "cycles/period=1000/", "cpu/cycles:u/"}) {
    EXPECT_EQ(plain_event_name(name), "cycles") << name;
  }
  EXPECT_EQ(plain_event_name("sched:sched_switch"), "sched:sched_switch");
}

TEST(EventNames, AListIsNotSplitInsideTerms) {
  EXPECT_THAT(split_event_list("{cycles,cpu/event=1,umask=2/u},a:b"),
              testing::ElementsAre("cycles", "cpu/event=1,umask=2/u", "a:b"));
}

RC_GTEST_PROP(EventNames, AUsualNameIsItsOwn, ()) {
  const auto name =
      *rc::gen::container<std::string>(rc::gen::elementOf(std::string("csr1ukp:/,-")));
  const std::string usual = usual_event_name(name);
  RC_ASSERT(usual_event_name(usual) == usual);
  RC_ASSERT(plain_event_name(usual) == plain_event_name(name));
}

}  // namespace
}  // namespace kheat
