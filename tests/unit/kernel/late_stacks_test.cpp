#include "daemon/kernel/tracing/late_stacks.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>

namespace kheat {
namespace {

using WaitWords = std::vector<std::uint64_t>;

constexpr walk_summary kFirstWalk{.end = USER_STACK_FRAME_POINTERS};
constexpr walk_summary kLateWalk{0x1803, 7, USER_STACK_WHOLE};
constexpr std::uint64_t kBlockedIn = 0xffffffff81000000;

WaitWords joined_words(WaitWords first, const WaitWords& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <typename Record>
WaitWords record_words(const Record& record, const WaitWords& frames) {
  const auto head = std::bit_cast<std::array<std::uint64_t, kWordsIn<Record>>>(record);
  return joined_words({head.begin(), head.end()}, frames);
}

WaitWords sleeper_words(std::uint32_t tid, std::uint64_t since, const WaitWords& frames) {
  const auto depth = static_cast<std::uint32_t>(frames.size());
  return record_words(sleeper_stack{since, tid, depth, kLateWalk}, frames);
}

WaitWords site_words(std::uint32_t tid, std::uint64_t since, walk_summary walk,
                     const WaitWords& user) {
  const wait_site site{.thread = {.tid = tid},
                       .kernel_depth = 1,
                       .user_depth = static_cast<std::uint16_t>(user.size()),
                       .user = walk,
                       .sleeper_since = since};
  return record_words(site, joined_words({kBlockedIn}, user));
}

WaitWords listed_words(const WaitWords& site) { return joined_words({900, 800, 0, 1}, site); }

WaitWords completed_site(LateStacks& stacks, const WaitWords& site) {
  TraceDrain drain{.sites = {{.words = site}}};
  stacks.complete(drain);
  return drain.sites.front().words;
}

TEST(LateStacks, GoOnlyToTheWaitThatWasWalked) {
  LateStacks stacks;
  stacks.add(sleeper_words(5, 100, {1, 2, 3}));
  EXPECT_EQ(completed_site(stacks, site_words(5, 100, kFirstWalk, {1})),
            site_words(5, 100, kLateWalk, {1, 2, 3}));
  for (const WaitWords& other :
       {site_words(5, 101, kFirstWalk, {1}), site_words(6, 100, kFirstWalk, {1})}) {
    EXPECT_EQ(completed_site(stacks, other), other);
  }
}

TEST(LateStacks, LeaveTheRestOfAListingInPlace) {
  LateStacks stacks;
  stacks.add(joined_words(sleeper_words(5, 100, {1, 2}), sleeper_words(5, 100, {1, 2, 3})));
  const WaitWords other = listed_words(site_words(6, 0, kFirstWalk, {8, 9}));
  TraceDrain drain{.listing =
                       joined_words(listed_words(site_words(5, 100, kFirstWalk, {1})), other)};
  stacks.complete(drain);
  EXPECT_EQ(drain.listing,
            joined_words(listed_words(site_words(5, 100, kLateWalk, {1, 2, 3})), other));
}

TEST(LateStacks, OutlastOneDrainWithoutTheirWaitButNotMany) {
  LateStacks stacks;
  stacks.add(sleeper_words(5, 100, {1, 2}));
  const WaitWords site = site_words(5, 100, kFirstWalk, {1});
  TraceDrain empty;
  for (int round = 0; round < 5; ++round) {
    stacks.complete(empty);
    EXPECT_NE(completed_site(stacks, site), site);
  }
  for (int round = 0; round < 3; ++round) stacks.complete(empty);
  EXPECT_EQ(completed_site(stacks, site), site);
}

TEST(LateStacks, IgnoreARecordThatIsCutShort) {
  LateStacks stacks;
  WaitWords record = sleeper_words(5, 100, {1, 2, 3});
  record.pop_back();
  stacks.add(record);
  const WaitWords site = site_words(5, 100, kFirstWalk, {1});
  EXPECT_EQ(completed_site(stacks, site), site);
}

}  // namespace
}  // namespace kheat
