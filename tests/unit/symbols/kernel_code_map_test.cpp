#include "daemon/symbols/kernel/kernel_code_map.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <random>

#include "daemon/symbols/kernel/inventory.h"

namespace kheat {
namespace {

CodeRegion tenant(const std::string& name, std::uint64_t start, std::uint64_t end, MonoTime since,
                  MonoTime observed = 0) {
  return {start,   end,
          0,       std::make_shared<KernelUnit>(KernelUnit{{ImageKind::module, true, name}}),
          since,   kForever,
          observed};
}

std::string tenant_at(const KernelCodeMap& map, std::uint64_t address, MonoTime first,
                      MonoTime last) {
  const CodeRegion* region = map.find(address, {first, last});
  return region != nullptr ? region->unit->image.name : "";
}

TEST(KernelCodeMap, ReusedAddressKeepsEarlierTenantsName) {
  KernelCodeMap map;
  map.add(tenant("a", 100, 200, 1 * kSecond));
  map.remove(100, 3 * kSecond);
  map.add(tenant("b", 100, 200, 5 * kSecond));
  EXPECT_EQ(tenant_at(map, 150, 2 * kSecond, 2 * kSecond), "a");
  EXPECT_EQ(tenant_at(map, 150, 6 * kSecond, 7 * kSecond), "b");
  EXPECT_EQ(tenant_at(map, 150, 2 * kSecond, 6 * kSecond), "");
  EXPECT_EQ(tenant_at(map, 150, 4 * kSecond, 4 * kSecond), "") << "nobody is known to be there";
  map.forget_before(4 * kSecond);
  EXPECT_EQ(map.unloaded_regions(), 0U);
}

TEST(KernelCodeMap, WhatWasListedDuringALoadIsNotTrustedForEarlierTimes) {
  KernelCodeMap map;
  map.add(tenant("new", 100, 200, 1 * kSecond, 4 * kSecond));
  map.remove(100, 2 * kSecond);
  map.add(tenant("new", 100, 200, 3 * kSecond));
  EXPECT_EQ(tenant_at(map, 150, 1 * kSecond, 1 * kSecond), "");
  EXPECT_EQ(tenant_at(map, 150, 5 * kSecond, 5 * kSecond), "new");
}

TEST(KernelCodeMap, ExtendingStopsAtTheNeighbour) {
  KernelCodeMap map;
  map.add(tenant("trampoline", 100, 110, 0));
  map.add(tenant("program", 150, 200, 0));
  map.extend(100, 4196);
  EXPECT_EQ(tenant_at(map, 149, 1, 1), "trampoline");
  EXPECT_EQ(tenant_at(map, 150, 1, 1), "program");
}

// Modules and BPF programs are reported through separate rings, each in order, so one kind's
// events can be applied before the other's older ones.
RC_GTEST_PROP(KernelCodeMap, AgreesWithTheTruthWhicheverRingIsReadFirst, (unsigned seed)) {
  struct Change {
    CodeRegion region;
    MonoTime time;
    bool loads;
    unsigned ring;
  };
  constexpr std::uint64_t kAddresses = 16;
  constexpr int kSteps = 40;
  std::mt19937 random(seed);
  std::vector<Change> changes;
  std::vector<Change> living;
  std::vector<std::vector<std::string>> truth(kSteps, std::vector<std::string>(kAddresses));
  for (int step = 0; step < kSteps; ++step) {
    const std::uint64_t start = random() % (kAddresses - 4);
    Change load{tenant(std::to_string(step), start, start + 1 + random() % 4, step * kSecond),
                step * kSecond, true, static_cast<unsigned>(random() % 2)};
    const auto occupant = std::find_if(living.begin(), living.end(), [&](const Change& other) {
      return other.region.start < load.region.end && load.region.start < other.region.end;
    });
    if (occupant == living.end()) {
      changes.push_back(living.emplace_back(load));
    } else {
      changes.push_back({occupant->region, load.time, false, occupant->ring});
      living.erase(occupant);
    }
    for (const Change& each : living) {
      for (auto at = each.region.start; at < each.region.end; ++at) {
        truth[step][at] = each.region.unit->image.name;
      }
    }
  }
  std::stable_partition(changes.begin(), changes.end(),
                        [](const Change& change) { return change.ring == 0; });

  KernelCodeMap map;
  for (const Change& change : changes) {
    change.loads ? map.add(change.region) : map.remove(change.region.start, change.time);
  }
  for (int step = 0; step < kSteps; ++step) {
    const MonoTime time = step * kSecond + kSecond / 2;
    for (std::uint64_t at = 0; at < kAddresses; ++at) {
      RC_ASSERT(tenant_at(map, at, time, time) == truth[step][at]);
    }
  }
}

TEST(KernelInventory, AFloodOfBpfLoadsIsCountedAndHidesNoModule) {
  KernelInventory inventory;
  for (std::uint64_t i = 1; i <= 3000; ++i) inventory.add(i, {ImageKind::bpf, "p"}, kSecond);
  inventory.add(0, {ImageKind::module, "zfs"}, kSecond);
  const std::vector<Event> events = inventory.take_events();
  EXPECT_EQ(inventory.list().size(), 3001U);
  EXPECT_EQ(events.size() + inventory.events_turned_away(), 3002U);
  EXPECT_EQ(events.at(events.size() - 2).name, "zfs");
  EXPECT_EQ(events.back().name, "999 more BPF loads and unloads");
}

TEST(KernelInventory, AnUnloadIsAtHandUntilTheWindowAfterItsOwnIsClosed) {
  KernelInventory inventory;
  inventory.add(1, {ImageKind::bpf, "p"}, kSecond);
  inventory.remove(1, "p", 2 * kSecond);
  EXPECT_EQ(inventory.latest_unloads().size(), 1U);
  const std::vector<Event> events = inventory.take_events();
  EXPECT_EQ(inventory.latest_unloads(), std::vector{events.at(1)});
  inventory.take_events();
  EXPECT_TRUE(inventory.latest_unloads().empty());
}

TEST(KernelInventory, WhatPredatesTheDaemonLeavesItsDetailsInItsUnload) {
  KernelInventory inventory;
  inventory.add(0, {ImageKind::module, "zfs", 0, {{"version", "2.1"}}}, 0);
  inventory.remove(0, "zfs", kSecond);
  EXPECT_EQ(inventory.take_events().at(0).details.at("version"), "2.1");
}

}  // namespace
}  // namespace kheat
