#include "daemon/base/id_index.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>

#include "daemon/base/hash.h"

namespace kheat {
namespace {

RC_GTEST_PROP(IdIndex, EqualEntriesAndNoOthersShareAnIdHoweverPoorTheHash,
              (const std::vector<std::uint8_t>& keys, std::uint8_t kept_bits)) {
  const auto hash = [&](std::uint8_t key) { return hash_words(key & kept_bits); };
  std::vector<std::uint8_t> table{0};
  IdIndex index;
  std::map<std::uint8_t, std::uint32_t> expected;
  for (const std::uint8_t key : keys) {
    expected.try_emplace(key, table.size());
    RC_ASSERT(intern(table, index, key, hash) == expected[key]);
  }
  RC_ASSERT(table.size() == expected.size() + 1);
}

TEST(IdIndex, EarlierIdsAreFoundAfterIdsHaveGrownToAllTheirBits) {
  const auto hash = [](std::uint32_t id) { return hash_words(id); };
  IdIndex index;
  const auto find_or_add = [&](std::uint32_t wanted, std::uint32_t next) {
    return index.find_or_add(
        hash(wanted), next, [&](std::uint32_t id) { return id == wanted; }, hash);
  };
  for (unsigned bits = 0; bits < 32; ++bits) {
    ASSERT_EQ(find_or_add(1U << bits, 1U << bits), 1U << bits);
    for (unsigned fewer = 0; fewer <= bits; ++fewer) {
      ASSERT_EQ(find_or_add(1U << fewer, 3), 1U << fewer);
    }
  }
}

}  // namespace
}  // namespace kheat
