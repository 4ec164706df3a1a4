#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/time.h"
#include "daemon/post/endpoint.h"

// kheatd's side of protocol.h, for post() and send_mail().
namespace kheat {

struct ServerAnswer {
  int status = 0;
  Nanos retry_after{};
  std::string body;
};

void add_post_field(std::string& fields, std::string_view name, std::string_view value);

// Adds the endpoint's certificates to the fields. Throws Error if no server answers.
ServerAnswer run_kheat_post(const Endpoint& endpoint, std::string fields, std::string_view body,
                            std::vector<std::string> environment, int stop);

}  // namespace kheat
