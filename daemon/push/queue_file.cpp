#include "daemon/push/queue_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <boost/crc.hpp>
#include <cerrno>
#include <cstdio>

#include "common/error.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/store/history/redating.h"
#include "kheat/v1/stored_push.pb.h"

namespace kheat {
namespace {

// A file that is cut after any field still parses, and would then have all of history sent again.
std::uint32_t checksum_of(const stored::PushQueue& stored) {
  const std::string bytes = stored.SerializeAsString();
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

}  // namespace

void PushQueue::redate(const Redating& redating) {
  read_until = redating(read_until);
  for (Batch& batch : batches) batch.range = redating(batch.range);
}

std::optional<PushQueue> load_push_queue(const std::string& path) {
  constexpr std::size_t kLargestQueue = 64U << 20U;
  const std::optional<std::string> bytes = read_file(path, kLargestQueue);
  if (const int code = errno; !bytes) {
    if (code == ENOENT || code == ENOTDIR) return std::nullopt;
    throw Error("cannot read " + path, errno_text(code));
  }
  stored::PushQueue stored;
  const bool parsed = stored.ParseFromString(*bytes);
  const std::uint32_t checksum = stored.checksum();
  stored.clear_checksum();
  if (!parsed || bytes->empty() || checksum != checksum_of(stored)) {
    throw Error("cannot read " + path, "it is damaged");
  }
  PushQueue queue{stored.key(), wall_from_ns(stored.read_until_unix_ns())};
  for (const stored::PushBatch& batch : stored.batches()) {
    const TimeRange range{wall_from_ns(batch.from_unix_ns()), wall_from_ns(batch.to_unix_ns())};
    queue.batches.push_back({range, {batch.body(), batch.plain_bytes()}, true});
  }
  return queue;
}

void save_push_queue(const PushQueue& queue, const std::string& path) {
  stored::PushQueue stored;
  stored.set_key(queue.key);
  stored.set_read_until_unix_ns(ns_of(queue.read_until));
  for (const Batch& batch : queue.batches) {
    if (!batch.saved) {
      stored.set_read_until_unix_ns(ns_of(batch.range.from));
      break;
    }
    stored::PushBatch& entry = *stored.add_batches();
    entry.set_from_unix_ns(ns_of(batch.range.from));
    entry.set_to_unix_ns(ns_of(batch.range.to));
    entry.set_body(batch.body.gzipped);
    entry.set_plain_bytes(batch.body.plain_bytes);
  }
  stored.set_checksum(checksum_of(stored));
  const std::string part = path + ".part";
  const UniqueFd file(
      ::open(part.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file || !stored.SerializeToFileDescriptor(file.get()) || ::fdatasync(file.get()) != 0 ||
      std::rename(part.c_str(), path.c_str()) != 0) {
    const int code = errno;
    ::unlink(part.c_str());
    throw Error("cannot write " + path, errno_text(code));
  }
  // Without this, a power cut could bring the old file back, and its time would be sent twice.
  const UniqueFd folder(
      ::open(path.substr(0, path.rfind('/') + 1).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  ::fsync(folder.get());
}

}  // namespace kheat
