#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// A recording is this magic, its version in four bytes (little-endian), and blocks up to one of
// kind `end`. The magic shows transfers that change line ends or the top bit.
namespace kheat {

inline constexpr std::string_view kRecordingMagic = "\x89KHEAT\r\n";
inline constexpr std::uint32_t kRecordingVersion = 1;
inline constexpr std::size_t kRecordingHeaderSize = 12;
inline constexpr std::size_t kMostRecordingBlocks = 1U << 20U;

inline std::string recording_header() {
  std::string header(kRecordingMagic);
  for (unsigned shift = 0; shift < 32; shift += 8) {
    header.push_back(static_cast<char>(kRecordingVersion >> shift));
  }
  return header;
}

}  // namespace kheat
