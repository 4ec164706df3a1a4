#pragma once

#include <string_view>

// Between kheatd and kheat-post. Standard input holds fields with a NUL between them: the URL, a
// bearer token, the certificates to trust in PEM, the JSON to post, and then any further headers.
// The token and the certificates may be empty. Secrets travel this way because any user can read a
// process's arguments.
namespace kheat {

// The exit statuses besides 0. The reason is the last line on standard error.
inline constexpr int kPostFailed = 1;
inline constexpr int kPostRejected = 2;  // the server will never take this body
inline constexpr int kPostRefused = 3;   // it answers, but not to this sender or at this address

// Starts the first line, before a number of seconds, if the server has asked for a pause.
inline constexpr std::string_view kPostRetryAfter = "retry-after ";

}  // namespace kheat
