#include "daemon/kernel/modules/module_uses.h"

#include <gmock/gmock.h>

#include "tests/unit/kernel/fake_root.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class ModuleUsesOnAHost : public testing::Test {
 protected:
  ModuleUsesOnAHost() {
    root.write("/proc/modules",
               "ipip 16384 0 - Live 0x0000000000000000\n"
               "fuse 176128 3 cuse, Live 0x0000000000000000\n"
               "e1000e 16384 0 - Live 0x0000000000000000\n"
               "late 16384 0 - Loading 0x0000000000000000\n");
    for (const std::string name : {"ipip", "fuse", "e1000e", "late"}) {
      root.write("/sys/module/" + name + "/refcnt", "0\n");
    }
    root.write("/lib/modules/6.1/modules.alias", "alias rtnl-link-tunl ipip\nalias fs-fuse fuse\n");
  }

  ModuleUses uses_of(const std::string& name, const KindsInUse& links = {},
                     const std::string& release = "6.1") const {
    for (ModuleUses& uses : read_module_uses(root.path(), release, links)) {
      if (uses.name == name) return uses;
    }
    ADD_FAILURE() << name << " is not listed";
    return {};
  }

  FakeRoot root;
};

TEST_F(ModuleUsesOnAHost, LinksAreFoundByTheKindsThatAModuleProvides) {
  EXPECT_THAT(uses_of("ipip", {{{"tunl", {"tunl0"}}, {"veth", {"veth0"}}}}).links,
              ElementsAre("tunl0"));
}

TEST_F(ModuleUsesOnAHost, MountsOfEveryNamespaceAreListedOnce) {
  const std::string shared = "36 35 0:30 / /mnt/my\\040files rw shared:1 - fuse.sshfs host: rw\n";
  root.write("/proc/self/ns/mnt", "");
  root.write("/proc/self/mountinfo", shared + "not a mount\n");
  root.write("/proc/7/ns/mnt", "");
  root.write("/proc/7/mountinfo", shared + "37 35 0:31 / /data rw - fuse none rw\n");
  const ModuleUses uses = uses_of("fuse");
  EXPECT_THAT(uses.mounts, ElementsAre("/mnt/my files", "/data"));
  EXPECT_THAT(uses.holders, ElementsAre("cuse"));
  EXPECT_EQ(uses.references, 2);
}

TEST_F(ModuleUsesOnAHost, OnlyLinksToDevicesCountAsBound) {
  const std::string driver = "/sys/module/e1000e/drivers/pci:e1000e/";
  root.write(driver + "unbind", "");
  for (const char* link : {"module", "0000:00:1f.6"}) {
    std::filesystem::create_symlink("..", root.path() + driver + link);
  }
  EXPECT_THAT(uses_of("e1000e").devices, ElementsAre("pci:0000:00:1f.6"));
}

TEST_F(ModuleUsesOnAHost, DriverThatNamesNoModuleIsMatchedByNameOrDoubted) {
  root.write("/lib/modules/6.1/modules.alias", "alias acpi*:PNP0C0C:* fuse\n");
  root.write("/sys/devices/button/modalias", "acpi:PNP0C0C:\n");
  root.write("/sys/bus/acpi/drivers/e1000e/unbind", "");
  std::filesystem::create_symlink(root.path() + "/sys/devices/button",
                                  root.path() + "/sys/bus/acpi/drivers/e1000e/PNP0C0C:00");
  EXPECT_THAT(uses_of("e1000e").devices, ElementsAre("acpi:PNP0C0C:00"));
  EXPECT_EQ(uses_of("fuse").doubt, "it may be the driver of acpi:PNP0C0C:00");
  EXPECT_THAT(uses_of("ipip").doubt, IsEmpty());
}

TEST_F(ModuleUsesOnAHost, WhatCouldNotBeCheckedLeavesDoubt) {
  const KindsInUse refused{.doubt = "refused"};
  EXPECT_EQ(uses_of("ipip", refused).doubt, "refused");
  EXPECT_THAT(uses_of("e1000e", refused).doubt, IsEmpty());
  EXPECT_THAT(uses_of("late").doubt, testing::HasSubstr("being loaded"));
  EXPECT_THAT(uses_of("ipip", {{{"tunl", {"tunl0"}}}}, "removed").doubt,
              testing::HasSubstr("modules.alias"));
}

}  // namespace
}  // namespace kheat
