#include "daemon/model/kept_code_blob.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <string>

namespace kheat::code {
namespace {

using std::string_literals::operator""s;

// The bytes and ids are those of release 0.1.0's encoder.
TEST(KeptCodeBlob, Version1HasTheReleasedBytesAndId) {
  const KeptCode kept{
      "\xe8\0\0\0\0\xc3"s, {{1, "callee+0x1c"}, {0x01020304, ""}}, {{5, "a.c", 300, "return 0;"}}};
  const std::string released =
      "\1"
      "\6\0\0\0\xe8\0\0\0\0\xc3"
      "\2\0\0\0"
      "\1\0\0\0\13\0\0\0callee+0x1c"
      "\4\3\2\1\0\0\0\0"
      "\1\0\0\0"
      "\5\0\0\0\3\0\0\0a.c\x2c\1\0\0\11\0\0\0return 0;"s;
  EXPECT_EQ(from_blob(released), kept);
  EXPECT_EQ(to_blob(kept).content, released);
  EXPECT_EQ(to_blob(kept).id, 0xb70c398f5016217f);
  EXPECT_EQ(to_blob({}).id, 0x5d2a7174ae41bd03U);
  EXPECT_FALSE(from_blob(released + '\0'));
}

RC_GTEST_PROP(KeptCodeBlob, GivesItBackOrNothing, (const std::string& bytes, std::uint8_t cut)) {
  const KeptCode kept{bytes, {{1, "callee"}}, {{0, "a.c", 7, "return 0;"}}};
  const std::string content = to_blob(kept).content;
  RC_ASSERT(from_blob(content) == kept);
  RC_ASSERT(!from_blob(content.substr(0, cut % content.size())));
  RC_ASSERT(!from_blob('\x7f' + content.substr(1)));
}

}  // namespace
}  // namespace kheat::code
