#include <fcntl.h>
#include <gtest/gtest.h>

#include "tests/unit/kernel/fake_root.h"
#include "tests/unit/perf_data/made_file.h"

namespace kheat::perf {
namespace {

constexpr std::uint64_t kOtherText = 0xffffffffb2e00000;

std::string note_of(char byte) {
  return packed(4, 20, 3) + std::string("GNU\0", 4) + std::string(20, byte);
}

// The machine that reads a file of the module `nat`.
class RecordedKernelTest : public testing::Test {
 protected:
  // A module's second function lies where the first module's data does.
  void boot(std::uint64_t text, const std::string& module, std::uint64_t at = kModuleText,
            const std::string& list = "/proc/kallsyms") {
    root_.write(list, fmt::format("{0:x} T _text\n{0:x} T _stext\n{1:x} T ret_from_fork\n"
                                  "{2:x} t free_module\n{3:x} T default_idle\n{4:x} T _etext\n"
                                  "{5:x} t {7}_hook\t[{7}]\n{6:x} d {7}_table\t[{7}]\n",
                                  text, text + 0x100, text + 0x200, text + 0x300, text + 0x400, at,
                                  at + 0x2000, module));
    root_.write("/proc/modules", fmt::format("{} 16384 0 - Live 0x{:x}\n", module, at));
    root_.write("/sys/kernel/notes", note_of('k'));
    root_.write("/sys/module/" + module + "/notes/.note.gnu.build-id", note_of(module[0]));
  }

  void first_seen(const std::string& module, Nanos after_boot) {
    const timespec time{.tv_sec = (kBooted + after_boot).time_since_epoch() / kSecond};
    ::utimensat(AT_FDCWD, (root_.path() + "/sys/module/" + module).c_str(),
                std::array{time, time}.data(), 0);
  }

  static MadeFile recording(bool with_build_ids, const std::string& release = "6.1.0") {
    MadeFile made(release);
    made.event().core().map(kNoTask, kModuleText, 0x4000, "[nat]");
    if (with_build_ids) made.build("[kernel.kallsyms]", 'k').build("[nat]", 'n');
    return made.sample(in_module(kStart));
  }

  static MadeSample in_module(std::int64_t time, std::uint64_t offset = 0x10) {
    return {.kernel = {kModuleText + offset, kText + 0x110}, .time = time};
  }

  std::vector<WindowPtr> read(const MadeFile& made, WallTime booted = kBooted) {
    return read_back(made.bytes(), {.host = {"db1", "6.1.0", "x86_64"},
                                    .now = booted + kHour,
                                    .uptime = kHour,
                                    .booted = booted,
                                    .root = root_.path(),
                                    .perf_cache = root_.path() + "/cache"});
  }

  FakeRoot root_;
};

TEST_F(RecordedKernelTest, AnotherBootsModuleAtTheSameAddressGetsNoSample) {
  boot(kOtherText, "zfs");
  const auto windows = read(recording(true).sample(in_module(kStart, 0x2010)), kBooted + kDay);
  EXPECT_EQ(stacks_in(windows),
            (Counts{{"ret_from_fork;nat+0x10", 1}, {"ret_from_fork;nat+0x2010", 1}}));
  EXPECT_EQ(hurt_by(Bound::perf_module_symbols, windows), 2);
}

TEST_F(RecordedKernelTest, TheSameBuildOfAModuleNamesItFromAnyAddressButNeverByItsData) {
  boot(kOtherText, "nat", kModuleText + 0x80000);
  EXPECT_EQ(stacks_in(read(recording(true).sample(in_module(kStart, 0x2010)), kBooted + kDay)),
            (Counts{{"ret_from_fork;nat_hook", 1}, {"ret_from_fork;[unknown]", 1}}));
}

TEST_F(RecordedKernelTest, PerfsCopyOfKallsymsNamesTheCoreAndNoModule) {
  std::string id;
  for (int i = 0; i < 19; ++i) id += "6b";
  boot(kOtherText, "nat", kModuleText, "/cache/.build-id/6b/" + id + "/kallsyms");
  EXPECT_EQ(stacks_in(read(recording(true))), (Counts{{"ret_from_fork;nat+0x10", 1}}));
}

TEST_F(RecordedKernelTest, TheListsThatPerfSavedWithTheRecordingNameEverything) {
  boot(kText, "nat", kModuleText, "/perf.data/kcore_dir/kallsyms");
  std::filesystem::rename(root_.path() + "/proc/modules",
                          root_.path() + "/perf.data/kcore_dir/modules");
  root_.write("/perf.data/data", recording(false).bytes());
  const auto windows = windows_in(
      convert({.path = root_.path() + "/perf.data", .reader = {.root = "/nonexistent"}}));
  EXPECT_EQ(stacks_in(windows), (Counts{{"ret_from_fork;nat_hook", 1}}));
}

TEST_F(RecordedKernelTest, ABuildIdThatPerfRepeatsIsOnlyTheFirstModules) {
  constexpr std::uint64_t kSecondModule = 0x10000;
  MadeFile made = recording(true);
  made.map(kNoTask, kModuleText + kSecondModule, 0x4000, "[zfs]").build("[zfs]", 'n');
  const auto windows = read(made.sample(in_module(kStart, kSecondModule)));
  std::map<std::string, std::size_t> digits;
  for (const Image& image : windows.at(0)->catalog->images) {
    digits[image.name] = image.build_id.size();
  }
  EXPECT_EQ(digits.at("nat"), 40);
  EXPECT_EQ(digits.at("zfs"), 0);
}

TEST_F(RecordedKernelTest, AnotherBuildOfTheKernelNamesNothing) {
  boot(kText, "nat");
  root_.write("/sys/kernel/notes", note_of('x'));
  const auto windows = read(recording(true));
  EXPECT_EQ(stacks_in(windows), (Counts{{"vmlinux+0x110;nat+0x10", 1}}));
  EXPECT_EQ(hurt_by(Bound::perf_kernel_symbols, windows), 1);
}

TEST_F(RecordedKernelTest, WithoutBuildIdsItTakesTheSameBootAndTheSameLoad) {
  boot(kText, "nat");
  first_seen("nat", 50s);
  EXPECT_EQ(stacks_in(read(recording(false))), (Counts{{"ret_from_fork;nat_hook", 1}}));
  EXPECT_EQ(stacks_in(read(recording(false), kBooted + kDay)),
            (Counts{{"vmlinux+0x110;nat+0x10", 1}}));
  first_seen("nat", 500s);
  EXPECT_EQ(stacks_in(read(recording(false))), (Counts{{"ret_from_fork;nat+0x10", 1}}));
  boot(kOtherText, "nat");
  EXPECT_EQ(stacks_in(read(recording(false))), (Counts{{"vmlinux+0x110;nat+0x10", 1}}));
}

TEST_F(RecordedKernelTest, AfterAnUnloadOnlyAModuleThatStayedIsNamed) {
  boot(kText, "nat");
  const std::vector<MadeFile> signs{
      recording(true).exec(9, "rmmod", kStart + 1).task(PERF_RECORD_EXIT, 9, 1, kStart + 2),
      recording(true).exec(9, "modprobe", kStart + 1).exec(10, "modprobe", kStart + 2),
      recording(true).sample({.kernel = {kText + 0x210}, .time = kStart + 1})};
  for (MadeFile made : signs) {
    made.sample(in_module(kStart + 10));
    first_seen("nat", 500s);
    EXPECT_EQ(stacks_in(read(made))["ret_from_fork;nat_hook"], 1);
    EXPECT_EQ(hurt_by(Bound::perf_modules_changed, read(made)), 1);
    first_seen("nat", 50s);
    EXPECT_EQ(stacks_in(read(made))["ret_from_fork;nat_hook"], 2);
  }
}

TEST_F(RecordedKernelTest, AfterALoadAModuleInPiecesKeepsOnlyItsFirstPage) {
  MadeFile made = recording(true, "6.12.0");
  made.exec(9, "insmod", kStart + 1)
      .sample(in_module(kStart + 2))
      .sample(in_module(kStart + 2, 0x3000));
  EXPECT_EQ(stacks_in(read(made)),
            (Counts{{"vmlinux+0x110;nat+0x10", 2}, {"vmlinux+0x110;[unknown]", 1}}));
}

TEST_F(RecordedKernelTest, AddressesThatWereHiddenFromPerfAreNotLookedUp) {
  boot(kText, "nat");
  const auto windows =
      read(MadeFile().event().core(0).build("[kernel.kallsyms]", 'k').sample(in_module(kStart)));
  EXPECT_EQ(stacks_in(windows), (Counts{{"[unknown]", 1}}));
  EXPECT_EQ(hurt_by(Bound::perf_kernel_hidden, windows), 1);
}

TEST_F(RecordedKernelTest, ABpfProgramHasItsAddressOnlyWhileItIsLoaded) {
  constexpr std::uint64_t kAt = kModuleText - 0x1000;
  constexpr std::int64_t kStep = 10'000'000;
  MadeFile made;
  made.event().core();
  const auto symbol = [&](const std::string& name, std::uint16_t flags, int step) {
    made.side_band(
        PERF_RECORD_KSYMBOL, 0,
        packed(kAt, 64, std::uint16_t{1}, flags) + padded("bpf_prog_0123456789abcdef_" + name),
        kStart + step * kStep);
  };
  symbol("first", 0, 1);
  symbol("first", PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER, 3);
  symbol("second", 0, 5);
  for (const int step : {0, 2, 4, 6}) {
    made.sample({.kernel = {kAt + 8}, .time = kStart + step * kStep});
  }
  EXPECT_EQ(stacks_in(read(made)), (Counts{{"first", 1}, {"second", 1}, {"[unknown]", 2}}));
}

TEST_F(RecordedKernelTest, OnlyTheHaltOfTheIdleTaskIsIdleTime) {
  boot(kText, "nat");
  MadeFile made = recording(true);
  made.sample({.kernel = {kText + 0x310, kText + 0x110}, .pid = 0})
      .sample({.kernel = {kText + 0x110}, .pid = 0});
  const auto windows = read(made);
  EXPECT_EQ(stacks_in(windows), (Counts{{"ret_from_fork;nat_hook", 1}, {"ret_from_fork", 1}}));
  EXPECT_EQ(windows.at(0)->cpus.at(0).idle, 1);
  EXPECT_FALSE(windows[0]->scoped);
}

TEST(Provenance, ACopysDateDoesNotMakeARecordingLaterThanThisBootAllows) {
  const Host host{"db1", "6.1.0", "x86_64"};
  const Reader reader{.host = host, .now = kBooted + kDay, .uptime = kDay, .booted = kBooted};
  const auto copied_now = [&](Nanos recorded) {
    return Provenance({host, MonoTime(recorded), MonoTime(recorded), reader.now}, reader);
  };
  EXPECT_FALSE(copied_now(kHour).fits_this_boot());
  EXPECT_LT(copied_now(kHour).at_latest(MonoTime(kHour)), kBooted + kHour + 3 * kMinute);
  EXPECT_FALSE(copied_now(2 * kDay).may_be_this_boot());
  EXPECT_LE(copied_now(2 * kDay).at_latest(MonoTime(2 * kDay)), kBooted);
  EXPECT_TRUE(copied_now(kDay - kSecond).fits_this_boot());
}

}  // namespace
}  // namespace kheat::perf
