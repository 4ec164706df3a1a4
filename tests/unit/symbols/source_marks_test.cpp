#include "daemon/symbols/kernel/owners/source_marks.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace kheat {
namespace {

using BugsByFile = std::map<std::string, std::vector<std::uint32_t>>;

enum class BugForm : std::uint8_t { from_field, with_format, from_entry, absolute, without_file };

// A kernel's text, then its strings, then its table of bugs.
class KernelWithBugs {
 public:
  static constexpr std::uint64_t kStart = 0xffffffff81000000;
  static constexpr std::uint32_t kTextSize = 4096;

  KernelWithBugs(const BugsByFile& bugs, BugForm form, const std::string& top = "") {
    std::map<std::string, std::uint64_t> names;
    for (const auto& entry : bugs) {
      names[entry.first] = here();
      memory_ += top + entry.first + '\0';
    }
    memory_.append(256, '\0');
    layout_.bugs_start = here();
    for (const auto& [file, offsets] : bugs) {
      for (const std::uint32_t offset : offsets) add_entry(form, kStart + offset, names[file]);
    }
    layout_.bugs_end = here();
  }

  void damage(std::size_t at, char byte) { memory_[at % memory_.size()] = byte; }

  BugTable read(BugsByFile& found) const {
    SourceMarks marks;
    const BugTable result = add_bug_marks(
        layout_,
        [&](std::uint64_t address, std::size_t size) -> std::optional<std::string> {
          if (address < kStart || address + size > here()) return std::nullopt;
          return memory_.substr(address - kStart, size);
        },
        marks);
    for (const auto& [path, file] : marks.files) found[path] = file.offsets;
    return result;
  }

 private:
  std::uint64_t here() const { return kStart + memory_.size(); }

  void put(std::uint64_t value, std::size_t size) {
    memory_.resize(memory_.size() + size);
    std::memcpy(&memory_[memory_.size() - size], &value, size);
  }

  void add_entry(BugForm form, std::uint64_t code, std::uint64_t file) {
    const std::uint64_t entry = here();
    if (form == BugForm::absolute) {
      for (const std::uint64_t field : {code, file, std::uint64_t{0}}) put(field, 8);
      return;
    }
    put(code - entry, 4);
    if (form == BugForm::with_format) put(0, 4);
    if (form != BugForm::without_file) {
      put(file - (form == BugForm::from_entry ? entry : here()), 4);
    }
    put(77, 4);
  }

  std::string memory_ = std::string(kTextSize, '\xcc');
  CoreLayout layout_{.text_start = kStart, .text_end = kStart + kTextSize};
};

BugsByFile some_bugs() {
  const auto offsets = rc::gen::nonEmpty(rc::gen::container<std::vector<std::uint32_t>>(
      rc::gen::inRange<std::uint32_t>(0, KernelWithBugs::kTextSize)));
  return {{"kernel/exit.c", *offsets}, {"fs/ext4/inode.c", *offsets}, {"mm/a.c", *offsets}};
}

RC_GTEST_PROP(BugMarks, EveryLayoutGivesTheFilesOfCodeOutsideHeaders, ()) {
  const BugsByFile expected = some_bugs();
  BugsByFile bugs = expected;
  bugs["include/linux/mm.h"] = {1};
  const BugForm form = *rc::gen::element(BugForm::from_field, BugForm::with_format,
                                         BugForm::from_entry, BugForm::absolute);
  const auto top = *rc::gen::element<std::string>("", "../", "/home/me/kernel/linux/");
  BugsByFile found;
  RC_ASSERT(KernelWithBugs(bugs, form, top).read(found) == BugTable::read);
  RC_ASSERT(found == expected);
}

RC_GTEST_PROP(BugMarks, TableWithoutFilesGivesNoMarks, ()) {
  BugsByFile found;
  RC_ASSERT(KernelWithBugs(some_bugs(), BugForm::without_file).read(found) ==
            BugTable::without_files);
  RC_ASSERT(found.empty());
}

RC_GTEST_PROP(BugMarks, DamageMarksNothingOutsideTheText,
              (const std::vector<std::pair<std::size_t, char>>& damage)) {
  KernelWithBugs kernel(some_bugs(), BugForm::from_field);
  for (const auto& [at, byte] : damage) kernel.damage(at, byte);
  BugsByFile found;
  kernel.read(found);
  for (const auto& entry : found) {
    for (const std::uint32_t offset : entry.second) RC_ASSERT(offset < KernelWithBugs::kTextSize);
  }
}

TEST(BugMarks, SaysWhyThereAreNone) {
  SourceMarks marks;
  const auto refuse = [](std::uint64_t, std::size_t) { return std::optional<std::string>(); };
  EXPECT_EQ(add_bug_marks({}, refuse, marks), BugTable::not_listed);
  EXPECT_EQ(add_bug_marks({.bugs_start = 12, .bugs_end = 24}, refuse, marks), BugTable::unreadable);
}

TEST(DebugMarks, AreThoseOfTheCoreKernelsOwnFiles) {
  SourceMarks marks;
  for (const char* line : {"# filename:lineno [module]function flags format",
                           R"(fs/fuse/virtio_fs.c:1012 [virtiofs]virtio_fs_probe =_ "a [b] =c")",
                           R"(fs/fuse/virtio_fs.c:1020 [virtiofs]virtio_fs_probe =p "d")",
                           R"(include/net/a.h:5 [tcp]inlined =_ "in x.c: [y]z =")",
                           R"(fs/ext4/balloc.c:9 [ext4]ext4_init =_ "e")", "mm/a.c:1 [a", ""}) {
    add_debug_mark(
        line, [](std::string_view module) { return module == "ext4"; }, marks);
  }
  ASSERT_EQ(marks.files.size(), 1U);
  const SourceMarks::File& file = marks.files.at("fs/fuse/virtio_fs.c");
  EXPECT_EQ(file.module, "virtiofs");
  EXPECT_THAT(file.functions, testing::ElementsAre("virtio_fs_probe"));
}

}  // namespace
}  // namespace kheat
