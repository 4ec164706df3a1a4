#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kheat {

struct ListenAddress {
  std::string host;  // numeric
  std::uint16_t port = 0;

  bool operator==(const ListenAddress&) const = default;
};

// Reads "9477", ":9477" or "localhost:9477", which all mean loopback, or an address and a port:
// "0.0.0.0:9477", "[::]:9477". Throws UsageError.
ListenAddress parse_listen_address(std::string_view text);
std::string describe(const ListenAddress& address);

}  // namespace kheat
