#include "daemon/model/kept_code_blob.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <string>

namespace kheat::code {
namespace {

using std::string_literals::operator""s;

// The bytes are those of release 0.1.0's encoder.
TEST(KeptCodeBlob, Version1IsReadAsItWasWritten) {
  const KeptCode kept{"\xe8\0\0\0\0\xc3"s,
                      {{1, "callee+0x1c"}, {0x01020304, ""}},
                      {{5, "a.c", 300, "return 0;"}},
                      "x86_64"};
  const std::string released =
      "\1"
      "\6\0\0\0\xe8\0\0\0\0\xc3"
      "\2\0\0\0"
      "\1\0\0\0\13\0\0\0callee+0x1c"
      "\4\3\2\1\0\0\0\0"
      "\1\0\0\0"
      "\5\0\0\0\3\0\0\0a.c\x2c\1\0\0\11\0\0\0return 0;"s;
  EXPECT_EQ(from_blob(released), kept);
  EXPECT_FALSE(from_blob(released + '\0'));
  for (std::size_t size = 0; size < released.size(); ++size) {
    EXPECT_FALSE(from_blob(released.substr(0, size)));
  }
}

TEST(KeptCodeBlob, Version2HasTheDocumentedBytesAndPassesOverNewFields) {
  const KeptCode kept{"\xc3", {{1, "f"}}, {{5, "a.c", 7, "x"}}, "aarch64"};
  const std::string stored =
      "\2"
      "\x0a\7aarch64"
      "\x12\1\xc3"
      "\x1a\5\x08\1\x12\1f"
      "\x22\x0c\x08\5\x12\3a.c\x18\7\x22\1x";
  EXPECT_EQ(to_blob(kept).content, stored);
  EXPECT_EQ(from_blob(stored + "\x78\1"), kept);
  EXPECT_FALSE(from_blob('\3' + stored.substr(1)));
}

RC_GTEST_PROP(KeptCodeBlob, GivesAnyBytesBack, (const std::string& bytes)) {
  const KeptCode kept{bytes, {{1, bytes}}, {{0, bytes, 7, bytes}}, "x86_64"};
  RC_ASSERT(from_blob(to_blob(kept).content) == kept);
}

}  // namespace
}  // namespace kheat::code
