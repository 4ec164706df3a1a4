#include "daemon/symbols/kernel/kallsyms.h"

#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <random>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/symbols/kernel/module_regions.h"

namespace kheat {
namespace {

std::vector<std::string> kallsyms_fixture() {
  std::vector<std::string> lines;
  EXPECT_TRUE(for_each_line(KHEAT_FIXTURES "/kallsyms.txt",
                            [&](std::string_view line) { lines.emplace_back(line); }));
  return lines;
}

Kallsyms parse_kallsyms(const std::vector<std::string>& lines) {
  KallsymsParser parser(true);
  for (const std::string& line : lines) parser.take(line);
  return parser.finish();
}

KernelCodeMap map_of_kallsyms(const std::vector<std::string>& lines) {
  const Kallsyms listed = parse_kallsyms(lines);
  KernelCodeMap map;
  map.add(*listed.core);
  const auto add = [&](const ListedModule& module, std::uint64_t init_text) {
    map.add(module_regions(module, listed.modules->at(module.name), init_text, "").at(0));
  };
  add({.name = "nf_tables", .size = 0x5000, .address = 0xffffffffc0a00000}, 0);
  add({.name = "veth", .size = 0x9000, .address = 0xffffffffc0900000}, 0xffffffffc0903000);
  return map;
}

// "image:function", "image:" where no symbol covers the address, or "" where nobody owns it.
std::string kernel_name_at(const KernelCodeMap& map, std::uint64_t address) {
  const CodeRegion* region = map.find(address, {});
  if (region == nullptr) return "";
  const auto function = region->unit->symbols.find(region->offset_of(address));
  return region->unit->image.name + ":" + std::string(function ? function->name : "");
}

// perf once showed this per-CPU variable of nf_tables with 30% of all cycles: it is the nearest
// lower symbol of every user, guest and firmware address.
TEST(Kallsyms, NftPipapoAvx2ScratchIndexNamesNothing) {
  const KernelCodeMap map = map_of_kallsyms(kallsyms_fixture());
  for (const std::uint64_t address :
       {0x35040UL, 0x35041UL, 0x7f0012345678UL, 0xffffffff80ffffffUL}) {
    EXPECT_EQ(kernel_name_at(map, address), "") << std::hex << address;
  }
}

TEST(Kallsyms, DataAndFreedInitTextNameNothing) {
  const KernelCodeMap map = map_of_kallsyms(kallsyms_fixture());
  for (const std::uint64_t address : {0xffffffff81005000, 0xffffffff82a079c0, 0xffffffff83000100,
                                      0xffffffffc0a02000, 0xffffffffc0a04000, 0xffffffffc0903000}) {
    EXPECT_EQ(kernel_name_at(map, address), "") << std::hex << address;
  }
}

TEST(Kallsyms, OfSeveralNamesTheFunctionsOwnWins) {
  const KernelCodeMap map = map_of_kallsyms(kallsyms_fixture());
  EXPECT_EQ(kernel_name_at(map, 0xffffffff81000000), "vmlinux:startup_64");
  EXPECT_EQ(kernel_name_at(map, 0xffffffff81001200), "vmlinux:__x64_sys_getpid");
  EXPECT_EQ(kernel_name_at(map, 0xffffffff81001310), "vmlinux:memcpy");
  EXPECT_EQ(kernel_name_at(map, 0xffffffff81002010), "vmlinux:__schedule");
  EXPECT_EQ(kernel_name_at(map, 0xffffffffc0a01200), "nf_tables:nf_tables_module_exit");
}

TEST(Kallsyms, LabelsAreNoFunctions) {
  const KernelCodeMap map = map_of_kallsyms(kallsyms_fixture());
  EXPECT_EQ(kernel_name_at(map, 0xffffffff81001004), "vmlinux:do_one_initcall");
  EXPECT_EQ(kernel_name_at(map, 0xffffffff81002810), "vmlinux:");
  EXPECT_EQ(kernel_name_at(map, 0xffffffffc0a00710), "nf_tables:nft_trace_packet");
}

RC_GTEST_PROP(Kallsyms, OrderOfTaggedLinesChangesNoAnswer, (unsigned seed)) {
  const std::vector<std::string> lines = kallsyms_fixture();
  std::vector<std::string> shuffled = lines;
  const auto tagged = std::find_if(shuffled.begin(), shuffled.end(),
                                   [](const std::string& line) { return line.ends_with(']'); });
  std::shuffle(tagged, shuffled.end(), std::mt19937(seed));
  const KernelCodeMap expected = map_of_kallsyms(lines);
  const KernelCodeMap map = map_of_kallsyms(shuffled);
  for (const std::string& line : lines) {
    const std::uint64_t address = *parse_integer<std::uint64_t>(line.substr(0, 16), 16);
    RC_ASSERT(kernel_name_at(map, address) == kernel_name_at(expected, address));
  }
  RC_ASSERT(kernel_name_at(map, 0xffffffffc0900010) == "veth:veth_get_drvinfo");
  RC_ASSERT(parse_kallsyms(shuffled).trampolines.size() == 3U);
}

TEST(Kallsyms, TextEndsWhereArm64ListsItsEndAsData) {
  const Kallsyms listed =
      parse_kallsyms({"ffff800080010000 T _stext", "ffff8000800100d0 t gic_handle_irq",
                      "ffff800080f60000 D _etext", "ffff800081d2af00 t __primary_switched"});
  ASSERT_TRUE(listed.core);
  EXPECT_EQ(listed.core->end, 0xffff800080f60000);
}

TEST(Kallsyms, HiddenAddressesGiveNoKernel) {
  std::vector<std::string> lines = kallsyms_fixture();
  for (std::string& line : lines) line.replace(0, 16, 16, '0');
  lines.emplace_back("ffffffffc0a0");
  const Kallsyms listed = parse_kallsyms(lines);
  EXPECT_FALSE(listed.core);
  EXPECT_TRUE(listed.modules->empty());
  EXPECT_EQ(listed.bad_lines, 1U);
}

TEST(ModuleSymbols, SizesAndTypesDecideAndInitIsNamed) {
  struct Symbol {
    char type;
    std::string name;
    std::uint64_t address;
    std::uint64_t size;
  };
  ModuleCode code{.name = "m",
                  .text = 0x1000,
                  .init_text = 0x9000,
                  .text_size = 0x1000,
                  .init_text_size = 0x100};
  std::string names(1, '\0');
  std::string types;
  for (const Symbol& symbol : std::vector<Symbol>{{'t', "work", 0x1000, 0x20},
                                                  {'t', "label", 0x1040, 0},
                                                  {'r', "table", 0x1080, 0x40},
                                                  {'u', "printk", 0x1100, 0x40},
                                                  {'T', "init_module", 0x9000, 0x10},
                                                  {'t', "m_init", 0x9000, 0x10}}) {
    const Elf64_Sym entry{.st_name = static_cast<Elf64_Word>(names.size()),
                          .st_value = symbol.address,
                          .st_size = symbol.size};
    code.table.append(reinterpret_cast<const char*>(&entry), sizeof(entry));
    names += symbol.name + '\0';
    types += symbol.type;
  }
  code.symbol_count = types.size();
  code.names_offset = code.table.size();
  code.table += names + types;

  KernelCodeMap map;
  for (const CodeRegion& region : module_regions(code, "")) map.add(region);
  EXPECT_EQ(kernel_name_at(map, 0x101f), "m:work");
  EXPECT_EQ(kernel_name_at(map, 0x9004), "m:m_init");
  for (const std::uint64_t address : {0x1020, 0x1040, 0x1080, 0x1100}) {
    EXPECT_EQ(kernel_name_at(map, address), "m:") << std::hex << address;
  }
}

}  // namespace
}  // namespace kheat
