#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "common/time.h"
#include "daemon/post/endpoint.h"
#include "daemon/post/secrets.h"

// The one way in which kheatd sends something to a server: through kheat-post, a child process
// without privilege. Any thread.
namespace kheat {

struct PostRequest {
  std::string url;  // if set, the endpoint's URL with an API's path added, which is no secret
  std::vector<std::string> headers;  // "Name: value"; the headers_file overrides one by its name
  std::string body;                  // any bytes
  std::string secret;                // a part of the body that must not be shown
};

struct PostFailure {
  enum class Kind : std::uint8_t {
    passing,   // the receiver is down or busy: no answer, 408, 429, 5xx, or Retry-After
    refused,   // it answers and says no, perhaps to this body alone
    rejected,  // it will never take this body: 400, 413, 415 or 422
  };

  std::string reason;  // one line, without secrets
  Kind kind = Kind::passing;
  Nanos retry_after{};  // the pause that the receiver asks for, up to a day
};

// A passing failure, with the error and its cause as the reason.
PostFailure failure_from(const Error& error);

struct PostOutcome {
  std::optional<PostFailure> failure;  // nothing for a status of 2xx
  int status = 0;                      // 0 if no server answered
  std::string response;  // the first 8 KiB of its body; show it only through `secrets`
  Secrets secrets;

  // Makes the failure's reason "the server answered HTTP 400: MESSAGE", with secrets masked.
  // post() does so for a response in plain text. A caller that decodes one does so again.
  void explain(std::string_view message);
};

// One attempt. The endpoint's files are read anew each time, so replacing them needs no reload.
// Blocks for up to the endpoint's timeout, or until `stop` is readable; -1 never is. Every Error
// becomes a passing failure.
PostOutcome post(const Endpoint& endpoint, const PostRequest& request, int stop);

// "NAME=value" for each of the daemon's environment variables that name a proxy.
std::vector<std::string> proxy_environment();

}  // namespace kheat
