#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Reading /proc, /sys and the daemon's own files. Where the result is empty, errno says why.
namespace kheat {

// The whole file, or nothing if it cannot be read or is larger than `limit` (EFBIG).
std::optional<std::string> read_file(const std::string& path, std::size_t limit = 16U << 20U);

// A file that holds one integer, such as a sysctl.
std::optional<std::int64_t> read_number(const std::string& path);

// Visits each line without holding the file in memory. False if it cannot be read to its end.
bool for_each_line(const std::string& path, const std::function<void(std::string_view)>& visit);

// The names in a directory, in no order, without "." and "..". Empty if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

bool path_exists(const std::string& path);

}  // namespace kheat
