#include "daemon/kernel/sampling/drain_pace.h"

#include <gtest/gtest.h>

namespace kheat {
namespace {

TEST(DrainPace, DeepStacksOnOneCpuShortenItForAWhile) {
  const MonoTime start(kMinute);
  DrainPace pace;
  pace.note(99, 0.3, start);
  EXPECT_EQ(pace.samples(125, start), 125U);
  pace.note(99, 0.75, start);
  pace.note(99, 0.3, start + kSecond);
  EXPECT_EQ(pace.samples(125, start + kSecond), 66U);
  EXPECT_EQ(pace.samples(125, start + kMinute), 125U);
}

TEST(DrainPace, ATableThatIsFarTooSmallIsNotDrainedAtEachSample) {
  DrainPace pace;
  pace.note(2, 1, MonoTime(kMinute));
  EXPECT_EQ(pace.samples(125, MonoTime(kMinute)), 25U);
}

}  // namespace
}  // namespace kheat
