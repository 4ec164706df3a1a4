#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

struct bpf_object;

namespace kheat {

// The maps of a BPF object, by name, for code that does not include libbpf. It does not own the
// object. Methods throw Error for a name that the object lacks.
class BpfMaps {
 public:
  explicit BpfMaps(bpf_object* object) : object_(object) {}

  bool has(const std::string& map) const;

  // Before the object is loaded.
  void resize(const std::string& map, std::uint32_t entries) const;

  // After it is loaded. While these system calls run, the kernel skips this CPU's samples.
  int fd(const std::string& map) const;
  bool update(const std::string& map, const void* key, const void* value) const;

  // The kernel memory that all the maps take.
  std::uint64_t bytes() const;

 private:
  bpf_object* object_;
};

// An array made with BPF_F_MMAPABLE, mapped for reading and writing without system calls.
class MappedArray {
 public:
  MappedArray() = default;
  MappedArray(int map_fd, std::size_t bytes);
  MappedArray(MappedArray&& other) noexcept;
  MappedArray& operator=(MappedArray&& other) noexcept;
  ~MappedArray();

  // Entry's size must be a multiple of 8, as the kernel rounds it up to that.
  template <typename Entry>
  std::span<Entry> as() const {
    static_assert(sizeof(Entry) % 8 == 0);
    return {static_cast<Entry*>(memory_), bytes_ / sizeof(Entry)};
  }

 private:
  void* memory_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace kheat
