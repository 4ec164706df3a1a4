#pragma once

#include <string>
#include <vector>

#include "daemon/config/setting.h"
#include "daemon/post/endpoint.h"

// The keys that every section which names a server has in common.
namespace kheat {

// `own`, and then url, token_file, headers_file, ca_file, user and timeout.
std::vector<std::string> with_endpoint_keys(std::vector<std::string> own);

// An http:// or https:// URL. The error does not quote it.
std::string read_http_url(const Setting& setting);

// Reads all of those keys but url. A key that is absent leaves its field as it is.
void read_endpoint_options(const Setting& table, Endpoint& endpoint);

}  // namespace kheat
