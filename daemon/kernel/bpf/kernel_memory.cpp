#include "daemon/kernel/bpf/kernel_memory.h"

#include <algorithm>

#include "bpf/kernel_memory.skel.h"
#include "bpf/modules/kernel_memory.h"
#include "daemon/base/log.h"
#include "daemon/kernel/bpf/skeleton.h"

namespace kheat {

struct KernelMemory::Reader {
  Skeleton<kernel_memory_bpf> skeleton;
};

KernelMemory::KernelMemory() {
  constexpr std::string_view kJob = "read kernel code";
  try {
    auto skeleton = open_skeleton<kernel_memory_bpf>(kJob, KernelTypes::unused);
    load_skeleton(skeleton, kJob);
    reader_ = std::make_unique<Reader>(Reader{std::move(skeleton)});
  } catch (const Error& error) {
    log::warning("{}: {}", error.what(), error.cause());
  }
}

KernelMemory::~KernelMemory() = default;

std::optional<std::string> KernelMemory::read(std::uint64_t address, std::size_t size) const {
  if (!reader_) return std::nullopt;
  const kernel_memory_bpf& object = *reader_->skeleton;
  std::string bytes;
  bytes.reserve(size);
  while (bytes.size() < size) {
    const std::size_t length = std::min<std::size_t>(size - bytes.size(), KERNEL_READ_BYTES);
    if (run_once(object.progs.kheat_read, {address + bytes.size(), length}) != 0U) {
      return std::nullopt;
    }
    bytes.append(object.bss->buffer, length);
  }
  return bytes;
}

}  // namespace kheat
