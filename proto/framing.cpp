#include "proto/framing.h"

#include <fmt/format.h>

#include "common/text.h"
#include "common/version.h"

namespace kheat {
namespace {

constexpr std::size_t kLengthBytes = 4;

void check_frame_size(std::size_t size) {
  if (size <= kLargestFrame) return;
  throw Error("a message is too large",
              fmt::format("it has {} bytes, and the limit is {}", with_commas(size),
                          with_commas(kLargestFrame)),
              "check that both ends of the socket speak kheat's protocol");
}

}  // namespace

std::string encode_frame(const v1::Envelope& envelope) {
  const std::size_t size = envelope.ByteSizeLong();
  check_frame_size(size);
  std::string frame;
  frame.reserve(kLengthBytes + size);
  for (const unsigned shift : {24U, 16U, 8U, 0U}) frame += static_cast<char>(size >> shift & 0xffU);
  if (!envelope.AppendToString(&frame)) throw Error("the message is too large");
  return frame;
}

v1::Envelope hello_envelope() {
  v1::Envelope envelope;
  envelope.mutable_hello()->set_protocol(kProtocolVersion);
  envelope.mutable_hello()->set_version(version());
  return envelope;
}

v1::Envelope request_envelope(std::uint64_t id, const google::protobuf::MessageLite& request) {
  v1::Envelope envelope;
  envelope.set_id(id);
  envelope.mutable_request()->set_type(request.GetTypeName());
  envelope.mutable_request()->set_body(request.SerializeAsString());
  return envelope;
}

v1::Envelope failure_envelope(std::uint64_t id, const Error& error) {
  // Errors quote what the client sent, which could fill a frame by itself.
  const auto text = [](std::string_view part) { return valid_utf8(part.substr(0, 16384)); };
  v1::Envelope envelope;
  envelope.set_id(id);
  v1::Failure& failure = *envelope.mutable_failure();
  failure.set_what(text(error.what()));
  failure.set_cause(text(error.cause()));
  failure.set_fix(text(error.fix()));
  failure.set_usage(dynamic_cast<const UsageError*>(&error) != nullptr);
  return envelope;
}

void throw_failure(const v1::Failure& failure) {
  if (failure.usage()) throw UsageError(failure.what(), failure.cause(), failure.fix());
  throw Error(failure.what(), failure.cause(), failure.fix());
}

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, start_);
  start_ = 0;
  buffer_ += bytes;
}

std::optional<v1::Envelope> FrameReader::next() {
  const std::string_view rest = std::string_view(buffer_).substr(start_);
  if (rest.size() < kLengthBytes) return std::nullopt;
  std::size_t size = 0;
  for (const char byte : rest.substr(0, kLengthBytes)) {
    size = size << 8U | static_cast<unsigned char>(byte);
  }
  check_frame_size(size);
  if (rest.size() < kLengthBytes + size) return std::nullopt;

  v1::Envelope envelope;
  if (!envelope.ParseFromArray(rest.substr(kLengthBytes).data(), static_cast<int>(size))) {
    throw Error("cannot read a message", "it is not a kheat.v1.Envelope",
                "check that both ends of the socket speak kheat's protocol");
  }
  start_ += kLengthBytes + size;
  if (pending() == 0) {
    std::string().swap(buffer_);
    start_ = 0;
  }
  return envelope;
}

}  // namespace kheat
