#include "daemon/kernel/perf/perf_ring.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <string>
#include <utility>

#include "common/error.h"
#include "daemon/base/byte_reader.h"

namespace kheat {
namespace {

std::size_t with_control_page(std::size_t bytes) {
  return bytes + static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

}  // namespace

PerfRing::PerfRing(UniqueFd event, std::size_t bytes)
    : event_(std::move(event)),
      bytes_(bytes),
      memory_(::mmap(nullptr, with_control_page(bytes), PROT_READ | PROT_WRITE, MAP_SHARED,
                     event_.get(), 0)) {
  if (memory_ == MAP_FAILED) {
    throw Error("cannot map a perf ring: " + errno_text(errno),
                "memory is short, or this user's rings exceed kernel.perf_event_mlock_kb",
                "raise that setting or RLIMIT_MEMLOCK, or give kheatd CAP_IPC_LOCK");
  }
}

PerfRing::~PerfRing() { ::munmap(memory_, with_control_page(bytes_)); }

std::size_t PerfRing::drain(const Visit& visit) {
  auto* control = static_cast<perf_event_mmap_page*>(memory_);
  const std::string_view ring(static_cast<const char*>(memory_) + control->data_offset, bytes_);
  const std::atomic_ref head(control->data_head);
  const std::uint64_t first = control->data_tail;
  const std::uint64_t end = head.load();
  if (first == end) return 0;

  std::string joined;
  for (std::uint64_t at = first; at < end;) {
    // Records are multiples of 8 bytes, so a header never wraps around.
    const std::size_t offset = at % bytes_;
    const auto header = ByteReader(ring.substr(offset)).read<perf_event_header>();
    if (header.size < sizeof(header)) break;
    std::string_view record = ring.substr(offset, header.size);
    if (record.size() < header.size) {
      joined.assign(record).append(ring.substr(0, header.size - record.size()));
      record = joined;
    }
    visit(header, record.substr(sizeof(header)));
    at += header.size;
  }
  // The ring can keep filling until the tail is stored, so its fill is measured after that.
  std::atomic_ref(control->data_tail).store(end);
  return head.load() - first;
}

}  // namespace kheat
