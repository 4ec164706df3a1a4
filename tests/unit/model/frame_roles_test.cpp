#include "daemon/model/frame_roles.h"

#include <gtest/gtest.h>

#include "daemon/model/wait_causes.h"

namespace kheat {
namespace {

FrameRole role_in(ImageKind kind, const std::string& name) {
  return role_of({.name = name}, {.kind = kind, .kernel = true});
}

TEST(FrameRoles, ComeFromTheCoreKernelsNamesAndTheirCompiledCopies) {
  for (const auto& [name, role] : std::initializer_list<std::pair<const char*, FrameRole>>{
           {"asm_sysvec_apic_timer_interrupt", FrameRole::hardirq_entry},
           {"__common_interrupt.cold", FrameRole::hardirq_entry},
           {"handle_softirqs.constprop.0", FrameRole::softirq_entry},
           {"irqentry_exit_to_user_mode", FrameRole::interrupt_exit},
           {"__bpf_prog_enter_recur", FrameRole::trampoline_helper},
           {"process_one_work", FrameRole::work_queue},
           {"asm_exc_page_fault", FrameRole::code},
           {"common_interrupt_return", FrameRole::code}}) {
    EXPECT_EQ(role_in(ImageKind::vmlinux, name), role) << name;
    EXPECT_EQ(role_in(ImageKind::module, name), FrameRole::code) << name;
  }
  EXPECT_EQ(role_in(ImageKind::unknown, std::string(kTruncatedName)), FrameRole::cut);
}

TEST(FrameRoles, OnlyAnArm64StubHasTheInterruptedAddressAboveIt) {
  EXPECT_TRUE(handles_a_trap("el1h_64_irq"));
  EXPECT_TRUE(handles_a_trap("el1h_64_sync"));
  EXPECT_FALSE(handles_a_trap("el1h_64_irq_handler"));
  EXPECT_TRUE(starts_a_kernel_stack("el0t_64_sync"));
  EXPECT_FALSE(starts_a_kernel_stack("el0t_64_sync_handler"));
  EXPECT_FALSE(starts_a_kernel_stack("el1h_64_irq"));
}

TEST(FrameRoles, Arm64StubsOfLinux510AreKnownToo) {
  for (const char* root : {"el0_sync", "el0_sync_compat", "el0_irq_naked", "work_pending"}) {
    EXPECT_TRUE(starts_a_kernel_stack(root)) << root;
  }
  for (const char* callee : {"el0_sync_handler", "el0_svc", "el0_svc_compat", "el1_abort"}) {
    EXPECT_FALSE(handles_a_trap(callee)) << callee;
  }
  EXPECT_TRUE(handles_a_trap("el1_irq"));
}

TEST(FrameRoles, WaitRulesKnowAnArchitecturesEntriesByTheirPortableNames) {
  const auto cause = [](const char* name) {
    const std::size_t rule = first_wait_rule(name);
    return rule < wait_rules().size() ? wait_rules()[rule].cause : "none";
  };
  EXPECT_EQ(cause("__x64_sys_fdatasync"), "fsync");
  EXPECT_EQ(cause("__ia32_sys_pause"), "signal");
  EXPECT_EQ(cause("asm_exc_page_fault"), "page fault");
  EXPECT_EQ(cause("__arm64_sys_fdatasync"), "fsync");
  EXPECT_EQ(cause("do_mem_abort"), "page fault");
  EXPECT_EQ(cause("__x64_sys_read"), "none");
}

}  // namespace
}  // namespace kheat
