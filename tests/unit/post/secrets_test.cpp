#include "daemon/post/secrets.h"

#include <gtest/gtest.h>

#include "daemon/post/post.h"

namespace kheat {
namespace {

std::string masked_for(std::string_view url, std::string_view message) {
  Secrets secrets;
  secrets.add_url(url);
  return secrets.mask(message);
}

TEST(Secrets, PathAndValuesOfAUrlAreMaskedAndItsHostAndNamesAreNot) {
  EXPECT_EQ(masked_for("https://chat.example/hidden?token=s3cret%3Dmore&b4se64==",
                       "chat: no token\n s3cret=more at /hidden, b4se64"),
            "chat: no token ******=**** at /******, ******");
}

TEST(Secrets, NothingIsShownForAUrlWithAPassword) {
  EXPECT_EQ(masked_for("https://me:pw@example.org/", "bad bWU6cHc="), "");
}

TEST(Secrets, LongMessageIsCutBetweenCharacters) {
  std::string message = "x";
  for (int n = 0; n < 500; ++n) message += "é";
  EXPECT_EQ(Secrets().mask(message), message.substr(0, 251));
}

TEST(PostOutcome, DecodedMessageBecomesTheReasonWithoutSecrets) {
  PostOutcome outcome{.failure = PostFailure{}, .status = 401};
  outcome.secrets.add("t0ken");
  outcome.explain("t0ken has expired\x1b");
  EXPECT_EQ(outcome.failure.value_or(PostFailure{}).reason,
            R"(the server answered HTTP 401: ***** has expired\x1b)");
}

TEST(Endpoint, UrlIsSplitIntoWhatMayBeShownAndWhatMayNot) {
  const UrlParts parts = split_url("HTTPS://me:p@ss@[::1]:8443/a@b?c").value_or(UrlParts{});
  EXPECT_EQ(parts.scheme, "https");
  EXPECT_EQ(parts.address, "[::1]:8443");
  EXPECT_EQ(parts.host(), "[::1]");
  EXPECT_EQ(parts.rest, "/a@b?c");
  EXPECT_TRUE(parts.has_login);
  for (const char* bad : {"example.org", "http://", "http:///a", "http://a b", "http://a\n"}) {
    EXPECT_FALSE(split_url(bad)) << bad;
  }
}

}  // namespace
}  // namespace kheat
