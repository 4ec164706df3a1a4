#include "daemon/symbols/kernel/kernel_code_map.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <random>

#include "daemon/symbols/kernel/inventory.h"

namespace kheat {
namespace {

CodeRegion tenant(const std::string& name, std::uint64_t start, std::uint64_t end, MonoTime since,
                  MonoTime observed = {}) {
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
  map.add(tenant("a", 100, 200, MonoTime(1s)));
  map.remove(100, MonoTime(3s));
  map.add(tenant("b", 100, 200, MonoTime(5s)));
  EXPECT_EQ(tenant_at(map, 150, MonoTime(2s), MonoTime(2s)), "a");
  EXPECT_EQ(tenant_at(map, 150, MonoTime(6s), MonoTime(7s)), "b");
  EXPECT_EQ(tenant_at(map, 150, MonoTime(2s), MonoTime(6s)), "");
  EXPECT_EQ(tenant_at(map, 150, MonoTime(4s), MonoTime(4s)), "") << "nobody is known to be there";
  map.forget_before(MonoTime(4s));
  EXPECT_EQ(map.unloaded_regions(), 0U);
}

TEST(KernelCodeMap, AddressIsFreeForUnreportedCodeOnlyOnceItsTenantHasGone) {
  KernelCodeMap map;
  map.add(tenant("a", 100, 200, MonoTime(2s)));
  EXPECT_TRUE(map.has_tenant_since(150, MonoTime(1s))) << "it may have been noticed late";
  EXPECT_FALSE(map.has_tenant_since(200, MonoTime(1s)));
  map.remove(100, MonoTime(3s));
  EXPECT_TRUE(map.has_tenant_since(150, MonoTime(3s)));
  EXPECT_FALSE(map.has_tenant_since(150, MonoTime(4s)));
}

TEST(KernelCodeMap, WhatWasListedDuringALoadIsNotTrustedForEarlierTimes) {
  KernelCodeMap map;
  map.add(tenant("new", 100, 200, MonoTime(1s), MonoTime(4s)));
  map.remove(100, MonoTime(2s));
  map.add(tenant("new", 100, 200, MonoTime(3s)));
  EXPECT_EQ(tenant_at(map, 150, MonoTime(1s), MonoTime(1s)), "");
  EXPECT_EQ(tenant_at(map, 150, MonoTime(5s), MonoTime(5s)), "new");
}

TEST(KernelCodeMap, ExtendingStopsAtTheNeighbour) {
  KernelCodeMap map;
  map.add(tenant("trampoline", 100, 110, MonoTime{}));
  map.add(tenant("program", 150, 200, MonoTime{}));
  map.extend(100, 4196);
  EXPECT_EQ(tenant_at(map, 149, MonoTime(1ns), MonoTime(1ns)), "trampoline");
  EXPECT_EQ(tenant_at(map, 150, MonoTime(1ns), MonoTime(1ns)), "program");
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
    Change load{
        tenant(std::to_string(step), start, start + 1 + random() % 4, MonoTime(step * kSecond)),
        MonoTime(step * kSecond), true, static_cast<unsigned>(random() % 2)};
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
    const MonoTime time = MonoTime(step * kSecond + kSecond / 2);
    for (std::uint64_t at = 0; at < kAddresses; ++at) {
      RC_ASSERT(tenant_at(map, at, time, time) == truth[step][at]);
    }
  }
}

TEST(KernelInventory, AFloodOfBpfLoadsIsCountedAndHidesNoModule) {
  KernelInventory inventory;
  for (std::uint64_t i = 1; i <= 3000; ++i) inventory.add(i, {ImageKind::bpf, "p"}, MonoTime(1s));
  inventory.add(0, {ImageKind::module, "zfs"}, MonoTime(1s));
  const std::vector<Event> events = inventory.take_events();
  EXPECT_EQ(inventory.list().size(), 3001U);
  EXPECT_EQ(events.size() + inventory.events_turned_away(), 3002U);
  EXPECT_EQ(events.at(events.size() - 2).name, "zfs");
  EXPECT_EQ(events.back().name, "999 more BPF loads and unloads");
}

TEST(KernelInventory, AnUnloadIsAtHandUntilTheWindowAfterItsOwnIsClosed) {
  KernelInventory inventory;
  inventory.add(1, {ImageKind::bpf, "p"}, MonoTime(1s));
  inventory.remove(1, "p", MonoTime(2s));
  EXPECT_EQ(inventory.latest_unloads().size(), 1U);
  const std::vector<Event> events = inventory.take_events();
  EXPECT_EQ(inventory.latest_unloads(), std::vector{events.at(1)});
  inventory.take_events();
  EXPECT_TRUE(inventory.latest_unloads().empty());
}

TEST(KernelInventory, WhatPredatesTheDaemonLeavesItsDetailsInItsUnload) {
  KernelInventory inventory;
  inventory.add(0, {ImageKind::module, "zfs", WallTime{}, {{"version", "2.1"}}}, MonoTime{});
  inventory.remove(0, "zfs", MonoTime(1s));
  EXPECT_EQ(inventory.take_events().at(0).details.at("version"), "2.1");
}

}  // namespace
}  // namespace kheat
