#include "daemon/kernel/bpf/cpu_places.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kheat {
namespace {

TEST(CpuPlaces, HasNoRoomForTheCpusInBetween) {
  const CpuPlaces places({0, 2, 239}, 240);
  EXPECT_EQ(places.place_of(239), 2U);
  EXPECT_EQ(places.place_of(1), std::nullopt);
}

TEST(CpuPlaces, ANewCpuAtMostDoublesTheRoom) {
  using testing::ElementsAre;
  EXPECT_THAT(CpuPlaces::after({0, 1}, 2, 240).cpus(), ElementsAre(2, 3));
  EXPECT_THAT(CpuPlaces::after({0, 2, 4}, 1, 240).cpus(), ElementsAre(1, 3, 5));
  EXPECT_THAT(CpuPlaces::after({0, 1, 2}, 3, 4).cpus(), ElementsAre(3));
}

}  // namespace
}  // namespace kheat
