#include "daemon/kernel/tracing/listing.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "common/unique_fd.h"

namespace kheat {

bool read_listing(const bpf_link* iterator, std::vector<std::uint64_t>& words) {
  constexpr std::size_t kMostWords = 4U << 20U;
  const UniqueFd listing(bpf_iter_create(bpf_link__fd(iterator)));
  std::array<std::uint64_t, 4096> chunk{};
  while (listing) {
    const ssize_t bytes = ::read(listing.get(), chunk.data(), sizeof(chunk));
    if (bytes < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (bytes <= 0) return bytes == 0;
    words.insert(words.end(), chunk.begin(), chunk.begin() + bytes / 8);
    if (words.size() >= kMostWords) break;
  }
  return false;
}

}  // namespace kheat
