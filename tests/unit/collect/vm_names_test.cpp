#include "daemon/collect/tracers/vm_names.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace kheat {
namespace {

std::string name_in_command(std::string line) {
  std::replace(line.begin(), line.end(), ' ', '\0');
  return vm_name_in_arguments(line);
}

TEST(VmNames, ComeFromEverySpellingOfName) {
  EXPECT_EQ(name_in_command("qemu -name web "), "web");
  EXPECT_EQ(name_in_command("qemu --name web,process=x -m 1G "), "web");
  EXPECT_EQ(name_in_command("qemu -name debug-threads=on,guest=a,,b "), "a,b");
  EXPECT_EQ(name_in_command("/usr/bin/firecracker --id i-42 "), "i-42");
}

TEST(VmNames, AreNotGuessed) {
  EXPECT_EQ(name_in_command("qemu -name debug-threads=on "), "");
  EXPECT_EQ(name_in_command("qemu -name cut-sho"), "");
  EXPECT_EQ(name_in_command("other --id 7 "), "");
  EXPECT_EQ(name_in_command(""), "");
}

TEST(VmNames, ComeFromCgroupsButNotFromLogins) {
  EXPECT_EQ(vm_name_in_cgroup(R"(/machine.slice/machine-qemu\x2d3\x2ddb\x2d1.scope/libvirt/vcpu0)"),
            "db-1");
  EXPECT_EQ(vm_name_in_cgroup("/qemu.slice/101.scope"), "101");
  EXPECT_EQ(vm_name_in_cgroup("/vms/build"), "build");
  EXPECT_EQ(vm_name_in_cgroup("/user.slice/user-1000.slice/session-2.scope"), "");
  EXPECT_EQ(vm_name_in_cgroup("/"), "");
}

}  // namespace
}  // namespace kheat
