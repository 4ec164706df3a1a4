#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstring>
#include <map>
#include <memory>

#include "common/error.h"
#include "daemon/base/files.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/helper/parse/elf/indexer.h"
#include "daemon/helper/parse/elf/table_builder.h"

namespace kheat::user {
namespace {

template <typename Item>
Item table_item(std::string_view table, std::size_t cell, std::size_t index) {
  Item item{};
  std::memcpy(&item, table.substr(cell * 8 + index * sizeof item).data(), sizeof item);
  return item;
}

// Reads a table as its header file describes it.
unwind_rule rule_in_table(std::string_view table, std::uint64_t offset) {
  const auto header = table_item<unwind_header>(table, 0, 0);
  const std::uint64_t bucket = (offset >> UNWIND_BUCKET_BITS) - header.first_bucket;
  if (bucket >= header.buckets) return {};
  const auto row_at = [&](std::size_t i) {
    return table_item<std::uint32_t>(table, header.rows_at, i);
  };
  auto row = table_item<std::uint32_t>(table, UNWIND_HEADER_CELLS, bucket);
  const auto end = table_item<std::uint32_t>(table, UNWIND_HEADER_CELLS, bucket + 1);
  while (row < end && row_at(row) >> UNWIND_RULE_BITS <= offset % (1U << UNWIND_BUCKET_BITS)) ++row;
  return table_item<unwind_rule>(table, header.rules_at,
                                 row_at(row - 1) % (1U << UNWIND_RULE_BITS));
}

std::string index_bytes_of(const IndexParts& parts) {
  const UniqueFd file = memory_file();
  write_index(file.get(), parts);
  return read_whole(file.get(), 1U << 30U);
}

std::string own_libc() {
  std::string path;
  for_each_line("/proc/self/maps", [&](std::string_view line) {
    if (line.ends_with("/libc.so.6")) path = line.substr(line.find('/'));
  });
  return read_file(path).value();
}

TEST(UserUnwindTable, GivesBackTheRuleOfEveryOffset) {
  EXPECT_TRUE(rc::check([] {
    TableBuilder builder;
    std::map<std::uint64_t, std::int32_t> rows;
    std::uint64_t offset = *rc::gen::inRange(0, 5000);
    for (auto left = *rc::gen::inRange(1, 100); left > 0; --left) {
      offset += *rc::gen::element(0, 1, 7, 300, 1024, 5000);
      rows[offset] = *rc::gen::element(8, 16, 24);
      builder.add(offset, {.offset = rows[offset], .kind = UNWIND_REGISTER});
    }
    const std::string table = builder.finish();
    std::int32_t before = 0;
    for (const auto& row : rows) {
      RC_ASSERT(rule_in_table(table, row.first - 1).offset == before);
      RC_ASSERT(rule_in_table(table, row.first).offset == row.second);
      before = row.second;
    }
  }));
}

TEST(UserUnwindTable, AgreesWithLibdwOnTheCLibrary) {
  const std::string bytes = own_libc();
  const ElfFile elf(bytes);
  const IndexParts parts = index_elf(elf, nullptr);
  EXPECT_LT(parts.unwind_table.size(), parts.unwind_rows * 8);
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> cfi(dwarf_getcfi_elf(elf.handle()),
                                                            dwarf_cfi_end);
  const CodeSegment code = elf.code_segments().at(0);
  int compared = 0;
  int unsupported = 0;
  for (std::uint64_t into = 0; into < code.size; into += 23) {
    Dwarf_Frame* found = nullptr;
    if (dwarf_cfi_addrframe(cfi.get(), code.address + into, &found) != 0) continue;
    const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, std::free);
    const unwind_rule rule = rule_in_table(parts.unwind_table, code.file_offset + into);
    ASSERT_NE(rule.kind, UNWIND_NONE) << into;
    if (rule.kind == UNWIND_UNSUPPORTED) ++unsupported;
    if (rule.kind != UNWIND_REGISTER || (rule.flags & UNWIND_SLOTS_NEAR_BASE) != 0) continue;
    Dwarf_Op* operations = nullptr;
    std::size_t count = 0;
    ASSERT_EQ(dwarf_frame_cfa(found, &operations, &count), 0);
    ASSERT_EQ(operations[0].atom, DW_OP_bregx) << into;
    ASSERT_EQ(rule.base, operations[0].number) << into;
    ASSERT_EQ(rule.offset, static_cast<std::int64_t>(operations[0].number2)) << into;
    std::array<Dwarf_Op, 3> space{};
    ASSERT_EQ(dwarf_frame_register(found, UNWIND_FP, space.data(), &operations, &count), 0);
    if (count == 2 && operations[1].atom == DW_OP_plus_uconst) {
      ASSERT_EQ(rule.fp, static_cast<std::int64_t>(operations[1].number)) << into;
    } else if (count == 0) {
      ASSERT_EQ(rule.fp, UNWIND_SAME) << into;
    }
    ++compared;
  }
  EXPECT_GT(compared, 10000);
  EXPECT_LT(unsupported, compared / 500);
}

TEST(UserUnwindTable, AnyInstructionsGiveRowsInsideTheirFunction) {
  EXPECT_TRUE(rc::check([](const std::vector<char>& instructions) {
    const CommonEntry common{.data_alignment = -8, .return_column = UNWIND_PC};
    std::vector<UnwindRow> rows;
    append_rows(FrameEntry{100, 200, &common, {instructions.data(), instructions.size()}}, rows);
    RC_ASSERT(rows.at(0).address == 100U);
    RC_ASSERT(rows.back().address < 200U);
  }));
}

TEST(UserUnwindTable, AnOffsetOutlastsAnExpression) {
  using namespace std::string_view_literals;
  // CFA is register 7 + 48, and the return address is below it.
  const CommonEntry common{
      .data_alignment = -8, .return_column = 16, .instructions = "\x0c\x07\x30\x90\x01"sv};
  std::vector<UnwindRow> rows;
  // CFA is *(register 7 + 16), and one byte later it is based on register 6.
  append_rows(FrameEntry{100, 200, &common, "\x0f\x03\x77\x10\x06\x41\x0d\x06"sv}, rows);
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(std::tuple(rows[0].rule.kind, rows[0].rule.offset), std::tuple(UNWIND_LOAD, 16));
  EXPECT_EQ(std::tuple(rows[1].rule.base, rows[1].rule.offset), std::tuple(6, 48));
}

TEST(UserFunctions, ASymbolWithoutASizeReachesOnlyAsFarAsIsCertain) {
  const std::vector<FrameEntry> entries{{200, 240}, {330, 350}};
  const auto functions = lay_out_functions({{.start = 100, .name = "export"},
                                            {.start = 200, .name = "described"},
                                            {.start = 300, .limit = 1000, .name = "unstripped"},
                                            {.start = 400, .size = 50, .name = "__alias"},
                                            {.start = 400, .size = 50, .name = "plain"},
                                            {.start = 410, .limit = 1000, .name = "loop"}},
                                           entries);
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> laid_out;
  laid_out.reserve(functions.size());
  for (const CodeSymbol& f : functions) laid_out.emplace_back(f.start, f.size, f.name);
  EXPECT_EQ(laid_out, (decltype(laid_out){{100, 1, "export"},
                                          {200, 40, "described"},
                                          {300, 30, "unstripped"},
                                          {330, 20, ""},
                                          {400, 50, "plain"}}));
}

TEST(UserElf, ADamagedFileIsIndexedOrRefused) {
  const std::string sound = read_file("/usr/bin/true").value();
  EXPECT_TRUE(rc::check([&] {
    std::string bytes = sound;
    for (int i = 0; i < 200; ++i) {
      bytes[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(4, bytes.size()))] =
          *rc::gen::arbitrary<char>();
    }
    try {
      const IndexParts parts = index_elf(ElfFile(bytes), nullptr);
      RC_ASSERT(std::is_sorted(parts.functions.begin(), parts.functions.end(),
                               [](const auto& a, const auto& b) { return a.start < b.start; }));
    } catch (const Error& refusal) {
      RC_ASSERT(std::strlen(refusal.what()) > 0U);
    }
  }));
}

TEST(UserFileIndex, FindsFunctionsAndNoticesAnyDamage) {
  const std::string sound = index_bytes_of({.build_id = "abcd",
                                            .segments = {{0x1000, 0x100, 0x401000}},
                                            .functions = {{0x401010, 0x10, 1}},
                                            .names = std::string("\0main\0", 6)});
  const FileIndex index(sound);
  EXPECT_TRUE(index.checksum_matches());
  EXPECT_EQ(index.name_of(*index.function_at(index.address_of(0x101f).value())), "main");
  EXPECT_EQ(index.function_at(0x401020), nullptr);
  EXPECT_EQ(index.address_of(0x1100), std::nullopt);

  constexpr std::size_t kRowCountAt = 16;  // only ever shown
  for (std::size_t at = 0; at < sound.size(); ++at) {
    std::string damaged = sound;
    damaged[at] = static_cast<char>(~damaged[at]);
    try {
      EXPECT_EQ(FileIndex(damaged).checksum_matches(), at / 8 == kRowCountAt / 8) << at;
    } catch (const Error& refusal) {
      EXPECT_STREQ(refusal.what(), "an index of symbols is damaged");
    }
  }
}

}  // namespace
}  // namespace kheat::user
