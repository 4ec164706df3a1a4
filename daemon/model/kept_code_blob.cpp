#include "daemon/model/kept_code_blob.h"

#include <algorithm>
#include <boost/crc.hpp>
#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <string>
#include <utility>

#include "daemon/base/byte_reader.h"

namespace kheat::code {
namespace {

constexpr char kKeptCodeVersion = 1;

using Crc64Xz = boost::crc_optimal<64, 0x42f0e1eba9ea3693, ~0ULL, ~0ULL, true, true>;

void put_blob_number(std::string& to, std::size_t number) {
  const auto little = boost::endian::native_to_little(static_cast<std::uint32_t>(number));
  to.append(reinterpret_cast<const char*>(&little), sizeof little);
}

void put_blob_text(std::string& to, std::string_view text) {
  put_blob_number(to, text.size());
  to += text;
}

std::uint32_t blob_number(ByteReader& in) {
  return boost::endian::little_to_native(in.read<std::uint32_t>());
}

std::string blob_text(ByteReader& in) { return std::string(in.take(blob_number(in))); }

}  // namespace

Blob to_blob(const KeptCode& code) {
  std::string content(1, kKeptCodeVersion);
  put_blob_text(content, code.bytes);
  put_blob_number(content, code.references.size());
  for (const Reference& reference : code.references) {
    put_blob_number(content, reference.at);
    put_blob_text(content, reference.name);
  }
  put_blob_number(content, code.lines.size());
  for (const KeptLine& line : code.lines) {
    put_blob_number(content, line.offset);
    put_blob_text(content, line.file);
    put_blob_number(content, line.line);
    put_blob_text(content, line.text);
  }
  Crc64Xz crc;
  crc.process_bytes(content.data(), content.size());
  return {std::max<BlobId>(crc.checksum(), 1), std::move(content)};
}

std::optional<KeptCode> from_blob(std::string_view content) {
  ByteReader in(content);
  if (in.read<char>() != kKeptCodeVersion) return std::nullopt;
  KeptCode code{.bytes = blob_text(in)};
  // Braces evaluate their parts in order.
  for (std::uint32_t left = blob_number(in); left > 0 && in.sound(); --left) {
    code.references.push_back({blob_number(in), blob_text(in)});
  }
  for (std::uint32_t left = blob_number(in); left > 0 && in.sound(); --left) {
    code.lines.push_back({blob_number(in), blob_text(in), blob_number(in), blob_text(in)});
  }
  if (!in.sound() || !in.done()) return std::nullopt;
  return code;
}

}  // namespace kheat::code
