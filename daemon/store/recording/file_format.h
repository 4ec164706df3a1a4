#pragma once

#include <boost/endian/buffers.hpp>

#include <cstddef>
#include <string>
#include <string_view>

#include "daemon/store/format/block.h"

// A recording is this magic, its version in four bytes (little-endian), and blocks up to one of
// kind `end`. The magic shows transfers that change line ends or the top bit.
namespace kheat {

inline constexpr std::string_view kRecordingMagic = "\x89KHEAT\r\n";

inline constexpr std::size_t kRecordingHeaderSize = 12;
inline constexpr std::size_t kMostRecordingBlocks = 1U << 20U;

inline std::string recording_header() {
  const boost::endian::little_uint32_buf_t version(kFormatVersion);
  return std::string(kRecordingMagic)
      .append(reinterpret_cast<const char*>(&version), sizeof version);
}

}  // namespace kheat
