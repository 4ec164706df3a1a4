#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <array>

#include "daemon/symbols/user/address_space.h"
#include "daemon/symbols/user/jit_runtime.h"
#include "daemon/symbols/user/jit_symbols.h"
#include "daemon/symbols/user/mapped_files.h"

namespace kheat::user {
namespace {

class UserAddressSpace : public testing::Test {
 protected:
  static CodeMapping code(std::uint64_t start, std::uint64_t end, std::shared_ptr<MappedFile> file,
                          MonoTime since) {
    return {.start = start, .end = end, .file = std::move(file), .since = since};
  }
  static const MappedFile* file_of(const CodeMapping* mapping) {
    return mapping != nullptr ? mapping->file.get() : nullptr;
  }

  std::shared_ptr<MappedFile> a_ = std::make_shared<MappedFile>();
  std::shared_ptr<MappedFile> b_ = std::make_shared<MappedFile>();
  std::shared_ptr<AddressSpace> space_ = std::make_shared<AddressSpace>(1, MonoTime{}, false);
};

TEST_F(UserAddressSpace, AgreesWithAPageTableAtEveryMoment) {
  EXPECT_TRUE(rc::check([] {
    constexpr std::uint64_t kPages = 24;
    AddressSpace space(1, MonoTime{}, true);
    std::vector<std::array<const MappedFile*, kPages>> history(1);
    for (auto left = *rc::gen::inRange(0, 30); left > 0; --left) {
      const auto start = *rc::gen::inRange<std::uint64_t>(0, kPages);
      const auto end = *rc::gen::inRange<std::uint64_t>(start, kPages) + 1;
      const auto file = std::make_shared<MappedFile>();
      space.map(code(start, end, file, mono_from_ns(std::ssize(history))));
      history.push_back(history.back());
      std::fill(history.back().begin() + start, history.back().begin() + end, file.get());
    }
    const auto first = *rc::gen::inRange<std::int64_t>(0, std::ssize(history));
    const auto last = *rc::gen::inRange<std::int64_t>(first, std::ssize(history));
    for (std::uint64_t page = 0; page < kPages; ++page) {
      const MappedFile* owner = history[first][page];
      RC_ASSERT(file_of(space.at(page, mono_from_ns(first))) == owner);
      RC_ASSERT(file_of(space.during(page, mono_from_ns(first), mono_from_ns(last), false)) ==
                (history[last][page] == owner ? owner : nullptr));
    }
  }));
}

TEST_F(UserAddressSpace, AnOwnerThatCameBackCountsOnlyIfTheWalkerVouchesForIt) {
  space_->map(code(0, 10, a_, mono_from_ns(1)));
  space_->map(code(0, 10, b_, mono_from_ns(3)));
  space_->map(code(0, 10, a_, mono_from_ns(5)));
  EXPECT_EQ(space_->during(4, mono_from_ns(2), mono_from_ns(6), false), nullptr);
  EXPECT_EQ(file_of(space_->during(4, mono_from_ns(2), mono_from_ns(6), true)), a_.get());
  EXPECT_EQ(space_->during(4, mono_from_ns(2), mono_from_ns(4), true), nullptr);
}

TEST_F(UserAddressSpace, AListingDoesNotNameWhatWasThereBeforeALaterMapping) {
  space_->map(code(0, 10, b_, mono_from_ns(5)));
  space_->set_listing({code(0, 10, b_, mono_from_ns(6)), code(10, 20, a_, mono_from_ns(6))},
                      mono_from_ns(6));
  EXPECT_EQ(space_->at(4, mono_from_ns(2)), nullptr);
  EXPECT_EQ(file_of(space_->at(14, mono_from_ns(2))), a_.get());
}

TEST_F(UserAddressSpace, AListingMadeAfterAnExecIsNotThisImages) {
  space_->set_listing({code(0, 10, b_, mono_from_ns(6))}, mono_from_ns(6));
  space_->end(mono_from_ns(5));
  EXPECT_EQ(space_->at(4, mono_from_ns(2)), nullptr);
}

TEST_F(UserAddressSpace, AChildKeepsWhatItInheritedAndNotWhatItsParentMapsLater) {
  space_->map(code(0, 10, a_, mono_from_ns(1)));
  const auto child = AddressSpace::fork(space_, 2, mono_from_ns(2));
  space_->map(code(0, 20, b_, mono_from_ns(3)));
  space_->set_listing({code(0, 20, b_, mono_from_ns(4)), code(20, 30, a_, mono_from_ns(4))},
                      mono_from_ns(4));
  EXPECT_EQ(file_of(child->at(4, mono_from_ns(5))), a_.get());
  EXPECT_EQ(child->at(14, mono_from_ns(5)), nullptr);
  EXPECT_EQ(file_of(child->at(24, mono_from_ns(5))), a_.get());
}

TEST(UserJitSymbols, SamplesFromAroundAReplacementGetNeitherName) {
  JitSymbols symbols;
  symbols.add({.written = mono_from_ns(10), .entries = {{100, 50, "old"}, {200, 10, "kept"}}},
              1 << 20);
  EXPECT_EQ(symbols.find(120, mono_from_ns(5))->name, "old");
  symbols.add({.written = mono_from_ns(20), .entries = {{110, 20, "new"}}}, 1 << 20);
  EXPECT_EQ(symbols.find(120, mono_from_ns(15)), nullptr);
  EXPECT_EQ(symbols.find(120, mono_from_ns(25))->name, "new");
  EXPECT_EQ(symbols.find(140, mono_from_ns(25)), nullptr);
  EXPECT_EQ(symbols.find(205, mono_from_ns(15))->name, "kept");
}

TEST(UserJitSymbols, AnEntryWithoutRoomStillEndsTheOneBeforeIt) {
  JitSymbols symbols;
  symbols.add({.entries = {{100, 50, "old"}}}, 1 << 20);
  EXPECT_EQ(symbols.add({.entries = {{100, 50, "a longer name"}}}, 0), 1U);
  EXPECT_EQ(symbols.find(120, mono_from_ns(99)), nullptr);
  EXPECT_EQ(symbols.bytes(), 0U);
}

TEST(UserJitSymbols, AMapThatIsWrittenAnewLeavesNoOldName) {
  JitSymbols symbols;
  symbols.add({.entries = {{100, 10, "gone"}, {200, 10, "old"}, {300, 10, "kept"}}}, 1 << 20);
  symbols.add({.restarted = true, .more = true, .written = mono_from_ns(20)}, 1 << 20);
  EXPECT_EQ(symbols.find(305, mono_from_ns(25)), nullptr);
  symbols.add({.written = mono_from_ns(20),
               .entries = {{200, 10, "new"}, {300, 10, "kept"}, {400, 10, "added"}}},
              1 << 20);
  EXPECT_EQ(symbols.find(105, mono_from_ns(25)), nullptr);
  EXPECT_EQ(symbols.find(205, mono_from_ns(25))->name, "new");
  EXPECT_EQ(symbols.find(205, mono_from_ns(15)), nullptr);
  EXPECT_EQ(symbols.find(405, mono_from_ns(15)), nullptr);
  EXPECT_EQ(symbols.find(305, mono_from_ns(15))->name, "kept");
}

TEST(UserJitSymbols, AFullMapKeepsWhatWasSampledAndTheNewest) {
  JitSymbols symbols;
  const auto read_all = [&] {
    for (std::uint64_t i = 1; i <= 1000; ++i) {
      symbols.add({.more = i < 1000, .entries = {{i * 10, 10, "name"}}}, 10'000 - symbols.bytes());
      ASSERT_LE(symbols.bytes(), 10'000U);
    }
  };
  read_all();
  EXPECT_NE(symbols.find(10'000, MonoTime{}), nullptr);
  EXPECT_EQ(symbols.find(10, MonoTime{}), nullptr);
  ASSERT_TRUE(symbols.has_new_misses());
  symbols.restart(MonoTime{});
  read_all();
  EXPECT_NE(symbols.find(10, MonoTime{}), nullptr);
  EXPECT_NE(symbols.find(10'000, MonoTime{}), nullptr);
  EXPECT_FALSE(symbols.has_new_misses());
}

TEST(UserJitRuntime, IsKnownByTheFilesThatDistributionsShip) {
  for (const auto& [path, bound] :
       {std::pair("/usr/lib/jvm/default/lib/server/libjvm.so", Bound::jit_java),
        {"/usr/lib/x86_64-linux-gnu/libnode.so.108", Bound::jit_node},
        {"/usr/share/dotnet/shared/Microsoft.NETCore.App/8.0.1/libcoreclr.so", Bound::jit_dotnet},
        {"/usr/lib/erlang/erts-13.1.5/bin/beam.smp", Bound::jit_erlang},
        {"/usr/lib/libluajit-5.1.so.2.1.0", Bound::jit_luajit},
        {"/usr/lib/libruby-3.1.so.3.1.2", Bound::jit_ruby},
        {"/usr/sbin/php-fpm8.2", Bound::jit_php},
        {"/opt/julia/lib/julia/libjulia-internal.so.1.10.0", Bound::jit_julia},
        {"/usr/lib/postgresql/15/lib/llvmjit.so", Bound::jit_postgresql}}) {
    EXPECT_EQ(jit_bound_of_file(path), bound) << path;
  }
  for (const char* path : {"/usr/bin/node_exporter", "/usr/bin/bunzip2", "/opt/node/bin/other"}) {
    EXPECT_EQ(jit_bound_of_file(path), std::nullopt) << path;
  }
}

}  // namespace
}  // namespace kheat::user
