#pragma once

#include <string>
#include <string_view>

namespace kheat::user {

// What an xz or zstd stream holds. Empty if it is neither, is damaged, or holds more than 256 MiB.
std::string unpack(std::string_view packed);

}  // namespace kheat::user
