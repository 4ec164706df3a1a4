#include "daemon/collect/naming/entry_code.h"

#include <gtest/gtest.h>

#include "bpf/arch/x86/entry_stack.h"
#include "bpf/unwind/user_stack.h"
#include "daemon/base/files.h"
#include "daemon/collect/user_stacks.h"
#include "daemon/symbols/kernel/kernel_code.h"

namespace kheat {
namespace {

TEST(EntryCode, TheStackPointerTellsWhetherTheRegistersAreSaved) {
  for (const std::uint64_t top : {0xffffc90000014000, 0xffa0000000014000}) {
    const std::uint64_t saved = top - 168;
    EXPECT_TRUE(entry_has_saved_registers(saved, saved));
    EXPECT_TRUE(entry_has_saved_registers(saved - 2000, saved));
    EXPECT_TRUE(entry_has_saved_registers(top + 0x8000, saved)) << "an interrupt's stack";
    for (std::uint64_t sp = saved + 8; sp <= top + 16; sp += 8) {
      EXPECT_FALSE(entry_has_saved_registers(sp, saved)) << "while they are pushed";
    }
    EXPECT_FALSE(entry_has_saved_registers(0x7ffd12345678, saved)) << "the user's";
    EXPECT_FALSE(entry_has_saved_registers(0x8000000104c3a801, saved)) << "the value for CR3";
    EXPECT_FALSE(entry_has_saved_registers(0xfffffe0000002f58, saved)) << "the entry stack";
  }
}

TEST(EntryCode, ASampleFromTheRingLosesItsUserFramesOnlyInEntryCodeOrASwitch) {
  // Places in tests/fixtures/kallsyms.txt.
  constexpr std::uint64_t kSystemCallEntry = 0xffffffff81003050;
  constexpr std::uint64_t kFaultEntry = 0xffffffff81003210;
  constexpr std::uint64_t kMemcpy = 0xffffffff81001310;
  constexpr std::uint64_t kSchedule = 0xffffffff81002010;
  KallsymsParser parser(false);
  for_each_line(KHEAT_FIXTURES "/kallsyms.txt", [&](std::string_view line) {
    if (!line.ends_with(']')) parser.take(line);
  });
  KernelCode code{{.use_module_tracepoints = false}};
  code.start(parser.finish(), mono_from_ns(1));

  const std::vector<std::uint64_t> user{0x401000, 0x402000};
  const auto user_frames = [&](const std::vector<std::uint64_t>& kernel, bool misreads = false) {
    const RawStack stack{.kernel = kernel,
                         .user = user,
                         .user_end = USER_STACK_FRAME_POINTERS,
                         .may_be_in_switch = misreads};
    return without_stale_user_frames(stack, code).user.size();
  };
  EXPECT_EQ(user_frames({kSystemCallEntry}), 0U);
  EXPECT_EQ(user_frames({kFaultEntry}), 0U);
  EXPECT_EQ(user_frames({kMemcpy, kSystemCallEntry}), 2U);
  EXPECT_EQ(user_frames({kFaultEntry, kMemcpy, kSystemCallEntry}), 2U);
  EXPECT_EQ(user_frames({}), 2U);
  EXPECT_EQ(user_frames({kMemcpy, kSchedule, kSystemCallEntry}), 2U);
  EXPECT_EQ(user_frames({kMemcpy, kSchedule, kSystemCallEntry}, true), 0U);
  EXPECT_EQ(user_frames({kMemcpy, kSystemCallEntry}, true), 2U);
}

TEST(EntryCode, TheMissingUserStackIsMarkedAndCounted) {
  UserStacks stacks{{}, std::nullopt};
  CatalogBuilder builder;
  const StackId stack = stacks.name({.user_end = USER_STACK_IN_ENTRY}, 3, builder).stack;
  const Catalog& catalog = builder.catalog();
  EXPECT_EQ(catalog.functions[catalog.function_of(stack)].name, kTruncatedName);
  Health health;
  stacks.report(health);
  EXPECT_EQ(health.counters["user_stacks.truncated.entering_kernel"], 3U);
}

}  // namespace
}  // namespace kheat
