#include "daemon/push/queue_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "common/error.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/store/history/redating.h"
#include "kheat/v1/stored_push.pb.h"

namespace kheat {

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
  bool sound = stored.ParseFromString(*bytes) && stored.key() != 0;
  PushQueue queue{stored.key(), wall_from_ns(stored.read_until_unix_ns())};
  WallTime reached{};
  for (const stored::PushBatch& batch : stored.batches()) {
    const TimeRange range{wall_from_ns(batch.from_unix_ns()), wall_from_ns(batch.to_unix_ns())};
    sound = sound && reached <= range.from && range.from <= range.to;
    reached = range.to;
    queue.batches.push_back({range, {batch.body(), batch.plain_bytes()}, true});
  }
  if (!sound || queue.read_until < WallTime{}) throw Error("cannot read " + path, "it is damaged");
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
