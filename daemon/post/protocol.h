#pragma once

#include <cstddef>
#include <string_view>

// Between kheatd and kheat-post.
//
// Standard input holds fields of the form NAME=VALUE, each ended by a NUL, then one more NUL, and
// then the body. Secrets travel this way because any user can read a process's arguments. With a
// recipient the body is a mail, and otherwise it is posted.
//
// If the server has answered, kheat-post exits with 0, and its last line of output is
// "STATUS RETRY_AFTER RESPONSE": two numbers, and the start of the response in hex. For a mail, the
// response is the server's refusal; after status 250, that of some of the recipients. If no server
// has answered, it exits with 1, and its last line is the reason.
namespace kheat::post_protocol {

inline constexpr std::string_view kUrl = "url";
inline constexpr std::string_view kCertificates = "certificates";  // to trust, in PEM
inline constexpr std::string_view kHeader = "header";              // repeats

inline constexpr std::string_view kSender = "sender";
inline constexpr std::string_view kRecipient = "recipient";  // repeats
inline constexpr std::string_view kUsername = "username";
inline constexpr std::string_view kPassword = "password";
inline constexpr std::string_view kInTheClear = "in-the-clear";  // if present, no STARTTLS

inline constexpr std::size_t kKeptResponse = 8192;
inline constexpr int kMailTaken = 250;

}  // namespace kheat::post_protocol
