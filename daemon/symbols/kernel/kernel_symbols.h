#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kheat {

struct KernelFunction {
  std::string_view name;
  std::uint32_t offset = 0;
  std::uint32_t size = 0;

  bool operator==(const KernelFunction&) const = default;
};

// The functions of the core kernel, a module or a BPF program, by offset. Code symbols only:
// nothing here can name a variable. 17 bytes and the name for each.
class KernelSymbols {
 public:
  // The size of a symbol from kallsyms, which gives none: it ends where the next one starts.
  static constexpr std::uint32_t kUpToNext = 0xffffffff;

  // In any order. Labels that name no function are left out.
  void add(std::uint32_t offset, std::uint32_t size, std::string_view name, bool weak = false);

  // Call once, after the last add(). Nothing reaches past `end`.
  void finish(std::uint32_t end);

  // The function that covers this byte, never a neighbour. O(log n).
  std::optional<KernelFunction> find(std::uint32_t offset) const;

  // As find(), for at().
  std::optional<std::size_t> index_of(std::uint32_t offset) const;
  // The functions in the order of their offsets, up to size().
  KernelFunction at(std::size_t index) const {
    const Entry& entry = entries_[index];
    return {name_of(entry), entry.offset, entry.size};
  }

  std::size_t size() const { return entries_.size(); }
  std::size_t bytes() const {
    return entries_.capacity() * sizeof(Entry) + names_.capacity() +
           first_in_bucket_.capacity() * sizeof(std::uint32_t);
  }

 private:
  // Of several symbols at one address, the lowest role wins.
  enum class Role : std::uint8_t { function, weak, alias, prefix, boundary };

  struct Entry {
    std::uint32_t offset;
    std::uint32_t size;
    std::uint32_t name;  // where it starts in names_
    std::uint16_t name_size;
    std::uint8_t lead;  // bytes of padding or CFI stub before `offset` that count as the function
    Role role;
  };

  std::string_view name_of(const Entry& entry) const;
  void keep_best_of_each_address();
  void fill_buckets();

  std::vector<Entry> entries_;
  std::string names_;
  // The code is cut into equal buckets of about four functions. This has the first entry that
  // starts in or after each, and then the end. A search of all entries would miss the cache ten
  // times.
  std::vector<std::uint32_t> first_in_bucket_;
  unsigned bucket_bits_ = 0;
};

}  // namespace kheat
