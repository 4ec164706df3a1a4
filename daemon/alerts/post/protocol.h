#pragma once

// Between kheatd and kheat-post. Standard input holds four fields with a NUL between them: the URL,
// a bearer token, the certificates to trust in PEM, and the JSON to post. The middle two may be
// empty. Secrets travel this way because any user can read a process's arguments.
namespace kheat {

// The exit statuses besides 0. The reason is on standard error.
inline constexpr int kPostFailed = 1;
inline constexpr int kPostRejected = 2;  // the server will never take this body

}  // namespace kheat
