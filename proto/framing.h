#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/error.h"
#include "kheat/v1/envelope.pb.h"

// Encodes and decodes the socket's messages. The client and the daemon each do their own I/O.
namespace kheat {

inline constexpr std::uint32_t kProtocolVersion = 1;
inline constexpr std::size_t kLargestFrame = 4U << 20U;
inline constexpr const char* kDefaultSocket = "/run/kheat/kheat.sock";

// The length and then the envelope. Throws Error if it is larger than kLargestFrame.
std::string encode_frame(const v1::Envelope& envelope);

v1::Envelope hello_envelope();
v1::Envelope request_envelope(std::uint64_t id, const google::protobuf::MessageLite& request);
v1::Envelope failure_envelope(std::uint64_t id, const Error& error);

// Throws the Error or UsageError that failure_envelope() encoded.
[[noreturn]] void throw_failure(const v1::Failure& failure);

// Splits a byte stream into envelopes, wherever the reads divide it. It buffers only the bytes that
// have arrived, so a large length prefix allocates nothing by itself.
class FrameReader {
 public:
  void feed(std::string_view bytes);

  // The next whole envelope, if there is one. Throws Error for a length above kLargestFrame and for
  // bytes that do not parse as an envelope; the stream cannot be read after that.
  std::optional<v1::Envelope> next();

  // Bytes of an envelope that is not complete yet.
  std::size_t pending() const { return buffer_.size() - start_; }

 private:
  std::string buffer_;
  std::size_t start_ = 0;
};

}  // namespace kheat
