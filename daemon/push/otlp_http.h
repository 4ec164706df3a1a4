#pragma once

#include <cstdint>
#include <string>

#include "daemon/post/post.h"

// OTLP over HTTP: where a request goes, and what each response means.
namespace kheat {

// The URL with the path for profiles added, unless its path ends in "/profiles".
std::string otlp_profiles_url(const std::string& url);

PostRequest otlp_request(const Endpoint& endpoint, std::string gzipped);

struct OtlpReply {
  enum class Kind : std::uint8_t {
    taken,           // perhaps in part; either way it must not be sent again
    retry,           // the receiver is down or busy
    wrong_endpoint,  // the URL or the credentials are wrong, which says nothing about the body
    too_large,
    refused,  // for good
  };

  Kind kind = Kind::taken;
  std::string reason;  // one line without secrets; for one that is taken, the receiver's remark
  Nanos retry_after{};
  std::uint64_t rejected_profiles = 0;
  bool server_failed = false;  // a status of 5xx
};

OtlpReply read_otlp_reply(PostOutcome outcome);

}  // namespace kheat
