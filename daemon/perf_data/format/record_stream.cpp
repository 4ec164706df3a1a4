#include "daemon/perf_data/format/record_stream.h"

#include <fmt/format.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>

#include "daemon/base/byte_reader.h"

namespace kheat::perf {
namespace {

// Twice the longest record.
constexpr std::size_t kStreamBuffer = 128U << 10U;

}  // namespace

std::size_t read_at(int fd, std::uint64_t offset, char* into, std::size_t size) {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = ::pread(fd, into + done, size - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw Malformed(errno_text(errno));
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return done;
}

bool RecordStream::Buffer::take(Record& record) {
  perf_event_header header{};
  if (size() < sizeof header) return false;
  std::memcpy(&header, &bytes_[start_], sizeof header);
  if (header.size < sizeof header || header.type == 0) {
    throw Malformed("it is corrupt: a record has an impossible header");
  }
  if (size() < header.size) return false;
  record = {header.type,
            header.misc,
            {bytes_.data() + start_ + sizeof header, header.size - sizeof header}};
  start_ += header.size;
  return true;
}

std::pair<char*, std::size_t> RecordStream::Buffer::make_room() {
  bytes_.resize(kStreamBuffer);
  std::memmove(bytes_.data(), bytes_.data() + start_, size());
  end_ = size();
  start_ = 0;
  return {bytes_.data() + end_, bytes_.size() - end_};
}

RecordStream::RecordStream(DataSection section) : unread_(section), zstd_(nullptr, ZSTD_freeDCtx) {}

bool RecordStream::next_stored(Record& record) {
  while (!stored_.take(record)) {
    if (unread_.start == unread_.end && stored_.size() == 0) return false;
    const auto [room, size] = stored_.make_room();
    const std::size_t got = read_at(unread_.fd, unread_.start, room,
                                    std::min<std::uint64_t>(size, unread_.end - unread_.start));
    if (got == 0) {
      throw Malformed(fmt::format("it is cut short, inside the record at byte {}", position()));
    }
    unread_.start += got;
    stored_.grow(got);
  }
  return true;
}

// These two records are followed by bytes that their headers do not count.
void RecordStream::skip_payload(const Record& record) {
  ByteReader in(record.body);
  const std::uint64_t size = record.type == kAuxTraceRecord
                                 ? in.read<std::uint64_t>()
                                 : (std::uint64_t{in.read<std::uint32_t>()} + 7) / 8 * 8;
  if (size > unread_.end - position()) {
    throw Malformed(fmt::format("it is cut short, inside the data at byte {}", position()));
  }
  const std::size_t buffered = std::min<std::uint64_t>(size, stored_.size());
  stored_.drop(buffered);
  unread_.start += size - buffered;
}

// All the compressed records of a section are one zstd stream, and a record may span two of them.
void RecordStream::unpack_more() {
  if (!zstd_) zstd_.reset(ZSTD_createDCtx());
  if (!zstd_) throw std::bad_alloc();
  const auto [room, size] = unpacked_.make_room();
  ZSTD_inBuffer in{packed_.data(), packed_.size(), 0};
  ZSTD_outBuffer out{room, size, 0};
  const std::size_t result = ZSTD_decompressStream(zstd_.get(), &out, &in);
  if (ZSTD_isError(result) != 0) {
    throw Malformed(fmt::format("the compressed record before byte {} is corrupt: {}", position(),
                                ZSTD_getErrorName(result)));
  }
  packed_.remove_prefix(in.pos);
  unpacked_.grow(out.pos);
  unpacking_ = !packed_.empty() || out.pos == out.size;
}

bool RecordStream::next(Record& record) {
  while (!unpacked_.take(record)) {
    if (unpacking_) {
      unpack_more();
      continue;
    }
    if (!next_stored(record)) {
      if (unpacked_.size() != 0) throw Malformed("it is cut short, inside a compressed record");
      return false;
    }
    if (record.type == kAuxTraceRecord || record.type == kTracingDataRecord) skip_payload(record);
    if (record.type != kCompressedRecord && record.type != kAlignedCompressedRecord) break;
    ByteReader in(record.body);
    packed_ = record.type == kCompressedRecord ? in.rest() : in.take(in.read<std::uint64_t>());
    if (!in.sound()) throw Malformed("it is corrupt: a compressed record overruns its header");
    unpacking_ = true;
  }
  return true;
}

}  // namespace kheat::perf
