#include "daemon/alerts/rules/rule.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "common/error.h"

namespace kheat {
namespace {

TEST(Threshold, IsReadInEveryUsualSpelling) {
  const std::vector<std::pair<std::string, std::string>> spellings{
      {"25%", "25%"},
      {" 25 % ", "25%"},
      {"25\u00a0%", "25%"},
      {"1.5 CPUs", "150%"},
      {"5% of host", "5% of host"},
      {"5 % OF HOST", "5% of host"},
      {"500 Mcycles/s", "500 Mcycles/s"},
      {"1.2Gcycles/s", "1200 Mcycles/s"},
      {"5e8 cycles/s", "500 Mcycles/s"},
      {"4x usual", "4x usual"},
      {"2.5 × usual", "2.5x usual"},
  };
  for (const auto& [typed, meant] : spellings) EXPECT_EQ(describe(parse_threshold(typed)), meant);
}

TEST(Threshold, WhatIsUnclearOrCouldNeverWorkIsRefused) {
  for (const char* text : {"", "25", "0.25", "%", "-5%", "0%", "nan%", "inf%", "1e999%", "2,5%",
                           "2 5%", "25 bananas", "100% of host", "1x usual"}) {
    EXPECT_THROW(parse_threshold(text), UsageError) << text;
  }
}

TEST(Threshold, AnyTextIsReadOrRefused) {
  EXPECT_TRUE(rc::check([](const std::string& tail) {
    try {
      RC_ASSERT(parse_threshold("3" + tail).value > 0);
    } catch (const UsageError& error) {
      RC_ASSERT(!error.fix().empty());
    }
  }));
}

}  // namespace
}  // namespace kheat
