#include "daemon/arch/arch.h"

#include <elf.h>
#include <gtest/gtest.h>
#include <sys/utsname.h>

#include <fstream>

namespace kheat::arch {
namespace {

TEST(Arch, IsNamedAsUnameNamesIt) {
  utsname system{};
  ASSERT_EQ(::uname(&system), 0);
  EXPECT_EQ(kName, system.machine);
}

TEST(Arch, HasTheElfMachineOfThisProgram) {
  Elf64_Ehdr header{};
  std::ifstream("/proc/self/exe").read(reinterpret_cast<char*>(&header), sizeof header);
  EXPECT_EQ(kElfMachine, header.e_machine);
}

}  // namespace
}  // namespace kheat::arch
