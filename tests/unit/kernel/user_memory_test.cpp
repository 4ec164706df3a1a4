#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstring>

#include "daemon/kernel/sampling/unwind_maps.h"
#include "daemon/kernel/sampling/usercopy_backport.h"

namespace kheat {
namespace {

bool may_deadlock(std::string_view release, std::string_view version, bool is_backported = false) {
  return may_deadlock_reading_user_memory(release, version, [&] { return is_backported; });
}

// An x86-64 kernel in which each function makes one call, or none.
struct FakeKernel {
  struct Function {
    std::string symbol;  // its type and its name
    std::string callee;
  };
  static constexpr std::uint64_t kText = 0xffffffff81000000;
  static constexpr std::size_t kSize = 16;

  bool may_deadlock() const {
    UsercopyBackport kernel;
    std::string text(functions.size() * kSize, '\xc3');
    for (std::size_t i = 0; i < functions.size(); ++i) {
      kernel.take(fmt::format("{:x} {}", kText + i * kSize, functions[i].symbol));
      for (std::size_t to = 0; to < functions.size(); ++to) {
        if (functions[to].symbol.substr(2) != functions[i].callee) continue;
        const auto distance = static_cast<std::int32_t>((to - i) * kSize - 5);
        text[i * kSize] = '\xe8';
        std::memcpy(&text[i * kSize + 1], &distance, sizeof distance);
      }
    }
    kernel.take(fmt::format("{:x} T _etext", kText + text.size()));
    return kernel.may_deadlock(isa::kX86, [&](std::uint64_t address, std::size_t size) {
      return is_readable ? std::optional(text.substr(address - kText, size)) : std::nullopt;
    });
  }

  std::vector<Function> functions{{"T __check_object_size", "__check_object_size.part.0"},
                                  {"t __check_object_size.part.0", "find_vmap_area"},
                                  {"T find_vmap_area"},
                                  {"T copy_from_user_nofault", "_copy_from_user"},
                                  {"T _copy_from_user"}};
  bool is_readable = true;
};

TEST(UserMemory, AnOldVersionNumberDoesNotVouchForAKernel) {
  EXPECT_TRUE(may_deadlock("5.14.0-427.13.1.el9_4.x86_64", "#1 SMP", true));
  EXPECT_FALSE(may_deadlock("5.14.0-427.13.1.el9_4.x86_64", "#1 SMP", false));
  EXPECT_FALSE(may_deadlock("6.12.0-55.el10.x86_64", "#1 SMP", true));
}

TEST(UserMemory, ABackportOfTheCheckIsUnsafeWithoutItsFix) {
  EXPECT_TRUE(FakeKernel().may_deadlock());
  FakeKernel fixed;
  fixed.functions[3].callee = "";
  EXPECT_FALSE(fixed.may_deadlock());
  FakeKernel unchecked;
  unchecked.functions[1].callee = "";
  EXPECT_FALSE(unchecked.may_deadlock());
}

TEST(UserMemory, WhatCannotBeToldCountsAsUnsafe) {
  EXPECT_TRUE(UsercopyBackport().may_deadlock(isa::kX86, nullptr));
  FakeKernel inline_copy;
  inline_copy.functions.pop_back();
  EXPECT_TRUE(inline_copy.may_deadlock());
  FakeKernel unreadable{.is_readable = false};
  EXPECT_TRUE(unreadable.may_deadlock());
  unreadable.functions[2].symbol = "t find_vmap_area";
  EXPECT_FALSE(unreadable.may_deadlock());
}

TEST(UserMemory, IsNotReadOnKernelsThatCanDeadlock) {
  EXPECT_TRUE(may_deadlock("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
  EXPECT_TRUE(may_deadlock("6.2.0-26-generic", "#26~22.04.1-Ubuntu SMP"));
  EXPECT_FALSE(may_deadlock("6.1.0-40-amd64", "#1 SMP Debian 6.1.153-1 (2025-09-20)"));
  for (const char* release : {"5.19.0", "6.0.19", "6.1.35", "6.2.16", "6.3.9"}) {
    EXPECT_TRUE(may_deadlock(release, "#1 SMP")) << release;
  }
  for (const char* release : {"5.18.19", "6.1.36", "6.3.10", "6.4.0"}) {
    EXPECT_FALSE(may_deadlock(release, "#1 SMP")) << release;
  }
  EXPECT_FALSE(may_deadlock("5.15.0-100-generic", "#110-Ubuntu SMP"));
  EXPECT_FALSE(may_deadlock("6.12.48+deb13-amd64", "#1 SMP Debian 6.12.48-1"));
}

}  // namespace
}  // namespace kheat
