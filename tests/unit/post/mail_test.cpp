#include "daemon/post/mail.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "common/text.h"

namespace kheat {
namespace {

MailOptions plain_mail_options() { return {.from = {"", "a@b.org"}, .to = {{"C", "c@d.org"}}}; }

TEST(Mail, Base64IsRfc4648s) {
  EXPECT_EQ(to_base64(""), "");
  EXPECT_EQ(to_base64("f"), "Zg==");
  EXPECT_EQ(to_base64("fo"), "Zm8=");
  EXPECT_EQ(to_base64("foobar"), "Zm9vYmFy");
  EXPECT_EQ(to_base64("\xff\xfe\xfb"), "//77");
}

TEST(Mail, HasItsDateIdAndText) {
  const std::string message = format_mail(
      plain_mail_options(),
      {.id = "x", .date = WallTime(1798761600s), .subject = "hot", .text = "a=é \n.\n"});
  EXPECT_THAT(message, testing::StartsWith("Date: Fri, 01 Jan 2027 00:00:00 +0000\r\n"
                                           "From: a@b.org\r\nTo: \"C\" <c@d.org>\r\n"
                                           "Subject: hot\r\nMessage-ID: <x@b.org>\r\n"));
  EXPECT_THAT(message, testing::EndsWith("\r\n\r\na=3D=C3=A9=20\r\n.\r\n"));
}

RC_GTEST_PROP(Mail, NoSubjectOrTextAddsAHeaderOrBreaksALine,
              (const std::string& subject, const std::string& text)) {
  const std::string message = format_mail(
      plain_mail_options(), {.id = "x", .subject = subject + "\r\nBcc: e@f", .text = text + text});
  std::size_t headers = 0;
  bool in_body = false;
  for (const std::string_view line :
       split(std::string_view(message).substr(0, message.size() - 1), '\n')) {
    RC_ASSERT(line.ends_with('\r') && line.size() <= 77U);
    RC_ASSERT(
        std::all_of(line.begin(), line.end() - 1, [](char c) { return c >= ' ' && c <= '~'; }));
    in_body = in_body || line == "\r";
    if (!in_body && !line.starts_with(' ')) ++headers;
  }
  RC_ASSERT(headers == 9U);
}

TEST(Mail, AddressIsReadWithOrWithoutAName) {
  EXPECT_EQ(parse_mailbox(" o'neil+db@a-b.org "), (Mailbox{"", "o'neil+db@a-b.org"}));
  EXPECT_EQ(parse_mailbox("\"Doe, J\" <j@localhost>"), (Mailbox{"Doe, J", "j@localhost"}));
  for (const char* bad : {"", "root", "a@", "@b", "a@b@c", "a b@c", "a..b@c", "a@b>", "é@b",
                          "a\nb <c@d>", "a@b <c@d>", "<>"}) {
    EXPECT_FALSE(parse_mailbox(bad)) << bad;
  }
}

}  // namespace
}  // namespace kheat
