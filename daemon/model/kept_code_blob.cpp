#include "daemon/model/kept_code_blob.h"

#include <algorithm>
#include <boost/crc.hpp>
#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <string>
#include <utility>

#include "daemon/base/byte_reader.h"
#include "kheat/v1/stored_code.pb.h"

namespace kheat::code {
namespace {

constexpr char kKeptCodeVersion = 2;

using Crc64Xz = boost::crc_optimal<64, 0x42f0e1eba9ea3693, ~0ULL, ~0ULL, true, true>;

std::uint32_t blob_number(ByteReader& in) {
  return boost::endian::little_to_native(in.read<std::uint32_t>());
}

std::string blob_text(ByteReader& in) { return std::string(in.take(blob_number(in))); }

// Only an x86-64 kheat wrote it.
std::optional<KeptCode> from_version_1(std::string_view content) {
  ByteReader in(content);
  KeptCode code{.bytes = blob_text(in), .architecture = "x86_64"};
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

}  // namespace

Blob to_blob(const KeptCode& code) {
  v1::StoredCode stored;
  stored.set_architecture(code.architecture);
  stored.set_code(code.bytes);
  for (const Reference& reference : code.references) {
    v1::StoredCode::Reference& to = *stored.add_references();
    to.set_at(reference.at);
    to.set_name(reference.name);
  }
  for (const KeptLine& line : code.lines) {
    v1::StoredCode::Line& to = *stored.add_lines();
    to.set_offset(line.offset);
    to.set_file(line.file);
    to.set_line(line.line);
    to.set_text(line.text);
  }
  std::string content(1, kKeptCodeVersion);
  content += stored.SerializeAsString();
  Crc64Xz crc;
  crc.process_bytes(content.data(), content.size());
  return {std::max<BlobId>(crc.checksum(), 1), std::move(content)};
}

std::optional<KeptCode> from_blob(std::string_view content) {
  if (content.starts_with('\1')) return from_version_1(content.substr(1));
  v1::StoredCode stored;
  if (!content.starts_with(kKeptCodeVersion) ||
      !stored.ParseFromArray(content.data() + 1, static_cast<int>(content.size() - 1))) {
    return std::nullopt;
  }
  KeptCode code{.bytes = stored.code(), .architecture = stored.architecture()};
  for (const auto& each : stored.references()) code.references.push_back({each.at(), each.name()});
  for (const auto& each : stored.lines()) {
    code.lines.push_back({each.offset(), each.file(), each.line(), each.text()});
  }
  return code;
}

}  // namespace kheat::code
