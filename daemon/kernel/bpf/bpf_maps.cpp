#include "daemon/kernel/bpf/bpf_maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <utility>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

bpf_map* map_named(bpf_object* object, const std::string& name) {
  bpf_map* map = bpf_object__find_map_by_name(object, name.c_str());
  if (map == nullptr) throw Error(fmt::format("the BPF object has no map \"{}\"", name));
  return map;
}

}  // namespace

bool BpfMaps::has(const std::string& map) const {
  return bpf_object__find_map_by_name(object_, map.c_str()) != nullptr;
}

void BpfMaps::resize(const std::string& map, std::uint32_t entries) const {
  if (const int failure = bpf_map__set_max_entries(map_named(object_, map), entries)) {
    throw Error(fmt::format("cannot size the BPF map \"{}\"", map), errno_text(-failure));
  }
}

int BpfMaps::fd(const std::string& map) const { return bpf_map__fd(map_named(object_, map)); }

bool BpfMaps::update(const std::string& map, const void* key, const void* value) const {
  return bpf_map_update_elem(fd(map), key, value, BPF_ANY) == 0;
}

std::uint64_t BpfMaps::bytes() const {
  std::uint64_t total = 0;
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object_) {
    if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF) {
      total += bpf_map__max_entries(map);  // older kernels leave a ring's pages out of memlock
      continue;
    }
    for_each_line(
        fmt::format("/proc/self/fdinfo/{}", bpf_map__fd(map)), [&](std::string_view line) {
          constexpr std::string_view kField = "memlock:";
          if (!line.starts_with(kField)) return;
          total += parse_integer<std::uint64_t>(trim(line.substr(kField.size()))).value_or(0);
        });
  }
  return total;
}

MappedArray::MappedArray(int map_fd, std::size_t bytes)
    : memory_(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0)),
      bytes_(bytes) {
  if (memory_ == MAP_FAILED) {
    throw Error(fmt::format("cannot map {} bytes of a BPF table", bytes), errno_text(errno));
  }
  // A child process must not inherit access to the samples.
  ::madvise(memory_, bytes_, MADV_DONTFORK);
}

MappedArray::MappedArray(MappedArray&& other) noexcept
    : memory_(std::exchange(other.memory_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}

MappedArray& MappedArray::operator=(MappedArray&& other) noexcept {
  std::swap(memory_, other.memory_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedArray::~MappedArray() {
  if (memory_ != nullptr) ::munmap(memory_, bytes_);
}

}  // namespace kheat
