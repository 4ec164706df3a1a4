#include "daemon/store/recording/host_identity.h"

#include <gmock/gmock.h>

namespace kheat {
namespace {

using testing::ElementsAre;

struct Recorded {
  std::string host;
  std::string machine_id;
  std::string boot_id;
  int booted = 0;  // these three are in seconds
  int from = 100;
  int to = 200;
  bool scoped = false;
  std::string given_name;
  std::string path;  // by default its number
};

// Each host's name, and the numbers of its recordings.
std::vector<std::string> hosts_among(const std::vector<Recorded>& all) {
  std::vector<RecordedHost> recordings;
  for (const Recorded& each : all) {
    recordings.push_back({each.path.empty() ? std::to_string(recordings.size()) : each.path,
                          each.given_name,
                          {{"host", each.host},
                           {"machine_id", each.machine_id},
                           {"boot_id", each.boot_id},
                           {"booted", std::to_string(each.booted)}},
                          TimeRange{WallTime(each.from * kSecond), WallTime(each.to * kSecond)},
                          each.scoped});
  }
  std::vector<std::string> hosts;
  for (const HostGroup& group : group_by_host(recordings)) {
    hosts.push_back(group.name + ' ');
    for (const std::size_t number : group.recordings) hosts.back() += std::to_string(number);
  }
  return hosts;
}

TEST(HostIdentity, MachinesOfOneNameAreToldApartByTheirIds) {
  EXPECT_THAT(hosts_among({{"localhost", "m1", "b1"}, {"localhost", "m2", "b2", 300, 400, 500}}),
              ElementsAre("localhost@0 0", "localhost@1 1"));
}

TEST(HostIdentity, ClonesAreToldApartByRunningAtOnce) {
  EXPECT_THAT(hosts_among({{"vm", "m", "b1"}, {"vm", "m", "b2", 50, 300, 400}, {"vm", "m", "b1"}}),
              ElementsAre("vm@0 02", "vm@1 1"));
}

TEST(HostIdentity, HistorySavedAgainAfterARebootIsOfTheSameHost) {
  EXPECT_THAT(hosts_among({{"db", "m", "b1"}, {"db", "m", "b2", 230, 100, 400}}),
              ElementsAre("db 01"));
}

TEST(HostIdentity, ARenamedMachineIsOneHostAndItsContainersAreTwo) {
  EXPECT_THAT(hosts_among({{"old", "m", "b"}, {"new", "m", "b"}}), ElementsAre("old 01"));
  EXPECT_THAT(
      hosts_among({{"pod1", "m", "b", 0, 100, 200, true}, {"pod2", "m", "b", 0, 100, 200, true}}),
      ElementsAre("pod1 0", "pod2 1"));
}

TEST(HostIdentity, WithoutIdsTheNameDecides) {
  EXPECT_THAT(hosts_among({{"db1"}, {"DB1.example.com", "m", "b"}, {"db10"}}),
              ElementsAre("DB1.example.com 01", "db10 2"));
  EXPECT_THAT(hosts_among({{""}, {"db1"}}), ElementsAre("db1 01"));
}

TEST(HostIdentity, AVagueRecordingJoinsAHostThatItCouldCountTwice) {
  EXPECT_THAT(hosts_among({{"db"}, {"db.a.com", "", "", 0, 300, 400}, {"db.b.com"}}),
              ElementsAre("db.a.com 1", "db.b.com 02"));
  EXPECT_THAT(hosts_among({{"db", "", "", 0, 300, 400}, {"db.a.com"}, {"db.b.com"}}),
              ElementsAre("db 0", "db.a.com 1", "db.b.com 2"));
}

TEST(HostIdentity, AGivenNameSettlesIt) {
  EXPECT_THAT(hosts_among({{.host = "x", .boot_id = "b", .given_name = "a"},
                           {.host = "x", .boot_id = "b", .given_name = "b"},
                           {.host = "y", .given_name = "a"}}),
              ElementsAre("a 02", "b 1"));
}

TEST(HostIdentity, NamesakesInFilesOfOneNameGetTheirPaths) {
  EXPECT_THAT(hosts_among({{.host = "vm", .machine_id = "1", .path = "a/r.kheat"},
                           {.host = "vm", .machine_id = "2", .path = "b/r.kheat"}}),
              ElementsAre("vm@a/r.kheat 0", "vm@b/r.kheat 1"));
}

}  // namespace
}  // namespace kheat
