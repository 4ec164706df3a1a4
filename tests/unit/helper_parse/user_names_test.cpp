#include <fmt/format.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "daemon/helper/parse/elf/symbols.h"
#include "daemon/helper/parse/perf_map.h"

namespace kheat::user {
namespace {

std::string shown(const std::string& name) { return shown_name({.name = name}); }

std::string repeated(std::string_view piece, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += piece;
  return text;
}

TEST(UserNames, ALongCppNameIsDemangled) {
  EXPECT_EQ(shown("_ZN5space4workE" + repeated("N5space8argumentE", 500)), "space::work");
  const std::string nested =
      shown("_Z4workI" + repeated("4pairIi", 300) + repeated("E", 301) + "vv");
  EXPECT_THAT(nested, testing::StartsWith("work<pair<int, pair<int, "));
  EXPECT_THAT(nested, testing::EndsWith("..."));
}

// All are rustc's own.
TEST(UserNames, RustConstantsAreSpeltAsInTheSource) {
  const auto of = [](const char* function) {
    return shown(fmt::format("_RINvCse0t5XC0jcx_1c{}EB2_.llvm.12", function));
  };
  EXPECT_EQ(of("1sKRe68c3a92278_"), R"(c::s::<"hé\"x">)");
  EXPECT_EQ(of("1aKAh1_h2_E"), "c::a::<{[1, 2]}>");
  EXPECT_EQ(of("1tKTh1_b1_E"), "c::t::<{(1, true)}>");
  EXPECT_EQ(of("1eKVNtNtB2_1E1AU"), "c::e::<{c::E::A}>");
  EXPECT_EQ(of("1eKVNtNtB2_1E1BTh1_E"), "c::e::<{c::E::B(1)}>");
  EXPECT_EQ(of("1eKVNtNtB2_1E1CS1xh2_E"), "c::e::<{c::E::C { x: 2 }}>");
  EXPECT_EQ(of("1nKoffffffffffffffffffffffffffffffff_"),
            "c::n::<0xffffffffffffffffffffffffffffffff>");
}

TEST(UserNames, RustPathsAndTypesAreSpeltAsInTheSource) {
  EXPECT_EQ(shown("_RNCNvCs1_1c4mains_0"), "c::main::{closure#1}");
  EXPECT_EQ(shown("_RNvXCs1_1cNtB2_1SNtB2_1T1f"), "<c::S as c::T>::f");
  EXPECT_EQ(shown("_RNvCs1_1cu8gdel_5qa"), "c::gödel");
  EXPECT_EQ(shown("_RINvCs1_1c1fTQShEAlj3_FG_UKCRL0_eEmDINtB2_1TcEp4ItemuEL_E"),
            "c::f::<(&mut [u8],), [i32; 3], for<'a> unsafe extern \"C\" fn(&'a str) -> u32, "
            "dyn c::T<char, Item = ()>>");
  EXPECT_EQ(shown("_ZN1c4main17h0123456789abcdefE"), "c::main");
}

TEST(UserNames, AHostileNameTakesBoundedStackAndTime) {
  // Each argument is a pair of the one before.
  std::string doubling = "_Z1fI1pIiiE";
  for (const char last : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    doubling += fmt::format("S0_IS{0}_S{0}_E", last);
  }
  EXPECT_THAT(shown(doubling + "Evv"), testing::StartsWith("f<p<int, int>, p<p<int, int>, "));
  for (const std::string& name :
       {"_Z1fI" + repeated("P", 16'000) + "iEvv", "_Z1fI" + repeated("P", 1'000'000) + "iEvv",
        "_Z1f" + repeated("IJ", 5400) + repeated("E", 5400), "_Z" + repeated("Z", 16'000),
        "_Z1fIX" + repeated("ng", 8000) + "Li1EEEvv", "_Z1fI" + repeated("F", 16'000),
        "_Z1fI" + repeated("1aIRT_E", 2300) + "Evv", "_R" + repeated("I", 1'000'000),
        std::string("_RINvC1c1fTB7_B7_EE"), std::string("_RINvC1c1fFGzzzzzzzzzz_EuE")}) {
    EXPECT_LE(shown(name).size(), 1003U);
  }
}

TEST(UserNames, ADamagedRustNameIsSpeltOrKept) {
  EXPECT_TRUE(rc::check([] {
    std::string name = "_RINvCs1_1cu8gdel_5qaTQShEFG_UKCRL0_eEmDINtB2_1TcEp4ItemuEL_KRe68_Kc41_E";
    for (int i = 0; i < 3; ++i) {
      name[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(2, name.size()))] =
          *rc::gen::elementOf(std::string("019_BEIKNRSVeu\xff"));
    }
    RC_ASSERT(shown(name).size() <= 1003U);
    RC_ASSERT(shown(name.substr(0, 9)) == name.substr(0, 9) || name[2] != 'I');
  }));
}

TEST(PerfMap, LinesComeInSeveralSpellings) {
  const auto entries =
      parse_perf_map("1f0 10 JS:*f a.js:1\nnonsense\n0x00002a0 0x0008  void g()\r\n5 0 empty\n");
  ASSERT_EQ(entries.size(), 2U);
  EXPECT_EQ(entries[0].name, "JS:*f a.js:1");
  EXPECT_EQ(std::tuple(entries[1].start, entries[1].size, entries[1].name),
            std::tuple(0x2a0U, 8U, "void g()"));
}

}  // namespace
}  // namespace kheat::user
