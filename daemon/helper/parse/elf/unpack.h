#pragma once

#include <string>
#include <string_view>

namespace kheat::user {

// What an xz, zstd, gzip or zlib stream holds. Empty if it is none of these, is damaged, or holds
// more than 256 MiB.
std::string unpack(std::string_view packed);

}  // namespace kheat::user
