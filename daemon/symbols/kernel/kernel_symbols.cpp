#include "daemon/symbols/kernel/kernel_symbols.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "daemon/arch/arch.h"
#include "daemon/base/rust_names.h"

namespace kheat {
namespace {

constexpr std::size_t kLongestKernelName = 512;

bool is_mapping_symbol(std::string_view name) {
  return name.empty() || name[0] == '$' || name[0] == '.' || name.starts_with("L0\x01");
}

// The linker's labels around a section: "_stext", "__sched_text_start", "__entry_text_end".
bool marks_a_section(std::string_view name) {
  return name == "_text" || name == "_stext" || name == "_etext" ||
         (name.starts_with("__") && (name.ends_with("text_start") || name.ends_with("text_end")));
}

// Second names that the build gives to a function which has a better one.
bool is_generated_alias(std::string_view name) {
  return name == "init_module" || name == "cleanup_module" || name.starts_with("__do_sys_");
}

}  // namespace

std::string_view KernelSymbols::name_of(const Entry& entry) const {
  return std::string_view(names_).substr(entry.name, entry.name_size);
}

void KernelSymbols::add(std::uint32_t offset, std::uint32_t size, std::string_view name,
                        bool weak) {
  if (size == 0 || is_mapping_symbol(name)) return;
  Role role = weak ? Role::weak : Role::function;
  if (name[0] == '_' || name.ends_with("_module")) {
    using Label = arch::KernelLabel;
    const Label label = arch::kind_of_label(name);
    if (label == Label::alias || is_generated_alias(name)) role = Role::alias;
    if (label == Label::boundary || marks_a_section(name)) role = Role::boundary;
    if (label == Label::padding || name.starts_with("__cfi_")) role = Role::prefix;
  }
  const auto rust =
      name.starts_with("_R") ? demangle_rust_v0(name, kLongestKernelName) : std::nullopt;
  if (rust) name = *rust;
  name = name.substr(0, role >= Role::prefix ? 0 : kLongestKernelName);
  entries_.push_back({offset, size, static_cast<std::uint32_t>(names_.size()),
                      static_cast<std::uint16_t>(name.size()), 0, role});
  names_ += name;
}

void KernelSymbols::keep_best_of_each_address() {
  const auto by_offset = [](const Entry& a, const Entry& b) { return a.offset < b.offset; };
  if (!std::is_sorted(entries_.begin(), entries_.end(), by_offset)) {
    std::sort(entries_.begin(), entries_.end(), by_offset);
  }
  const auto rank = [&](const Entry& entry) {
    return std::tuple(entry.role, name_of(entry).find_first_not_of('_'), name_of(entry));
  };
  std::size_t kept = 0;
  for (const Entry& entry : entries_) {
    if (kept == 0 || entries_[kept - 1].offset != entry.offset) {
      entries_[kept++] = entry;
    } else if (rank(entry) < rank(entries_[kept - 1])) {
      entries_[kept - 1] = entry;
    }
  }
  entries_.resize(kept);
}

void KernelSymbols::finish(std::uint32_t end) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.offset >= end; });
  keep_best_of_each_address();
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    const bool is_last = i + 1 == entries_.size();
    entry.size = std::min(entry.size, (is_last ? end : entries_[i + 1].offset) - entry.offset);
    const bool touches_next = !is_last && entry.offset + entry.size == entries_[i + 1].offset;
    if (entry.role == Role::prefix && touches_next && entry.size <= 0xff) {
      entries_[i + 1].lead = static_cast<std::uint8_t>(entry.size);
    }
  }
  std::erase_if(entries_, [](const Entry& entry) { return entry.role >= Role::prefix; });
  entries_.shrink_to_fit();
  names_.shrink_to_fit();
  fill_buckets();
}

void KernelSymbols::fill_buckets() {
  if (entries_.empty()) return;
  const std::uint64_t last = entries_.back().offset + entries_.back().size;
  bucket_bits_ = std::bit_width(4 * last / entries_.size());
  first_in_bucket_.resize((last >> bucket_bits_) + 2);
  std::uint32_t index = 0;
  for (std::uint64_t bucket = 0; bucket < first_in_bucket_.size(); ++bucket) {
    while (index < entries_.size() &&
           entries_[index].offset - entries_[index].lead < bucket << bucket_bits_) {
      ++index;
    }
    first_in_bucket_[bucket] = index;
  }
}

std::optional<std::size_t> KernelSymbols::index_of(std::uint32_t offset) const {
  const std::uint64_t bucket = std::uint64_t{offset} >> bucket_bits_;
  if (bucket + 1 >= first_in_bucket_.size()) return std::nullopt;
  const auto after = std::partition_point(
      entries_.begin() + first_in_bucket_[bucket], entries_.begin() + first_in_bucket_[bucket + 1],
      [&](const Entry& entry) { return entry.offset - entry.lead <= offset; });
  if (after == entries_.begin()) return std::nullopt;
  const Entry& entry = *(after - 1);
  if (offset >= entry.offset + entry.size) return std::nullopt;
  return after - 1 - entries_.begin();
}

std::optional<KernelFunction> KernelSymbols::find(std::uint32_t offset) const {
  const auto index = index_of(offset);
  return index ? std::optional(at(*index)) : std::nullopt;
}

}  // namespace kheat
