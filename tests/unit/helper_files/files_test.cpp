#include <fcntl.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "common/error.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/helper/files/debug_packages.h"
#include "daemon/helper/files/index_cache.h"
#include "daemon/helper/files/open_files.h"
#include "daemon/helper/files/process_files.h"
#include "daemon/helper/protocol/file_index.h"

namespace kheat::user {
namespace {

class UserChild : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string folder_ = testing::TempDir() + "kheat-XXXXXX";
};

TEST_F(UserChild, OnlyRegularFilesInsideTheRootAreOpened) {
  std::filesystem::create_directory(folder_ + "/root");
  std::ofstream(folder_ + "/outside") << "outside";
  std::ofstream(folder_ + "/root/outside") << "inside";
  std::filesystem::create_symlink("../outside", folder_ + "/root/link");
  ASSERT_EQ(::mkfifo((folder_ + "/root/pipe").c_str(), 0600), 0);
  const UniqueFd root(::open((folder_ + "/root").c_str(), O_PATH));
  EXPECT_EQ(read_whole(open_for_reading(path_in_root(root.get(), "/link").get()).get(), 100),
            "inside");
  EXPECT_FALSE(open_for_reading(path_in_root(root.get(), "/pipe").get()));
}

TEST_F(UserChild, AnotherFileAtTheMappedPathIsNotTaken) {
  const std::string path = folder_ + "/program";
  std::ofstream(path) << "code";
  const auto status = regular_file_status(UniqueFd(::open(path.c_str(), O_PATH)).get()).value();
  const FindFile request{
      .file = {status.stx_dev_major, status.stx_dev_minor, status.stx_ino, 0, path}};
  Descriptors found;
  EXPECT_EQ(find_file(request, found).stamp.size, 4U);
  std::ofstream(path + ".new") << "other";
  std::filesystem::rename(path + ".new", path);
  EXPECT_THROW(find_file(request, found), Error);
}

TEST_F(UserChild, TheCacheStaysUnderItsCapAndRefusesDamage) {
  const IndexCache cache(folder_, 250'000);
  for (std::uint64_t digest = 1; digest <= 3; ++digest) {
    UniqueFd index = memory_file();
    write_index(index.get(), {.names = std::string(100'000, 'x')});
    cache.store({0, digest}, std::move(index));
  }
  EXPECT_FALSE(cache.find({0, 1}));
  EXPECT_TRUE(cache.find({0, 3}));
  EXPECT_FALSE(cache.find({1000, 3}));
  for (const auto& file : std::filesystem::directory_iterator(folder_)) {
    std::fstream(file.path()).seekp(5000) << "damage";
  }
  EXPECT_FALSE(cache.find({0, 3}));
}

TEST(UserMessages, LargeOnesCrossTheChannelWithTheirDescriptors) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  const UniqueFd from(ends[0]);
  const UniqueFd to(ends[1]);
  Descriptors sent;
  sent.push_back(memory_file());
  const std::string reason(1U << 20U, 'x');
  ASSERT_TRUE(send_packet(from.get(), encode(Numbered<Reply>{7, Failed{reason}}), sent));
  const Packet packet = receive_packet(to.get()).value();
  EXPECT_EQ(packet.descriptors.size(), 1U);
  EXPECT_EQ(std::get<Failed>(decode_reply(packet.bytes).value().body).reason, reason);
}

TEST(UserMessages, ACutOrGarbledReplyIsRefusedOrWhole) {
  const std::string sound =
      encode(Numbered<Reply>{1, PerfMapRead{.entries = {{1, 2, "a"}, {3, 4, "b"}}}});
  EXPECT_TRUE(rc::check([&] {
    const auto at = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, sound.size()));
    RC_ASSERT(!decode_reply(sound.substr(0, at)));
    std::string garbled = sound;
    garbled[at] = *rc::gen::arbitrary<char>();
    const auto reply = decode_reply(garbled);
    if (reply) RC_ASSERT(encode(*reply).size() == sound.size());
  }));
}

TEST(UserProcessFiles, MapsLinesKeepSpacesInPathsAndSkipData) {
  const auto mapping =
      parse_maps_line("7f00-7f80 r-xp 00002000 fe:01 1234      /opt/my app (deleted)").value();
  EXPECT_EQ(std::tuple(mapping.start, mapping.end, mapping.file_offset),
            std::tuple(0x7f00U, 0x7f80U, 0x2000U));
  EXPECT_EQ(mapping.file, (FileId{0xfe, 1, 1234, 0, "/opt/my app (deleted)"}));
  EXPECT_EQ(parse_maps_line("7f00-7f80 rwxp 00000000 00:00 0 ").value().file.path, "");
  EXPECT_FALSE(parse_maps_line("7f00-7f80 rw-p 00000000 00:00 0 [heap]"));
}

TEST(UserProcessFiles, AListingThatIsTooLongKeepsItsLibraries) {
  const std::vector<ListedMapping> all{{0, 900, 0, {}},
                                       {1000, 1001, 0, {.inode = 1, .path = "/small"}},
                                       {2000, 2002, 0, {.inode = 2, .path = "/plugin"}},
                                       {3000, 3100, 0, {.inode = 3, .path = "/libc"}}};
  for (const auto& [most, most_bytes] :
       {std::pair(2UL, 9999UL), {9UL, 3 * sizeof(ListedMapping)}}) {
    std::vector<ListedMapping> kept = all;
    EXPECT_TRUE(keep_largest_mappings(kept, most, most_bytes));
    ASSERT_EQ(kept.size(), 2U);
    EXPECT_EQ(kept[0].file.path + kept[1].file.path, "/plugin/libc");
    EXPECT_FALSE(keep_largest_mappings(kept, most, most_bytes));
  }
}

TEST(DebugAdvice, FitsTheDistribution) {
  using code::kernel_debug_advice;
  using code::package_debug_advice;
  using testing::HasSubstr;
  const char* mint = "VERSION_ID=\"22\"\nID=linuxmint\nID_LIKE=\"ubuntu debian\"\n";
  const char* rocky = "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n";
  EXPECT_EQ(kernel_debug_advice("ID=debian", "6.1.0-9-amd64"),
            "Install linux-image-6.1.0-9-amd64-dbg.");
  EXPECT_THAT(kernel_debug_advice(mint, "6.8.0-1-generic"), HasSubstr("6.8.0-1-generic-dbgsym"));
  EXPECT_THAT(package_debug_advice(mint, "nginx"), HasSubstr("nginx-dbgsym, from ddebs"));
  EXPECT_THAT(kernel_debug_advice(rocky, "5.14.0-1.el9.x86_64"),
              HasSubstr("debuginfo-install kernel-5.14"));
  EXPECT_THAT(package_debug_advice("ID=fedora\n", ""), HasSubstr("dnf debuginfo-install"));
  EXPECT_THAT(kernel_debug_advice("ID=sles\nID_LIKE='suse'", "6.4.0-1-default"),
              HasSubstr("kernel-default-debuginfo"));
  EXPECT_THAT(kernel_debug_advice("ID=debian", "6.8.12-4-pve"), HasSubstr("your distribution's"));
  EXPECT_THAT(package_debug_advice("", ""), HasSubstr("your distribution's"));
  EXPECT_FALSE(code::uses_dpkg(rocky));
}

}  // namespace
}  // namespace kheat::user
