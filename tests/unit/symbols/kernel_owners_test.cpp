#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "common/text.h"
#include "daemon/symbols/kernel/owners/core_owners.h"
#include "daemon/symbols/kernel/owners/pattern_table.h"
#include "daemon/symbols/kernel/owners/source_owners.h"

namespace kheat {
namespace {

using testing::ElementsAre;

// The owners of the functions of a kernel, which are given in the order of their addresses.
// "f@mm/mmap.c" has a BUG() in that file, and "f~mm/mmap.c" a debug message.
std::vector<std::string> owners_in(std::string_view functions, std::string_view builtins = "") {
  constexpr std::uint64_t kText = 0xffffffff81000000;
  KallsymsParser parser(false);
  parser.take(fmt::format("{:x} T _stext", kText));
  SourceMarks marks;
  std::vector<std::uint32_t> offsets;
  std::uint32_t offset = 16;
  for (const std::string_view word : split_words(functions)) {
    const std::size_t sign = word.find_first_of("@~");
    const std::string name(word.substr(0, sign));
    parser.take(fmt::format("{:x} T {}", kText + offset, name));
    if (name.find("_text_") != std::string::npos) continue;
    if (sign != std::string_view::npos) {
      SourceMarks::File& file = marks.files[std::string(word.substr(sign + 1))];
      if (word[sign] == '@') file.offsets.push_back(offset + 8);
      if (word[sign] == '~') file.functions.push_back(name);
    }
    offsets.push_back(offset);
    offset += 16;
  }
  parser.take(fmt::format("{:x} T _etext", kText + offset));
  const Kallsyms kallsyms = parser.finish();
  BuiltinList list;
  for (const std::string_view line : split_words(builtins)) list.take(line);
  const CoreOwners core(kallsyms.core->unit->symbols, kallsyms.layout, marks, list);
  std::vector<std::string> owners;
  owners.reserve(offsets.size());
  for (const std::uint32_t each : offsets) owners.emplace_back(core.find(each));
  return owners;
}

TEST(CoreOwners, FunctionBetweenMarksOfOneFolderIsInIt) {
  EXPECT_THAT(owners_in("a b@mm/mmap.c c d~mm/rmap.c e f@fs/open.c g"),
              ElementsAre("", "memory", "memory", "memory", "", "filesystem", ""));
}

TEST(CoreOwners, KernelWithoutFunctionsIsOpen) {
  SourceMarks marks;
  marks.files["fs/open.c"].functions.emplace_back("do_open");
  EXPECT_EQ(CoreOwners({}, {}, marks, {}).find(0), "");
}

TEST(CoreOwners, FolderOfManySubsystemsIsNotFilled) {
  EXPECT_THAT(owners_in("a@kernel/fork.c b c@kernel/exit.c"),
              ElementsAre("process", "", "process"));
  EXPECT_THAT(owners_in("a@drivers/pci/pci.c b c@drivers/tty/pty.c"),
              ElementsAre("drivers", "", "drivers"));
  EXPECT_THAT(owners_in("a@mm/mmap.c b c@mm/slub.c"), ElementsAre("memory", "", "shared"));
}

TEST(CoreOwners, BuiltinEndsWithItsLastMark) {
  EXPECT_THAT(owners_in("a@fs/ext4/dir.c b c@fs/ext4/xattr.c d e@fs/jbd2/commit.c"),
              ElementsAre("filesystem:ext4", "filesystem:ext4", "filesystem:ext4", "filesystem",
                          "filesystem:jbd2"));
}

TEST(CoreOwners, MarksOutweighNames) {
  EXPECT_EQ(owners_in("a@fs/open.c tcp_a b@fs/open.c")[1], "filesystem");
  EXPECT_EQ(owners_in("a@fs/open.c tcp_a b@fs/stat.c")[1], "filesystem");
  EXPECT_EQ(owners_in("a@fs/open.c ext4_a b@fs/stat.c")[1], "filesystem:ext4");
  EXPECT_EQ(owners_in("a@fs/open.c b~mm/mmap.c c@fs/open.c")[1], "filesystem");
}

TEST(CoreOwners, NamesAloneServeAKernelWithoutMarks) {
  EXPECT_THAT(
      owners_in("__x64_sys_read a __arm64_sys_write b virtblk_done __kmalloc.cold"),
      ElementsAre("filesystem", "filesystem", "filesystem", "", "block:virtio_blk", "shared"));
}

TEST(CoreOwners, CompilersCopySaysNothingOfItsNeighbours) {
  EXPECT_THAT(owners_in("skb_a.isra.0 b skb_c.isra.0"), ElementsAre("network", "", "network"));
  EXPECT_EQ(owners_in("a@arch/mm/tlb.c mod_lruvec_a.constprop.0 b@kernel/fork.c")[1], "");
}

TEST(CoreOwners, DebugMessageInAFunctionWithANamesakeMarksNeither) {
  EXPECT_THAT(owners_in("a~mm/mmap.c a"), ElementsAre("", ""));
}

TEST(CoreOwners, NothingIsFilledAcrossTheEdgeOfASection) {
  EXPECT_THAT(owners_in("a@mm/mmap.c b __sched_text_start c d@mm/mmap.c __lock_text_start e "
                        "__lock_text_end __entry_text_start f __entry_text_end g"),
              ElementsAre("memory", "", "", "memory", "shared", "entry", ""));
}

TEST(CoreOwners, MarksOfAKernelWhoseFilesAreMixedAreNotUsed) {
  EXPECT_THAT(owners_in("a@mm/mmap.c b@fs/open.c c@mm/mmap.c d@fs/open.c tcp_a e tcp_b"),
              ElementsAre("", "", "", "", "network", "", "network"));
}

TEST(CoreOwners, ThunksAndTracepointsKeepTheirOwnerInAnyFile) {
  EXPECT_THAT(owners_in("a@fs/ext4/super.c perf_trace_ext4_a __SCT__b c@fs/ext4/super.c"),
              ElementsAre("filesystem:ext4", "tracing", "shared", "filesystem:ext4"));
}

TEST(BuiltinList, OnlyAModulesOwnFilesAreInIt) {
  BuiltinList list;
  for (const char* line :
       {"kernel/fs/binfmt_misc.ko", "kernel/fs/isofs/isofs.ko", "kernel/fs/fat/fat.ko",
        "kernel/fs/fat/vfat.ko", "kernel/drivers/md/dm-zero.ko", "kernel/drivers/ptp/ptp.ko",
        "kernel/net/ipv6/ipv6.ko", "kernel/net/ipv4/tcp_cubic.ko", "kernel/lib/crc32.ko", "",
        "x"}) {
    list.take(line);
  }
  const std::map<std::string, std::string> expected{{"fs/binfmt_misc.c", "binfmt_misc"},
                                                    {"fs/open.c", ""},
                                                    {"fs/isofs/rock.c", "isofs"},
                                                    {"fs/fat/namei_vfat.c", ""},
                                                    {"drivers/md/dm-zero.c", "dm_zero"},
                                                    {"drivers/md/dm-builtin.c", ""},
                                                    {"drivers/net/ptp.c", ""},
                                                    {"net/ipv4/tcp_cubic.c", ""},
                                                    {"lib/crc32.c", ""},
                                                    {"fs/ext4/inode.c", ""}};
  for (const auto& [file, builtin] : expected) {
    EXPECT_EQ(list.owner_of(file).builtin, builtin) << file;
  }
  EXPECT_EQ(list.owner_of("drivers/ptp/ptp_clock.c", "ptp").builtin, "ptp");
  EXPECT_EQ(list.owner_of("drivers/net/ptp.c", "ptp").builtin, "");
  EXPECT_EQ(list.owner_of("drivers/pci/pci.c", "pci").builtin, "");
  EXPECT_EQ(list.owner_of("net/ipv6/route.c", "ipv6").builtin, "");
}

TEST(ModulePaths, ModuleHasTheSubsystemOfItsPathOrOfItsWellKnownName) {
  ModulePaths paths;
  for (const char* line : {"kernel/drivers/md/dm-crypt.ko.xz: kernel/drivers/md/dm-mod.ko.xz",
                           "kernel/fs/ext4/ext4.ko:", "kernel/arch/x86/crypto/aesni-intel.ko.zst:",
                           "kernel/lib/lz4/lz4_compress.ko:",
                           "updates/dkms/zfs.ko: kernel/net/a.ko", "extra/net/mine.ko:"}) {
    paths.take(line);
  }
  paths.finish();
  const std::map<std::string, std::string> expected{{"dm_crypt", "block"},
                                                    {"ext4", "filesystem"},
                                                    {"aesni_intel", "crypto"},
                                                    {"lz4_compress", "shared"},
                                                    {"zfs", "filesystem"},
                                                    {"virtio_net", "network"},
                                                    {"mine", ""}};
  for (const auto& [module, owner] : expected) {
    EXPECT_EQ(owner_text(paths.owner_of(module)), owner) << module;
  }
}

TEST(SourceOwners, PathsAreMadePlain) {
  EXPECT_EQ(plain_source_path("./arch/x86/kvm/../../../virt/kvm/kvm_main.c"),
            "virt/kvm/kvm_main.c");
  EXPECT_EQ(plain_source_path("arch/arm64/mm/fault.c"), "arch/mm/fault.c");
}

RC_GTEST_PROP(PatternTable, LongestPrefixWins, ()) {
  const auto word = rc::gen::resize(5, rc::gen::container<std::string>(rc::gen::element('a', 'b')));
  const auto prefixes = *rc::gen::container<std::vector<std::string>>(word);
  const std::string text = *word;
  std::vector<std::string> patterns;
  std::string longest;
  for (const std::string& prefix : prefixes) {
    patterns.push_back(prefix + "*");
    if (text.starts_with(prefix) && prefix.size() >= longest.size()) longest = patterns.back();
  }
  std::vector<PatternTable::Row> rows;
  rows.reserve(patterns.size());
  for (const std::string& pattern : patterns) rows.push_back({pattern, pattern});
  RC_ASSERT(std::string(PatternTable(rows).find(text)) == longest);
}

}  // namespace
}  // namespace kheat
