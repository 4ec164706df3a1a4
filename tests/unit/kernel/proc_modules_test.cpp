#include "daemon/kernel/modules/proc_modules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace kheat {
namespace {

constexpr std::string_view kListedModules =
    "nf_tables 303104 2 nft_chain_nat,[permanent], Live 0xffffffffc0a00000\n"
    "zfs 4653056 - - Loading 0xffffffffc1000000 (POE+)\n"
    "veth 36864 -1 - Unloading 0x0000000000000000 (E-)\n"
    "e1000e 331776 0 - Live 0xffffffffc0";

TEST(ProcModules, ReadsTaintsDashesAndStatesAndCountsTheCutLine) {
  const ModuleList list = parse_proc_modules(kListedModules);
  using State = ListedModule::State;
  EXPECT_THAT(
      list.modules,
      testing::ElementsAre(
          ListedModule{
              "nf_tables", 303104, 2, {"nft_chain_nat"}, State::live, 0xffffffffc0a00000, ""},
          ListedModule{"zfs", 4653056, {}, {}, State::loading, 0xffffffffc1000000, "POE"},
          ListedModule{"veth", 36864, -1, {}, State::unloading, 0, "E"}));
  EXPECT_EQ(list.bad_lines, 1U);
}

RC_GTEST_PROP(ProcModules, ACutAnywhereNeverGivesAWrongAddress, ()) {
  const auto cut = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, kListedModules.size()));
  const ModuleList whole = parse_proc_modules(kListedModules);
  const ModuleList part = parse_proc_modules(kListedModules.substr(0, cut));
  for (std::size_t i = 0; i < part.modules.size(); ++i) {
    RC_ASSERT(part.modules[i].address == whole.modules.at(i).address);
  }
}

TEST(ProcModules, BuildIdIsFoundAfterOtherNotes) {
  using namespace std::string_literals;
  const std::string notes =
      "\6\0\0\0\1\0\0\0\0\1\0\0Linux\0\0\0\0\0\0\0"s
      "\4\0\0\0\2\0\0\0\3\0\0\0GNU\0\xab\xcd"s;
  EXPECT_EQ(build_id_in_notes(notes), "abcd");
  EXPECT_EQ(build_id_in_notes(notes.substr(0, notes.size() - 1)), "");
}

}  // namespace
}  // namespace kheat
