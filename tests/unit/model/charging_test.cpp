#include "daemon/model/charging.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/text.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/work.h"

namespace kheat {
namespace {

class Charging : public testing::Test {
 protected:
  // Root first. A frame is "kind:image:function", or just a function of vmlinux.
  StackId stack(std::string_view frames) {
    StackId at = kNone;
    for (const std::string_view frame : split_words(frames)) {
      const auto parts = split(frame, ':');
      const ImageKind kind = parts.size() == 1 ? ImageKind::vmlinux : *image_kind_named(parts[0]);
      const ImageId image = builder_.image(
          {kind, kind != ImageKind::user, std::string(parts.size() == 1 ? "vmlinux" : parts[1])});
      at = builder_.stack(at,
                          builder_.frame(builder_.function({image, std::string(parts.back())}), 0));
    }
    return at;
  }

  std::string payer(std::string_view frames) {
    const StackId leaf = stack(frames);
    const ImageId image = nearest_owner(builder_.catalog(), leaf);
    return image == kNone ? "vmlinux" : builder_.catalog().images[image].name;
  }

  std::optional<Context> context(std::string_view frames) {
    const StackId leaf = stack(frames);
    return interrupt_context(builder_.catalog(), leaf);
  }

  std::vector<std::string> on_stack(std::string_view frames) {
    const StackId leaf = stack(frames);
    std::vector<ImageId> images;
    images_on_stack(builder_.catalog(), leaf, images);
    std::vector<std::string> names;
    for (const ImageId image : images) names.push_back(builder_.catalog().images[image].name);
    return names;
  }

  std::string way_in(std::string_view frames) {
    const WorkId work = WorkReader(builder_).read(stack(frames), Context::syscall);
    return builder_.catalog().labels[builder_.catalog().works[work].entry];
  }

 private:
  CatalogBuilder builder_;
};

TEST_F(Charging, NearestModulePaysForCoreWork) {
  EXPECT_EQ(payer("user:cp:main vfs_write module:overlay:w module:xfs:w memcpy"), "xfs");
  EXPECT_EQ(payer("user:cp:main vfs_write memcpy"), "vmlinux");
}

TEST_F(Charging, ACallThatComesInByATrapsEntryIsNoException) {
  for (const std::string entry :
       {"el0t_64_sync el0t_64_sync_handler el0_svc", "el0t_32_sync el0_svc_compat",
        "el0_sync el0_sync_handler do_el0_svc el0_svc_common.constprop.0",
        "asm_fred_entrypoint_user fred_entry_from_user do_syscall_64",
        "asm_fred_entrypoint_user fred_int80_emulation"}) {
    EXPECT_EQ(way_in(entry), "[system call]") << entry;
    EXPECT_EQ(way_in(entry + " __arm64_sys_getppid"), "getppid") << entry;
    EXPECT_EQ(way_in(entry + " f el1h_64_sync el1_dbg"), "[system call]") << entry;
    EXPECT_EQ(way_in(entry + " f el1h_64_sync do_mem_abort"), "[page fault]") << entry;
  }
  EXPECT_EQ(way_in("el0t_64_sync el0t_64_sync_handler el0_undef"), "[exception]");
  EXPECT_EQ(way_in("asm_fred_entrypoint_user fred_entry_from_user exc_int3"), "[exception]");
}

TEST_F(Charging, InterruptedModuleDoesNotPayForTheInterrupt) {
  EXPECT_EQ(payer("module:zfs:f asm_sysvec_apic_timer_interrupt __do_softirq run_timers"),
            "vmlinux");
  EXPECT_EQ(payer("module:zfs:f asm_common_interrupt handle_irq"), "vmlinux");
  EXPECT_EQ(payer("module:zfs:f handle_softirqs.constprop.0 module:veth:poll memcpy"), "veth");
  EXPECT_THAT(on_stack("user:cp:main module:zfs:f __do_softirq module:veth:poll"),
              testing::ElementsAre("veth", "vmlinux"));
}

TEST_F(Charging, InterruptedModuleDoesNotPayForAnArm64Interrupt) {
  const std::string interrupt = "module:zfs:f el1h_64_irq el1h_64_irq_handler el1_interrupt ";
  EXPECT_EQ(payer(interrupt + "do_interrupt_handler gic_handle_irq"), "vmlinux");
  EXPECT_EQ(payer(interrupt + "arm64_preempt_schedule_irq"), "vmlinux");
  EXPECT_EQ(payer("module:zfs:f el1h_64_irq"), "vmlinux");
  EXPECT_EQ(payer("module:zfs:f el1_irq gic_handle_irq"), "vmlinux");
  EXPECT_EQ(payer(interrupt + "gic_handle_irq module:nvme:irq memcpy"), "nvme");
  EXPECT_EQ(context(interrupt + "gic_handle_irq"), Context::hardirq);
  EXPECT_EQ(context(interrupt + "irq_exit_rcu ____do_softirq __do_softirq f"), Context::softirq);
  EXPECT_EQ(context(interrupt + "preempt_schedule_irq __schedule"), std::nullopt);
  EXPECT_EQ(context("el0t_64_irq el0_interrupt do_notify_resume schedule"), std::nullopt);
  EXPECT_EQ(context("el0t_64_sync el0t_64_sync_handler el0_svc f"), std::nullopt);
}

TEST_F(Charging, ModulePaysForItsOwnPageFaults) {
  EXPECT_EQ(payer("module:xfs:read el1h_64_sync el1h_64_sync_handler el1_abort do_mem_abort"),
            "xfs");
  EXPECT_EQ(payer("module:xfs:read asm_exc_page_fault exc_page_fault clear_page"), "xfs");
}

TEST_F(Charging, TrampolinePaysForItsHelpersButNotForWhatItTraces) {
  const std::string traced = "module:xfs:read trampoline:bpf_trampoline_1:t ";
  EXPECT_EQ(payer(traced), "bpf_trampoline_1");
  EXPECT_EQ(payer(traced + "__bpf_prog_enter_recur migrate_disable"), "bpf_trampoline_1");
  EXPECT_EQ(payer(traced + "bpf:probe:probe htab_lock_bucket"), "probe");
  EXPECT_EQ(payer(traced + "filemap_read memcpy"), "xfs");
}

TEST_F(Charging, AddressWithoutAnOwnerIsNotBlamedOnItsCaller) {
  EXPECT_EQ(payer("module:xfs:read unknown:[unknown]:[unknown] memcpy"), "[unknown]");
  EXPECT_EQ(payer("unknown:[unknown]:[truncated] memcpy"), "vmlinux");
}

TEST_F(Charging, StackShowsTheInnermostInterrupt) {
  EXPECT_EQ(context("do_idle asm_sysvec_apic_timer_interrupt __do_softirq f"), Context::softirq);
  EXPECT_EQ(context("__do_softirq f asm_common_interrupt g"), Context::hardirq);
  EXPECT_EQ(context("asm_exc_page_fault f"), std::nullopt);
  EXPECT_EQ(context("asm_sysvec_reschedule_ipi irqentry_exit_to_user_mode schedule"), std::nullopt);
}

}  // namespace
}  // namespace kheat
